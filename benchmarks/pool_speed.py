"""The `pong` preset with a pool of 50 against a pool of 1. Target: 80% of the speed."""

from common import machine
from timing import rates, stepping

import marl


def with_pool(size):
    """The pool is filled, and then its snapshots are given time to be drawn."""
    settings = {"selfplay.pool_size": size, "selfplay.snapshot_every": 64, "env.episode_steps": 100, "steps": "10M"}
    trainer = marl.Trainer("pong", set=settings)
    while trainer.clock.step < 64 * 50:
        trainer.step()
    trainer._periods.advance = lambda step, progress: []
    while trainer.clock.step < 16_000:
        trainer.step()
    assert len(trainer.pool.snapshots) == size
    return trainer


with with_pool(1) as small, with_pool(50) as large:
    slow, fast = rates(stepping(large), stepping(small), seconds=2)
print(machine())
print(f"a pool of 1: {fast:,.0f} env steps/s; of 50: {slow:,.0f}, which is {slow / fast:.0%}")
