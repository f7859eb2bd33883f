"""The search tree. Values are lists with a number for each agent, and each mover is after its own."""

from collections.abc import Callable
from typing import Any

from marl.search.copying import Chance
from marl.search.position import Position


class Node:
    """A position, and what search has found out about each of its legal actions, which go by their places."""

    __slots__ = ("children", "logits", "outcomes", "position", "priors", "sums", "value", "visits")
    logits: list[float]
    priors: list[float]

    def __init__(self, position: Position) -> None:
        self.position, count = position, len(position.actions)
        self.value = [0.0] * len(position.rewards)
        """The first estimate of each agent's return from here."""
        self.visits, self.sums = [0] * count, [0.0] * count
        """For each action, its simulations and the sum of the mover's returns in them."""
        self.children: dict[int, Node] = {}
        """Where each action leads that leaves nothing to chance."""
        self.outcomes: dict[tuple[int, Any], Node] = {}
        """Where the other actions have led."""

    def follow(self, place: int, chance: Chance) -> tuple[Node, bool]:
        """The node that an action leads to, and whether it is new. Chance is drawn anew each time."""
        if child := self.children.get(place):
            return child, False
        chance.has_drawn()  # Earlier draws are not this move's.
        child = Node(position := self.position.fork(chance).play(self.position.actions[place]))
        if not chance.has_drawn():
            self.children[place] = child
            return child, True
        known = self.outcomes.setdefault((place, (position.key(), *position.rewards)), child)
        return known, known is child


class Simulation:
    """One way down the tree, to a new node or to the end of the game."""

    def __init__(self, root: Node, first: int, select: Callable[[Node], int], chance: Chance) -> None:
        """`first` is the place of the root's action, and `select` gives that of each later one."""
        self._path = [(root, first)]
        self.leaf, is_new = root.follow(first, chance)
        while self.leaf.visits and not is_new:
            self._path.append((self.leaf, place := select(self.leaf)))
            self.leaf, is_new = self.leaf.follow(place, chance)

    def back_up(self, discount: float = 1.0, reward: Callable[[float], float] = float) -> list[float]:
        """Add the leaf's value to each action on the way, and return each agent's return from the root.

        As in training, an agent's return is discounted at each of its own turns, and `reward` shapes what it earns.
        """
        child, returns = self.leaf, self.leaf.value[:]
        for node, place in reversed(self._path):
            returns[child.position.mover] *= discount
            if any(earned := child.position.rewards):
                returns = [later + reward(now) for later, now in zip(returns, earned, strict=True)]
            node.visits[place] += 1
            node.sums[place] += returns[node.position.mover]
            child = node
        return returns
