"""Monte Carlo tree search with random playouts: UCT (Kocsis and Szepesvari 2006)."""

from math import inf, log, sqrt

import numpy as np

from marl.search.copying import Chance
from marl.search.position import Position
from marl.search.tree import Node, Simulation


def uct(position: Position, simulations: int, rng: np.random.Generator, chance: Chance) -> int:
    """The action that most of the simulations begin with. Each adds one node, and plays on from there at random."""
    root, low, high = Node(position), inf, -inf

    def select(node: Node) -> int:
        if untried := [place for place, visits in enumerate(node.visits) if not visits]:
            return untried[rng.integers(len(untried))]
        bonus = (high - low or 1) * sqrt(log(sum(node.visits)))  # The usual factor of 2, for returns of 1 and -1.
        bounds = [total / visits + bonus / sqrt(visits) for total, visits in zip(node.sums, node.visits, strict=True)]
        return bounds.index(max(bounds))

    for _ in range(simulations if len(position.actions) > 1 else 0):
        simulation = Simulation(root, select(root), select, chance)
        leaf = simulation.leaf
        if leaf.visits and (rewards := [later.rewards for later in leaf.position.fork(chance).playout(rng)]):
            leaf.value = [sum(own) for own in zip(*rewards, strict=True)]
        own = simulation.back_up()[position.mover]
        low, high = min(low, own), max(high, own)
    return position.actions[np.lexsort((rng.random(len(root.visits)), root.sums, root.visits))[-1]]
