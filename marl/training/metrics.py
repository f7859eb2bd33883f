"""The metrics of training episodes, and their means between two records of the logs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from marl.vector.sub_env import Episode


def episode_metrics(episode: Episode, agents: Sequence[str]) -> dict[str, float]:
    """A training episode's length, returns and `info`, under their names in the logs. Only live policies count."""
    returns = {f"return/{agents[agent]}": episode.returns[agent] for agent in episode.learning}
    mean = {"return": fmean(returns.values())} if returns else {}
    return {"episode_steps": episode.steps} | mean | returns | info_metrics(episode, agents)


def info_metrics(episode: Episode, agents: Sequence[str]) -> dict[str, float]:
    """`info/NAME/AGENT` for each agent that a live policy played, and their mean as `info/NAME`."""
    means = {f"info/{name}": value for name, value in episode.mean_info(episode.learning).items()}
    return means | {
        f"info/{name}/{agents[agent]}": value
        for agent in episode.learning
        for name, value in episode.info.get(agent, {}).items()
    }


class Means:
    """Running means by name."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)

    def add(self, metrics: Mapping[str, float]) -> None:
        """Take in a value for each of some names."""
        for name, value in metrics.items():
            self._sums[name] += value
            self._counts[name] += 1

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        means = {name: total / self._counts[name] for name, total in self._sums.items()}
        self._sums.clear()
        self._counts.clear()
        return means
