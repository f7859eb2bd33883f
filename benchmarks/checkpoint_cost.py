"""The share of time that goes into checkpoints, with 84x84 frames coming in as fast as they can. Target: under 5%."""

import tempfile
import time

from common import machine

import marl
from marl.runs.supervisor import Supervisor

saves, save = [], Supervisor._save


def timed_save(self, finished):
    start = time.perf_counter()
    save(self, finished)
    saves.append(time.perf_counter() - start)


Supervisor._save = timed_save
settings = {"learner.update_every": 256, "env.copies": 32, "evaluation.games": 0}  # Few updates leave the most to save.
with tempfile.TemporaryDirectory() as out:
    run = marl.train("pong-rainbow", minutes=3.1, set=settings, out=out, quiet=True)
    size = sum(file.stat().st_size for file in run.path.glob("replay/*")) / 1e9
print(machine())
print(f"{run.step:,} env steps and {size:.1f} GB of replay; saves took {', '.join(f'{s:.1f}' for s in saves)} s")
print(f"{sum(saves) / run.seconds:.1%} of {run.seconds:.0f} s")
