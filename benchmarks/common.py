"""What the benchmarks share: running the real CLI, and saying which machine gave a figure."""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from statistics import fmean

from marl import load
from marl.networks.hardware import has_native_bf16
from marl.processes.resources import usable_cores

HERE = Path(__file__).parent
ENVS = HERE.parent / "envs"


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
    bf16 = "with" if has_native_bf16("cpu") else "without"
    return f"{names[0] if names else platform.processor()} {bf16} bf16, {usable_cores()} cores in use"


def peers_python(home):
    """The Python of the peers' own venv, which is set up on first use."""
    if not (home / "installed").exists():
        venv.create(home, with_pip=True)
        pip = [home / "bin/pip", "install", "--quiet"]
        subprocess.run([*pip, "--requirement", HERE / "peers/requirements.txt"], check=True)
        subprocess.run([*pip, "--no-deps", "benchmarl==1.5.2"], check=True)
        (home / "installed").touch()
    return home / "bin/python"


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
        spent = f"{run['seconds'] / 60:.1f} minutes, {run['step']:,} env steps"
        print(f"seed {seed}: {spent}, updates {run['updates']}, in {out}", flush=True)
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


def mean_return(run, episodes):
    """An agent's mean return under greedy play."""
    return fmean(own["mean"] for own in marl("eval", run, "--episodes", episodes)["returns"].values())


def random_return(run, episodes):
    """An agent's mean return under random play, in the run's parallel env."""
    env, total = load(run).make_env(), 0.0
    for episode in range(episodes):
        env.reset(seed=episode)
        for index, agent in enumerate(env.agents):
            env.action_space(agent).seed(100 * episode + index)
        while env.agents:
            total += sum(env.step({agent: env.action_space(agent).sample() for agent in env.agents})[1].values())
    return total / episodes / len(env.possible_agents)


def show_returns(run, episodes):
    trained, random = mean_return(run, episodes), random_return(run, episodes)
    print(f"  an agent's mean return over {episodes} episodes: {trained:.2f}, and at random {random:.2f}", flush=True)
