"""Gumbel search (Danihelka et al. 2022), which improves on a network's policy with only a few simulations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, exp, log2

import numpy as np

from marl.arrays import Array
from marl.search.copying import Chance
from marl.search.position import Position
from marl.search.tree import Node, Simulation

_MOST_CANDIDATES = 16
_VISITS_OFFSET, _VALUE_SCALE = 50, 0.1
_SMALLEST_RANGE = 0.1  # Values that differ by less are not stretched any further, since that is mostly noise.

type Evaluate = Callable[[Sequence[Position]], tuple[Array, Array]]
"""Gives the logits of all actions, and each agent's value, for a batch of positions."""


@dataclass(frozen=True)
class Finding:
    """What the search of one position found."""

    action: int
    policy: list[float]
    """The improved probability of each legal action."""
    values: Array
    """Each agent's expected return under that policy."""


@dataclass(frozen=True)
class GumbelSearch:
    """Searches many positions at once. A round evaluates a new leaf below each root's candidates, in one batch."""

    evaluate: Evaluate
    discount: float = 1.0
    reward: Callable[[float], float] = float
    """Turns the env's reward into the units of the values."""

    def __call__(
        self, positions: Sequence[Position], simulations: int, chance: Chance, rng: np.random.Generator | None
    ) -> list[Finding]:
        """Search each position. With `rng` the action is a draw from the improved policy, and otherwise the best."""
        nodes = [Node(position) for position in positions]
        self._expand(nodes)
        roots = [_Root(node, simulations, rng) for node in nodes]
        while begun := [(root, first) for root in roots for first in next(root.schedule, [])]:
            under_way = [Simulation(root.node, first, _select, chance) for root, first in begun]
            self._expand([own.leaf for own in under_way if own.leaf.visits])
            for (root, first), simulation in zip(begun, under_way, strict=True):
                root.returns[first].append(simulation.back_up(self.discount, self.reward))
        return [root.finding() for root in roots]

    def _expand(self, nodes: list[Node]) -> None:
        if nodes:
            logits, values = self.evaluate([node.position for node in nodes])
            for node, row, value in zip(nodes, logits, values.tolist(), strict=True):
                node.logits, node.value = row.take(node.position.actions).tolist(), value
                node.priors = _softmax(node.logits)


class _Root:
    """Shares a root's simulations out by sequential halving, among actions that are drawn without replacement."""

    def __init__(self, node: Node, simulations: int, rng: np.random.Generator | None) -> None:
        self.node, count = node, len(node.visits)
        self._noise = rng.gumbel(size=count).tolist() if rng else [0.0] * count
        self._candidates = self._ranked(range(count))[: min(_MOST_CANDIDATES, max(simulations // 2, 2))]
        self.returns: dict[int, list[list[float]]] = {place: [] for place in self._candidates}
        self.schedule = self._halve(simulations) if count > 1 else iter([[0]])

    def finding(self) -> Finding:
        """The best candidate that is left, the improved policy, and its value."""
        node, policy = self.node, _softmax(improved_logits(self.node))
        tried = [place for place in self._candidates if node.visits[place]]
        weights = np.array([policy[place] + 1e-12 for place, own in self.returns.items() if own])
        means = [[sum(agent) / len(own) for agent in zip(*own, strict=True)] for own in self.returns.values() if own]
        return Finding(node.position.actions[self._ranked(tried)[0]], policy, weights @ means / weights.sum())

    def _halve(self, simulations: int) -> Iterator[list[int]]:
        """The candidates of each round. Their subtrees are apart, so one round's simulations need no order."""
        phases, left = ceil(log2(len(self._candidates))), simulations
        while True:
            for _ in range(max(simulations // (phases * len(self._candidates)), 1)):
                yield self._candidates[:left]
                if (left := left - len(self._candidates)) <= 0:
                    return
            self._candidates = self._ranked(self._candidates)[: max(ceil(len(self._candidates) / 2), 2)]

    def _ranked(self, places: Sequence[int]) -> list[int]:
        logits = improved_logits(self.node)
        return sorted(places, key=lambda place: -logits[place] - self._noise[place])


def improved_logits(node: Node) -> list[float]:
    """The network's logits plus each action's rescaled value. An action that was not tried gets the mixed value."""
    if not (count := sum(node.visits)):
        return node.logits
    mass = weighted = 0.0
    for prior, total, visits in zip(node.priors, node.sums, node.visits, strict=True):
        if visits:
            mass += prior + 1e-12
            weighted += (prior + 1e-12) * total / visits
    mixed = (node.value[node.position.mover] + count * weighted / mass) / (1 + count)
    values = [total / visits if visits else mixed for total, visits in zip(node.sums, node.visits, strict=True)]
    low = min(values)
    scale = (_VISITS_OFFSET + max(node.visits)) * _VALUE_SCALE / max(max(values) - low, _SMALLEST_RANGE)
    return [logit + scale * (value - low) for logit, value in zip(node.logits, values, strict=True)]


def _select(node: Node) -> int:
    """Below the root: the action whose share of the visits is furthest behind its improved probability."""
    if not (count := sum(node.visits)):
        return node.logits.index(max(node.logits))
    policy = _softmax(improved_logits(node))
    lags = [probability - visits / (1 + count) for probability, visits in zip(policy, node.visits, strict=True)]
    return lags.index(max(lags))


def _softmax(logits: list[float]) -> list[float]:
    highest = max(logits)
    weights = [exp(logit - highest) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]
