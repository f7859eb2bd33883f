"""Pong at ten times the preset's env copies, replay and pool. Target: time and memory grow linearly at most.

Replay is filled by repeating a step's report, and the pool by freezing the new network, as playing them full would take
most of an hour.
"""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

from common import machine
from timing import rates, stepping

import marl
from marl.policies.player_spec import PlayerSpec

CASES = {
    "the preset": {},
    "320 env copies": {"env.copies": 320},
    "a replay of 2M": {"learner.replay_steps": "2M"},
    "a pool of 200": {"selfplay.pool_size": 200},
}


def measure(settings):
    with marl.Trainer("pong", steps="100M", workers=0, threads=1, set={"env.episode_steps": 50} | settings) as trainer:
        config, replay = trainer.config, trainer.learners["shared"].replay
        for number in range(config.selfplay.pool_size):
            trainer.clock.step += 1
            trainer.pool.add(PlayerSpec(str(number), trainer.lineup().frozen()))
        trainer.step()
        report = trainer._vector._report(0)
        for _ in range(config.learner.replay_steps // config.env.copies):
            replay.add(trainer.buffer.record(report))
        while trainer.clock.step < config.learner.learning_starts:
            trainer.step()
        return rates(stepping(trainer), rounds=5, seconds=1.5)[0], resource.getrusage(
            resource.RUSAGE_SELF
        ).ru_maxrss / 1e3


if __name__ == "__main__":
    print(machine())
    for name, settings in CASES.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:  # Its peak memory is its own.
            rate, megabytes = process.submit(measure, settings).result()
        print(f"{name}: {rate:,.0f} env steps/s, {megabytes:,.0f} MB", flush=True)
