"""The action codec: between an env's own actions and masks, and the arrays that policies work with."""

from math import prod
from typing import Any, Literal

import numpy as np

from marl.arrays import Array
from marl.errors import MarlError
from marl.spaces.action_tree import CONTINUOUS, ActionTree, Idle, flat_mask

MOST_ACTIONS = 100_000
type Form = Literal["auto", "joint", "branches"]


class ActionCodec:
    """Converts between an env's action and a policy's, which is one index or a row of **parts**.

    In the `joint` form an index numbers all combinations of action dimensions. In `branches` each dimension is a part,
    and may be continuous. `auto` is `joint` wherever that is possible. With `decentralized`, each child of the tree is
    a team member who decides alone, in that form.
    """

    def __init__(self, tree: ActionTree, form: Form = "auto", bins: int = 0, *, decentralized: bool = False) -> None:
        self.tree = tree = tree.binned(bins) if bins else tree
        self._decentralized, self._deciders = decentralized, tree.children if decentralized else (tree,)
        self._are_joint = [_is_joint(decider, form) for decider in self._deciders]
        groups = [
            [decider.dimensions] if is_joint else [(size,) for size in decider.dimensions]
            for decider, is_joint in zip(self._deciders, self._are_joint, strict=True)
        ]
        parts = [dimensions for group in groups for dimensions in group]
        self.sizes = tuple(prod(dimensions) for dimensions in parts)
        """The number of choices in each part; 0 for a continuous part."""
        self.is_continuous = np.equal(self.sizes, CONTINUOUS)
        self.deciders = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        """The member who decides each part."""
        self.is_index = len(parts) == 1 and not (decentralized or self.is_continuous[0])
        self.shape = () if self.is_index else (len(parts),)
        """The shape of one action."""
        self.mask_shape = (*self.shape, max(size or 2 for size in self.sizes))
        """The shape of one mask, and of a network's outputs. A continuous part has room for a mean and a std."""
        self.dtype = np.dtype(np.float32 if self.is_continuous.any() else np.int64)
        self._part_of_dimension = np.repeat(np.arange(len(parts)), [len(dimensions) for dimensions in parts])
        self._strides = np.array(
            [prod(dimensions[index + 1 :]) for dimensions in parts for index in range(len(dimensions))]
        )
        self._start = tree.starts[0] if tree.kind == "number" else None
        self.is_plain = self._start == 0
        """Whether an index is the env's own action."""
        self._everything = self._table([np.ones(size or 1, bool) for size in self.sizes])

    def decode(self, actions: Any) -> Any:
        """The env's action for an index or parts. A batch gives the same nesting, with a batch axis on each array."""
        if self._start is not None:
            return actions + self._start
        parts = np.asarray(actions)[..., None] if self.is_index else np.asarray(actions)
        if len(self._strides) == len(self.sizes):
            return self.tree.action(parts)
        values, sizes = parts[..., self._part_of_dimension], np.array(self.tree.dimensions)
        return self.tree.action(np.where(sizes == CONTINUOUS, values, values // self._strides % np.maximum(sizes, 1)))

    def decode_row(self, row: list[Any]) -> Any:
        """The env's action for the start of `row`, which is padded to hold the action of any seat."""
        if self._start is not None:
            return int(row[0]) + self._start
        return self.decode(int(row[0]) if self.is_index else row[: len(self.sizes)])

    def encode(self, action: Any) -> Array:
        """The index or parts of one of the env's own actions, or of a batch. Raises ValueError for any other value."""
        firsts = np.flatnonzero(np.diff(self._part_of_dimension, prepend=-1))
        parts = np.add.reduceat(self.tree.dimensions_of(action) * self._strides, firsts, axis=-1).astype(self.dtype)
        return parts[..., 0] if self.is_index else parts

    def legal(self, mask: Any = None) -> Array:
        """What a mask from the env allows, in `mask_shape`. The parts of an idle member allow nothing."""
        if mask is None:
            return self._everything
        if self.is_index:
            return self.tree.joint_mask(mask) if self._start is None else flat_mask(mask, self.sizes[0])
        rows: list[Array] = []
        for decider, is_joint, own in zip(
            self._deciders, self._are_joint, mask if self._decentralized else [mask], strict=True
        ):
            rows += [decider.joint_mask(own) & (own is not Idle.IDLE)] if is_joint else decider.dimension_masks(own)
        return self._table(rows)

    def allows(self, legal: Array, action: Any) -> bool:
        """Whether one mask allows one action, which may be a padded row. Whatever an idle member does is allowed."""
        rows = np.atleast_2d(legal)
        choices = np.where(self.is_continuous, 0, np.ravel(action)[: len(rows)]).astype(int)
        return bool((rows[np.arange(len(rows)), choices] | ~rows.any(axis=1)).all())

    def draw(self, legal: Array, rng: np.random.Generator) -> Array:
        """Uniformly random actions: legal choices for discrete parts, and values within bounds for continuous ones."""
        chances = rng.random(legal.shape)
        choices = ((chances + 1) * legal).argmax(axis=-1)
        return np.where(self.is_continuous, 2 * chances[..., 0] - 1, choices) if self.dtype.kind == "f" else choices

    def _table(self, rows: list[Array]) -> Array:
        table = np.zeros((len(rows), self.mask_shape[-1]), bool)
        for place, row in zip(table, rows, strict=True):
            place[: len(row)] = row
        return table.reshape(self.mask_shape)


def _is_joint(tree: ActionTree, form: Form) -> bool:
    is_possible = 0 < tree.count <= MOST_ACTIONS
    if form == "joint" and not tree.count:
        raise MarlError("the actions are continuous. Use --algo ppo, or cut them up with pipeline.bins.")
    if form == "joint" and not is_possible:
        raise MarlError(
            f"there are {tree.count:,} joint actions, and the limit is {MOST_ACTIONS:,}. "
            "Use --algo branching (pipeline.actions=branches), which has an output for each choice of each part."
        )
    return is_possible and form != "branches"
