"""What the benchmarks share: running the real CLI, and saying which machine gave a figure."""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from marl.env.forks import usable_cores

HERE = Path(__file__).parent


def marl(*arguments):
    """Run a `marl` command, and return its JSON."""
    command = [sys.executable, "-m", "marl", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def machine():
    info = Path("/proc/cpuinfo")
    names = (
        [line.partition(": ")[2] for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    return f"{names[0] if names else platform.processor()}, {usable_cores()} cores in use"


def learning_runs(description, target, *flags, minutes, seeds=(0,)):
    """Train once for each seed and yield the run folders. Unknown options on the command line go to `marl train`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--minutes", type=float, default=minutes)
    parser.add_argument("--seeds", type=int, nargs="+", default=seeds)
    parser.add_argument("--out", type=Path, help="where the runs go; by default a temporary folder")
    options, extra = parser.parse_known_args()
    home = options.out or Path(tempfile.mkdtemp(prefix="marl-"))
    print(machine())
    for seed in options.seeds:
        out = home / f"seed-{seed}"
        run = marl("train", target, "--minutes", options.minutes, "--seed", seed, "--out", out, *flags, *extra)
        print(
            f"seed {seed}: {options.minutes:g} minutes, {run['step']:,} env steps, updates {run['updates']}, in {out}",
            flush=True,
        )
        yield out


def show(label, tally):
    print(
        f"  {label}: won {tally['wins']}, drew {tally['draws']}, lost {tally['losses']}, "
        f"score {tally['score']:.3f}, mean margin {tally['mean_margin']:+.1f}",
        flush=True,
    )


def show_by_seat(label, result):
    for agent, tally in result["by_seat"].items():
        show(f"{label}, as {agent}", tally)
