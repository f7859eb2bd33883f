"""Graph capture against its public alternatives: eager torch, and `torch.compile` with a warm cache.

Each way trains the default recipe in turn, in short rounds. Run it twice, so that the compiler's cache is warm.
"""

import statistics
import time
from contextlib import ExitStack

import torch
from common import machine

import marl

ROUNDS, ROUND_SECONDS, WARM_UPDATES = 31, 0.3, 100


def trainer(env, way):
    training = marl.Trainer(env, steps="10M", set={"learner.learning_starts": 500, "record": way == "captured"})
    if way == "compiled":
        for learner in training.learners.values():
            learner.loss = torch.compile(learner.loss)
    return training


def rate(training):
    start, first = time.perf_counter(), training.clock.step
    while time.perf_counter() < start + ROUND_SECONDS:
        training.step()
    return (training.clock.step - first) / (time.perf_counter() - start)


def main():
    print(machine())
    for env in ("pong", "connect_four"):
        with ExitStack() as stack:
            trainers = {way: stack.enter_context(trainer(env, way)) for way in ("captured", "eager", "compiled")}
            for way, training in trainers.items():
                start = time.perf_counter()
                while min(training.updates.values()) < WARM_UPDATES:
                    training.step()
                print(f"{env}, {way}: {time.perf_counter() - start:.1f} s for the first {WARM_UPDATES} updates")
            rounds = [{way: rate(training) for way, training in trainers.items()} for _ in range(ROUNDS)]
        for way in trainers:
            rates, gains = [own[way] for own in rounds], [own["captured"] / own[way] for own in rounds]
            print(
                f"{env}, {way}: {statistics.median(rates):,.0f} env steps/s; capture: {statistics.median(gains):.2f}x"
            )


if __name__ == "__main__":
    main()
