"""One rollout worker on Ray beside one local env worker, and the number of workers at which each limit is met.

Target: 80% of the local rate. The learner's time is the main process's own, less its waiting for fragments.
The worker's is the time of a step when nothing is learned.
"""

import time

from common import HERE, machine

import marl
from marl.processes.ray_cluster import connected

GIGABIT = 1e9 / 8
NATURE = {"env.copies": 32, "learner.update_every": 8, "learner.replay_steps": "20k"}
WORK = {
    "`pong`": ("pong", {}),
    "Pong, Nature network, each sample twice": (HERE / "same-work/pong-dqn.toml", NATURE),
    "Connect Four": ("connect_four", {"learner.algo": "dqn"}),
    "simple_spread, `mappo`": ("simple_spread", {"learner.algo": "mappo"}),
}


def measure(target, settings, ray=None, seconds=6):
    with marl.Trainer(target, set=settings, workers=1, threads=1, ray=ray) as trainer:
        while trainer.clock.step < min(getattr(trainer.config.learner, "learning_starts", 0) + 1000, 8000):
            trainer.step()
        first, start = trainer.metrics()["step"], time.perf_counter()
        while time.perf_counter() - start < seconds:
            trainer.step()
        return trainer.metrics() | {"rate": (trainer.clock.step - first) / (time.perf_counter() - start)}


print(machine())
print("| | Local steps/s | On Ray | Bytes a step | Learner | Worker | Workers to fill the learner | To fill 1 Gbit/s |")
with connected("local"):
    for name, (target, settings) in WORK.items():
        local, remote = measure(target, settings), measure(target, settings, "local")
        learner, size = (1 - remote["ray/waiting"]) / remote["rate"], remote["ray/bytes_per_step"]
        if "mappo" in name:  # It takes turns with the worker.
            worker = remote["ray/waiting"] / remote["rate"]
        else:
            worker = 1 / measure(target, settings | {"learner.learning_starts": "1e9"}, "local", seconds=3)["rate"]
        cells = f"{local['rate']:,.0f}", f"{remote['rate'] / local['rate']:.0%}", f"{size:,.0f}"
        cells += f"{learner * 1e6:.0f} µs", f"{worker * 1e6:.0f} µs", f"{worker / learner:.1f}"
        print("", name, *cells, f"{GIGABIT / size * worker:,.0f}", "", sep=" | ", flush=True)
