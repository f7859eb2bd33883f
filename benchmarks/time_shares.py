"""Where the main process's time goes, and how near its updates come to the processor's rate on large matrices."""

import time
from collections import Counter

import torch
from common import HERE, machine
from timing import rates
from torch.utils.flop_counter import FlopCounterMode

import marl

spent = Counter()


def timed(owner, method, part):
    work = getattr(owner, method)

    def watched():
        start, result = time.perf_counter(), work()
        spent[part] += time.perf_counter() - start
        return result

    setattr(owner, method, watched)


def matrix_rate(precision):
    matrix = torch.ones(1024, 1024, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
    return rates(lambda: 2 * (matrix @ matrix).numel() * len(matrix), rounds=3, seconds=0.1)[0]


def until_an_update(trainer):
    before = trainer.updates
    while trainer.updates == before:
        trainer.step()


def operations_of_an_update(target, **learner):
    """Counted on one short round, without graph capture."""
    with marl.Trainer(target, record=False, learner=learner) as trainer:
        counter, learners = FlopCounterMode(display=False), trainer.learners.values()
        for own in learners:
            own._step = counting(own._step, counter)
        until_an_update(trainer)
        return counter.get_total_flops()


def counting(descend, counter):
    def counted(*tensors):
        with counter:  # It starts from zero each time.
            return descend(*tensors)

    return counted


print(machine())
print("| | Updates | Acting | Envs | Updates, against the matrix rate |")
for target in [*sorted((HERE / "same-work").glob("*.toml")), "pong"]:
    with marl.Trainer(target) as trainer:
        settings = trainer.config.learner
        while sum(trainer.updates.values()) < 12:
            trainer.step()
        timed(trainer._runner, "start_step", "acting")
        timed(trainer._runner, "finish_step", "envs")
        for learner in trainer.learners.values():
            timed(learner, "learn", "updates")
        spent.clear()
        start, first = time.perf_counter(), sum(trainer.updates.values())
        while time.perf_counter() - start < 2:
            until_an_update(trainer)
        shares = [f"{spent[part] / (time.perf_counter() - start):.0%}" for part in ("updates", "acting", "envs")]
        seconds, limit = spent["updates"] / (sum(trainer.updates.values()) - first), matrix_rate(settings.precision)
    short = (
        {"epochs": 1, "rollout_steps": 160}
        if "spread" in str(target)
        else {"epochs": 1}
        if "ppo" in str(target)
        else {}
    )
    reached = operations_of_an_update(target, **short) / seconds / limit
    print(
        "", getattr(target, "stem", target), *shares, f"{reached:.0%} of {limit / 2e9:.0f} G", "", sep=" | ", flush=True
    )
