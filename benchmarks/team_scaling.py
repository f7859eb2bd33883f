"""The time of one update of 32 in pistonball. Target: it grows no faster than the number of pistons."""

from common import machine
from timing import rates

import marl

PISTONS = (2, 5, 10, 20)


def updating(algo, pistons):
    settings = {"env.kwargs.n_pistons": pistons, "env.copies": 1, "learner.batch_size": 32, "learner.replay_steps": 100}
    with marl.Trainer("pistonball", algo=algo, workers=0, threads=1, set=settings) as trainer:
        for _ in range(20):
            trainer.step()
    return lambda: trainer.learners["shared"].update() or 1


print(machine())
for algo in ("vdn", "branching"):
    times = [1000 / rate for rate in rates(*(updating(algo, pistons) for pistons in PISTONS), rounds=3)]
    print(algo, ", ".join(f"{pistons}: {ms:.1f} ms" for pistons, ms in zip(PISTONS, times, strict=True)), flush=True)
