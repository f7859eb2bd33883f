"""What the benchmarks share: running the real CLI, reading a run folder, and saying what gave a figure."""

import json
import platform
import subprocess
import sys
import tomllib
import venv
from datetime import UTC, datetime
from pathlib import Path

from marl.compute.hardware import has_native_bf16
from marl.processes.resources import usable_cores

HERE = Path(__file__).resolve().parent
ENVS = HERE.parent / "envs"


def marl(*arguments):
    """Run a `marl` command, and return its JSON."""
    command = [sys.executable, "-m", "marl", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def metrics(run):
    """The records of a run's metrics.jsonl so far. The run may still be starting, or writing a line."""
    file = Path(run, "metrics.jsonl")
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def snapshot_steps(run):
    return sorted(int(file.stem) for file in Path(run).glob("snapshots/*.safetensors") if file.stem.isdigit())


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.partition(": ")[2] for line in lines if "model name" in line), platform.processor())
    return f"{name} {'with' if has_native_bf16('cpu') else 'without'} bf16"


def machine():
    return f"{processor()}, {usable_cores()} cores in use"


def commit():
    """The checkout's commit, with `-dirty` if the code or the cases differ from it."""

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=HERE.parent, check=True, capture_output=True, text=True).stdout

    try:
        edits = git("status", "--porcelain", "--", "marl", "envs", "benchmarks", ":!benchmarks/results.json")
        return git("rev-parse", "--short", "HEAD").strip() + ("-dirty" if edits else "")
    except OSError, subprocess.CalledProcessError:
        return "unknown commit"


def provenance():
    """The part of an entry in results.json that says which code and machine measured it, and when."""
    return {
        "release": tomllib.loads((HERE.parent / "pyproject.toml").read_text())["project"]["version"],
        "commit": commit(),
        "date": datetime.now(UTC).date().isoformat(),
        "machine": processor(),
        "cores": usable_cores(),
    }


def python_with(home, *installs):
    """The Python of a venv at `home`, which is set up on first use by pip, once with each list of arguments."""
    if not (home / "installed").exists():
        venv.create(home, with_pip=True)
        for arguments in installs:
            subprocess.run([home / "bin/pip", "install", "--quiet", *arguments], check=True)
        (home / "installed").touch()
    return home / "bin/python"


def peers_python(home):
    """The Python of the peers' own venv."""
    return python_with(home, ["--requirement", HERE / "peers/requirements.txt"], ["--no-deps", "benchmarl==1.5.2"])


def show(label, tally):
    print(
        f"  {label}: won {tally['wins']}, drew {tally['draws']}, lost {tally['losses']}, "
        f"score {tally['score']:.3f}, mean margin {tally['mean_margin']:+.1f}",
        flush=True,
    )
