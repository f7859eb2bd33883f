"""Trains with each schedule for the same time, and lets the final policies meet. The default follows from this."""

import argparse
import tempfile
from pathlib import Path

from common import machine, marl

SCHEDULES = ("latest", "uniform", "pfsp", "league")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=3)
parser.add_argument("--seeds", type=int, nargs="+", default=[0])
parser.add_argument("--games", type=int, default=20)
parser.add_argument("--out", type=Path, help="where the runs go; those that are already there are kept")
options, extra = parser.parse_known_args()
home = options.out or Path(tempfile.mkdtemp(prefix="marl-"))

print(machine())
runs = {home / f"{schedule}-{seed}": (schedule, seed) for seed in options.seeds for schedule in SCHEDULES}
for run, (schedule, seed) in runs.items():
    if not run.exists():
        marl(
            "train", "pong", "--selfplay", schedule, "--seed", seed, "--minutes", options.minutes, "--out", run, *extra
        )
    print(f"{run.name}: {marl('resume', run)['step']:,} env steps", flush=True)
results = marl("tournament", *(f"{run}@latest" for run in runs), "--games", options.games, "--out", home / "tournament")
for rating in results["ratings"]:
    low, high = rating["interval"]
    print(f"{Path(rating['player']).name}: Elo {rating['elo']:+.0f} ({low:+.0f} to {high:+.0f})")
