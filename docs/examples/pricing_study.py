"""DQN against PPO in a pricing game: do they keep prices above the competitive level, and with strangers too?"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import marl

ENV = Path(__file__).parents[2] / "envs" / "pricing.py"
SHOPS = {"shop_0": "dqn", "shop_1": "ppo"}
COMPETITIVE_PRICE = 1.5


class Prices(marl.Callback):
    """Keeps the step, and each shop's mean price, for every training episode."""

    def __init__(self):
        self.rows = []

    def on_episode(self, run, metrics):
        self.rows.append([run.step, *(metrics[f"info/price/{shop}"] for shop in SHOPS)])

    def state(self):
        return {"rows": self.rows}


def train(out, seed, steps):
    """For the first quarter, buyers hardly travel, so that each shop is nearly a monopoly."""
    curriculum, prices = [{"kwargs": {"travel": 1.5}, "until": "25%"}], Prices()
    run = marl.train(
        ENV,
        algo=SHOPS,
        curriculum=curriculum,
        callbacks=[prices],
        learner={"discount": 0.9, "entropy_bonus": "0:0.05 75%:0"},
        evaluation={"games": 0},
        steps=steps,
        seed=seed,
        workers=0,
        out=out / f"seed-{seed}",
        quiet=True,
    )
    return run.path, np.array(prices.rows)


def plot(histories, file):
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    for rows in histories:
        means = np.array([part.mean(axis=0) for part in np.array_split(rows, min(len(rows), 50))])
        lines = [axes.plot(means[:, 0], means[:, shop], color=f"C{shop - 1}")[0] for shop in (1, 2)]
    lines.append(axes.axhline(COMPETITIVE_PRICE, color="grey", linestyle=":"))
    axes.legend(lines, [*SHOPS.values(), "competitive price"], frameon=False)
    axes.set(xlabel="env steps", ylabel="mean price in training")
    figure.savefig(file)


def study(out, steps="80k", seeds=3, games=20):
    """Returns the mean prices of DQN and of PPO, as [DQN's seed, PPO's seed, 2]."""
    runs, histories = zip(*(train(Path(out), seed, steps) for seed in range(seeds)), strict=True)
    plot(histories, Path(out) / "prices.png")
    results = [[marl.match(f"{a}#shop_0", f"{b}#shop_1", games=games, sample=False) for b in runs] for a in runs]
    return np.array([[[own.info["price"][who].mean for who in "ab"] for own in row] for row in results])


if __name__ == "__main__":
    for seed, row in enumerate(study(*sys.argv[1:])):
        print(f"DQN {seed}", *(f"{dqn:.2f}, {ppo:.2f}" for dqn, ppo in row), sep=" | ")
