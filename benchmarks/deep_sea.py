"""Deep Sea by bsuite's rule, on one core. Writes docs/deep-sea.png.

Size N is solved once fewer than 90% of all episodes so far have missed the treasure, within 10,000 episodes and before
episode 2^N + 100. Targets: bootstrapped DQN solves sizes 10 to 50, and epsilon-greedy DQN fails from 20.
"""

import argparse
import time

import matplotlib.pyplot as plt
from common import HERE, machine

import marl

SIZES, MOST_EPISODES = (10, 20, 30, 40, 50), 10_000
SHARED = {"learning_rate_decay": 0, "batch_size": 128, "precision": "fp32", "replay_steps": 100_000}
LEARNERS = {
    "bootstrap": SHARED,
    "dqn": SHARED
    | {"epsilon_start": 0.05, "epsilon_end": 0.05, "epsilon_high": 0, "update_every": 64, "target_every": 256},
}
MORE_UPDATES = {"update_every": 4, "target_every": 8}  # Twice the default, which does not solve size 50.


def episodes_to_solve(algo, size, seed):
    """None if it is not solved."""
    limit = min(MOST_EPISODES, 2**size + 99)
    learner = LEARNERS[algo] | (MORE_UPDATES if algo == "bootstrap" and size > 40 else {})
    settings = {"env.kwargs.size": size, "env.copies": 8, "network.layers": [128, 128]}
    options = {"algo": algo, "learner": learner, "seed": seed, "workers": 0, "threads": 1, "set": settings}
    episodes = finds = 0
    with marl.Trainer(str(HERE.parent / "envs" / "deep_sea.py"), steps=size * MOST_EPISODES, **options) as trainer:
        while episodes < limit:
            for episode in trainer.step()[: limit - episodes]:
                episodes, finds = episodes + 1, finds + (episode.returns[0] > 0.5)
                if finds > 0.1 * episodes:
                    return episodes
    return None


def plot(results):
    figure, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
    for algo, by_size in results.items():
        solved = {size: episodes for size, episodes in by_size.items() if episodes}
        (line,) = axes.plot(solved.keys(), solved.values(), "o-", label=algo)
        failed = [size for size in by_size if size not in solved]
        if failed:
            axes.plot(failed, [MOST_EPISODES] * len(failed), "x", color=line.get_color(), label=f"{algo}, not solved")
    axes.set(xlabel="size", ylabel="episodes to solve", xticks=SIZES, ylim=(0, 1.05 * MOST_EPISODES), title="Deep Sea")
    axes.legend()
    figure.savefig(HERE.parent / "docs" / "deep-sea.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed, results = parser.parse_args().seed, {algo: {} for algo in LEARNERS}
    print(machine())
    for algo, by_size in results.items():
        for size in SIZES:
            start = time.perf_counter()
            by_size[size] = episodes_to_solve(algo, size, seed)
            print(
                f"{algo}, size {size}: {by_size[size] or 'not solved'}, {time.perf_counter() - start:.0f} s", flush=True
            )
    plot(results)
