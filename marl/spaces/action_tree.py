"""An action space as plain data: a tree of action dimensions, each of which is one number of an action."""

from enum import Enum
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from math import prod
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, BeforeValidator

from marl.arrays import Array
from marl.errors import MarlError

CONTINUOUS = 0
"""The size that marks a continuous dimension. Its values from -1 to 1 span the bounds of its Box, if there are any."""
_LARGEST_BOUND = 1e18


def _plain_key(key: Any) -> Any:
    if isinstance(key, list | tuple):  # JSON has only lists.
        return tuple(map(_plain_key, key))
    if isinstance(key, np.generic):
        return key.item()
    if key is None or isinstance(key, int | float | str):
        return key.value if isinstance(key, Enum) else key
    raise MarlError(f"a Dict space has the key {key!r}, which cannot be saved. Use numbers, text or tuples of them.")


Key = Annotated[Any, BeforeValidator(_plain_key)]
"""A key of a Dict space or an index of a Tuple space, in a form that survives saving as JSON."""


class Idle(Enum):
    """Stands in for the mask of a team member who does not act."""

    IDLE = 0


def ranges(space: spaces.Discrete[Any] | spaces.MultiDiscrete) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The size and the start of each number in a discrete space."""
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.ravel(sizes).tolist()), tuple(np.ravel(space.start).tolist())


class ActionTree(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """An action space. Converts arrays [..., dimensions] to the env's actions and back; discrete values start at 0."""

    kind: Literal["number", "array", "box", "dict", "tuple"]
    sizes: tuple[int, ...]
    """The number of choices in each dimension, or of each child."""
    starts: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    keys: tuple[Key, ...] = ()
    children: tuple[ActionTree, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> ActionTree:
        """Describe a Gymnasium space."""
        if isinstance(space, spaces.Discrete):
            sizes, starts = ranges(space)
            return cls(kind="number", sizes=sizes, starts=starts)
        if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
            multi = space if isinstance(space, spaces.MultiDiscrete) else spaces.MultiDiscrete(np.full(space.shape, 2))
            sizes, starts = ranges(multi)
            return cls(kind="array", sizes=sizes, starts=starts, shape=space.shape, dtype=np.dtype(space.dtype).name)
        if isinstance(space, spaces.Box):
            low, high = (tuple(bound.astype(float).ravel().tolist()) for bound in (space.low, space.high))
            dtype = np.dtype(space.dtype).name
            return cls(kind="box", sizes=(CONTINUOUS,) * len(low), shape=space.shape, dtype=dtype, low=low, high=high)
        if isinstance(space, spaces.Dict):
            return cls.nest([cls.of(inner) for inner in space.values()], tuple(space.keys()))
        if isinstance(space, spaces.Tuple):
            return cls.nest([cls.of(inner) for inner in space])
        raise MarlError(
            f"actions of the space {space} are not supported. "
            "Use Discrete, MultiDiscrete, MultiBinary or Box, or a Dict or Tuple of them."
        )

    @classmethod
    def nest(cls, children: list[ActionTree], keys: tuple[Key, ...] = ()) -> ActionTree:
        """A dict of `children` with these keys, or else a tuple."""
        return cls(
            kind="dict" if keys else "tuple",
            sizes=tuple(child.count for child in children),
            keys=keys or tuple(range(len(children))),
            children=tuple(children),
        )

    def binned(self, bins: int) -> ActionTree:
        """This tree with each Box dimension discretized into `bins` evenly spaced values, bounds included."""
        if self.children:
            children = [child.binned(bins) for child in self.children]
            return self.nest(children, self.keys if self.kind == "dict" else ())
        if self.kind != "box":
            return self
        if not self._is_bounded().all():
            raise MarlError("a Box of actions with no bounds cannot be cut into bins. Bound it, or use --algo ppo.")
        return ActionTree(**self.model_dump() | {"sizes": (bins,) * len(self.sizes)})

    @cached_property
    def count(self) -> int:
        """The number of joint actions; 0 if any dimension is continuous."""
        return prod(self.sizes)

    @cached_property
    def dimensions(self) -> tuple[int, ...]:
        """The size of each action dimension, depth first."""
        return tuple(size for child in self.children for size in child.dimensions) or self.sizes

    def describe(self) -> str:
        """The actions in a few words."""
        continuous, count = self.dimensions.count(CONTINUOUS), prod(size for size in self.dimensions if size)
        kinds = {
            f"{count:,} actions": continuous < len(self.dimensions),
            f"{continuous} continuous actions": continuous,
        }
        return " x ".join(text for text, is_there in kinds.items() if is_there)

    def action(self, dimensions: Array) -> Any:
        """The env's action for a value in each dimension, or a batch of actions with the same nesting."""
        if self.children:
            edges = pairwise(accumulate((len(child.dimensions) for child in self.children), initial=0))
            values = [child.action(dimensions[..., a:b]) for child, (a, b) in zip(self.children, edges, strict=True)]
            return dict(zip(self.keys, values, strict=True)) if self.kind == "dict" else tuple(values)
        if self.kind == "number":
            return (int(dimensions[0]) if dimensions.ndim == 1 else dimensions[..., 0].astype(int)) + self.starts[0]
        if self.kind == "array":
            numbers = dimensions + self.starts
        else:
            origin, unit = self.scale()
            numbers = np.clip(origin + unit * dimensions, self.low, self.high)
            numbers = numbers if np.dtype(self.dtype).kind == "f" else numbers.round()
        return numbers.astype(self.dtype).reshape(dimensions.shape[:-1] + self.shape)

    def noop(self) -> Any:
        """The action of an agent who has chosen nothing: in a no-op start, or on arriving in the middle of a step."""
        return self.action(np.zeros(len(self.dimensions)))

    def dimensions_of(self, action: Any) -> Array:
        """The value in each dimension of an env's action or batch. Raises ValueError if it is outside the space."""
        if self.children:
            nested = zip(self.keys, self.children, strict=True)
            return np.concatenate([child.dimensions_of(action[key]) for key, child in nested], axis=-1)
        numbers = np.asarray(action, float)
        numbers = numbers.reshape(*numbers.shape[: max(numbers.ndim - len(self.shape), 0)], len(self.sizes))
        if self.kind == "box":
            origin, unit = self.scale()
            cast = numbers.astype(self.dtype)
            is_inside = (cast >= self.low) & (cast <= self.high)
            dimensions = (numbers - origin) / np.where(unit, unit, 1)
            dimensions = dimensions.round() if self.count else dimensions
        else:
            dimensions = numbers - self.starts
            is_inside = (dimensions >= 0) & (dimensions < self.sizes) & (dimensions == dimensions.round())
        if not is_inside.all():
            raise ValueError(f"{action!r} is outside the action space")
        return dimensions

    def joint_mask(self, mask: Any) -> Array:
        """The joint actions that an env's mask allows. No mask, or one that allows nothing, allows all."""
        if mask is None:
            return np.ones(self.count, bool)
        if mask is Idle.IDLE:
            return np.arange(self.count) == 0
        if self.kind != "number" and (pieces := self._pieces(mask)):
            return reduce(np.logical_and.outer, [tree.joint_mask(piece) for tree, piece in pieces]).ravel()
        return flat_mask(mask, self.count)

    def dimension_masks(self, mask: Any) -> list[Array]:
        """A mask for each dimension, from an env's mask. A continuous one has one value; an idle member allows none."""
        if mask is None or mask is Idle.IDLE or self.kind == "box":
            return [np.full(size or 1, mask is not Idle.IDLE) for size in self.dimensions]
        if self.kind != "number" and (pieces := self._pieces(mask)):
            return [row for tree, piece in pieces for row in tree.dimension_masks(piece)]
        grid = self.joint_mask(mask).reshape(self.dimensions)
        rows: list[Any] = [grid.any(axis=tuple(set(range(grid.ndim)) - {axis})) for axis in range(grid.ndim)]
        if prod(map(np.count_nonzero, rows)) != np.count_nonzero(grid):
            raise MarlError(
                "the env's action_mask forbids combinations of choices, which separate branches cannot avoid. "
                "Use --algo dqn, or pipeline.actions=joint."
            )
        return rows

    def _pieces(self, mask: Any) -> list[tuple[ActionTree, Any]]:
        """Each child or dimension with its share of a mask in Gymnasium's `sample(mask)` form; none for a flat mask."""
        if self.kind == "array" and set(self.sizes) == {2} and _is_numbers(mask) and np.shape(mask) == self.shape:
            mask = tuple((bit != 1, bit != 0) for bit in np.ravel(mask))  # 0 or 1 fixes a bit, and 2 leaves it free.
        if self.kind == "array":
            mask = _rows_of(mask, self.shape) or mask
        if not isinstance(mask, dict) and (len(mask) != len(self.sizes) or np.isscalar(mask[0])):
            return []
        if self.children:
            return [(child, mask[key]) for key, child in zip(self.keys, self.children, strict=True)]
        return [(ActionTree(kind="number", sizes=(size,)), row) for size, row in zip(self.sizes, mask, strict=True)]

    def _is_bounded(self) -> Array:
        """Whether each Box dimension has bounds. Many envs write the largest float where they mean no bound."""
        return np.abs([self.low, self.high]).max(axis=0) < _LARGEST_BOUND

    def scale(self) -> tuple[Array, Array]:
        """The offset and the factor that map each dimension's value to its number in the Box."""
        is_bounded = self._is_bounded()
        low, high = np.where(is_bounded, self.low, -1), np.where(is_bounded, self.high, 1)
        return (low, (high - low) / (self.sizes[0] - 1)) if self.count else ((low + high) / 2, (high - low) / 2)


def flat_mask(mask: Any, count: int) -> Array:
    """A mask with a value for each of `count` actions. One that allows nothing allows all."""
    allowed = np.asarray(mask, bool).ravel()
    if len(allowed) != count:
        raise MarlError(f"the env's action_mask has {len(allowed)} values, and there are {count} actions.")
    return allowed if np.count_nonzero(allowed) else ~allowed


def _rows_of(mask: Any, shape: tuple[int, ...]) -> list[Any]:
    """Each dimension's mask, from one that is nested like a MultiDiscrete of `shape`; empty if it is not so nested."""
    rows = [mask]
    for length in shape:
        if any(np.isscalar(row) or len(row) != length for row in rows):
            return []
        rows = [inner for row in rows for inner in row]
    return [] if any(map(np.isscalar, rows)) else rows


def _is_numbers(mask: Any) -> bool:
    return isinstance(mask, np.ndarray | list)
