"""What marl keeps of an env's spaces: plain data, so that a policy can play without importing its env."""

from collections.abc import Iterator
from functools import cached_property, reduce
from math import prod
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel

from marl.arrays import Array
from marl.errors import MarlError

MASK_KEY = "action_mask"
MOST_ACTIONS = 100_000
_SMALLEST_PICTURE = 12


class Leaf(BaseModel, frozen=True):
    """One array or number inside an observation."""

    path: tuple[int | str, ...]
    kind: Literal["picture", "board", "vector", "categories"]
    shape: tuple[int, ...]
    dtype: str = "float32"
    is_unit: bool = False
    """Whether its values, once one-hot where they are categories, lie between -1 and 1."""
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()

    @cached_property
    def channels_first(self) -> bool:
        """Whether a picture or board has its channels on the first axis."""
        if len(self.shape) != 3:
            return False
        first, second, third = self.shape
        return first < min(second, third) and abs(second - third) < second - first

    @property
    def grid(self) -> tuple[int, int, int]:
        """Height, width and channels of a picture or board."""
        height, width, channels = self.as_grid(np.empty(self.shape, bool)).shape
        return height, width, channels

    def as_grid(self, array: Array) -> Array:
        """A picture or board as [height, width, channels]. A stack of colour pictures becomes more channels."""
        if self.channels_first:
            return array.transpose(1, 2, 0)
        if array.ndim == 4:
            return np.concatenate(array, axis=-1)
        return array[..., None] if array.ndim == 2 else array

    def pick(self, observation: Any) -> Any:
        """This leaf's value in a raw observation."""
        if isinstance(observation, dict) and (not self.path or self.path[0] not in observation):
            observation = observation["observation"]  # Many envs add a mask that their space does not mention.
        for key in self.path:
            observation = observation[key]
        return observation


def find_leaves(space: spaces.Space[Any], path: tuple[int | str, ...] = ()) -> Iterator[Leaf]:
    """The leaves of an observation space, without its action mask."""
    if isinstance(space, spaces.Dict):
        for key, inner in space.items():
            if path or key != MASK_KEY or len(space) == 1:
                yield from find_leaves(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space):
            yield from find_leaves(inner, (*path, index))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = _ranges(space)
        yield Leaf(path=path, kind="categories", shape=space.shape or (), sizes=sizes, starts=starts, is_unit=True)
    elif isinstance(space, spaces.Box) and _is_picture(space):
        yield Leaf(path=path, kind="picture", shape=space.shape, dtype="uint8")
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        dtype = np.dtype(space.dtype)
        is_unit = isinstance(space, spaces.MultiBinary) or bool(space.low.min() >= -1 and space.high.max() <= 1)
        if len(space.shape) == 3:
            stored = dtype.name if dtype.itemsize == 1 else "float32"
            yield Leaf(path=path, kind="board", shape=space.shape, dtype=stored, is_unit=is_unit)
        else:
            yield Leaf(path=path, kind="vector", shape=space.shape, is_unit=is_unit)
    else:
        raise MarlError(
            f"observations of the space {space} are not supported. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
        )


def _is_picture(space: spaces.Box) -> bool:
    is_large = len(space.shape) in (2, 3, 4) and sorted(space.shape)[-2] >= _SMALLEST_PICTURE
    return bool(is_large and space.dtype == np.uint8 and space.high.max() == 255)


def _ranges(space: "spaces.Discrete[Any] | spaces.MultiDiscrete") -> tuple[tuple[int, ...], tuple[int, ...]]:
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.ravel(sizes).tolist()), tuple(np.ravel(space.start).tolist())


class ActionCodec(BaseModel, frozen=True):
    """Numbers the actions of a discrete space from 0, and turns such an index into the env's own action."""

    kind: Literal["number", "array", "dict", "tuple"]
    sizes: tuple[int, ...]
    starts: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    keys: tuple[int | str, ...] = ()
    children: tuple["ActionCodec", ...] = ()

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> "ActionCodec":
        """The codec of an action space."""
        if isinstance(space, spaces.Discrete):
            sizes, starts = _ranges(space)
            codec = cls(kind="number", sizes=sizes, starts=starts)
        elif isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
            dials = space if isinstance(space, spaces.MultiDiscrete) else spaces.MultiDiscrete(np.full(space.shape, 2))
            sizes, starts = _ranges(dials)
            codec = cls(kind="array", sizes=sizes, starts=starts, shape=space.shape, dtype=np.dtype(space.dtype).name)
        elif isinstance(space, spaces.Dict | spaces.Tuple):
            keys = tuple(space.keys() if isinstance(space, spaces.Dict) else range(len(space)))
            children = tuple(cls.of(space[key]) for key in keys)  # type: ignore[index]
            kind: Literal["dict", "tuple"] = "dict" if isinstance(space, spaces.Dict) else "tuple"
            codec = cls(kind=kind, sizes=tuple(child.count for child in children), keys=keys, children=children)
        else:
            raise MarlError(f"the action space {space} is not discrete, and marl's learners need discrete actions.")
        if codec.count > MOST_ACTIONS:
            raise MarlError(
                f"the action space {space} has {codec.count:,} joint actions; the limit is {MOST_ACTIONS:,}."
            )
        return codec

    @cached_property
    def count(self) -> int:
        """How many actions there are."""
        return prod(self.sizes)

    def decode(self, index: int) -> Any:
        """The env's own action."""
        if self.kind == "number":
            return index + self.starts[0]
        digits = np.unravel_index(index, self.sizes)
        if self.kind == "array":
            return np.add(digits, self.starts).astype(self.dtype).reshape(self.shape)
        values = [child.decode(int(digit)) for child, digit in zip(self.children, digits, strict=True)]
        return dict(zip(self.keys, values, strict=True)) if self.kind == "dict" else tuple(values)

    def legal(self, mask: Any) -> Array:
        """Which indices a mask from the env allows. No mask, or one that allows nothing, allows all."""
        if mask is None:
            return np.ones(self.count, bool)
        allowed = np.asarray(mask if self.kind == "number" else self._joint(mask), bool).ravel()
        if len(allowed) != self.count:
            raise MarlError(f"the env's {MASK_KEY} has {len(allowed)} values, and there are {self.count} actions.")
        return allowed if np.count_nonzero(allowed) else ~allowed

    def _joint(self, mask: Any) -> Any:
        """A mask has a value for each action, or is nested as Gymnasium's `sample(mask)` takes it."""
        if self.kind == "array" and set(self.sizes) == {2} and np.shape(mask) == self.shape:
            mask = tuple((bit != 1, bit != 0) for bit in np.ravel(mask))  # 0 or 1 fixes a bit, and 2 leaves it free.
        if len(mask) == len(self.sizes) and (isinstance(mask, dict) or np.iterable(mask[0])):
            parts = [child.legal(mask[key]) for key, child in zip(self.keys, self.children, strict=True)] or mask
            return reduce(np.logical_and.outer, parts)
        return mask

    def encode(self, action: Any) -> int:
        """The index of one of the env's own actions. Raises ValueError for any other value."""
        if self.children:
            digits = [child.encode(action[key]) for key, child in zip(self.keys, self.children, strict=True)]
        else:
            digits = (np.ravel(action) - self.starts).tolist()
        return int(np.ravel_multi_index(digits, self.sizes))


class AgentSpaces(BaseModel, frozen=True):
    """What an agent sees and can do. Agents with equal spaces can share a policy."""

    leaves: tuple[Leaf, ...]
    actions: ActionCodec

    @classmethod
    def of(cls, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> "AgentSpaces":
        """Describe a pair of Gymnasium spaces."""
        return cls(leaves=tuple(find_leaves(observation_space)), actions=ActionCodec.of(action_space))

    def misfit(self, observation: Any) -> str | None:
        """Why `observation` does not have the form of the observation space, if it does not."""
        for leaf in self.leaves:
            name = "observation" + "".join(f"[{key!r}]" for key in leaf.path)
            try:
                value = leaf.pick(observation)
            except (LookupError, TypeError):
                return f"there is no {name}"
            if np.shape(value) != leaf.shape and not np.size(value) == prod(leaf.shape) == 1:
                return f"the {name} has shape {np.shape(value)} where its space has {leaf.shape}"
        return None

    def describe(self) -> str:
        """The spaces in a few words."""
        seen = (f"{leaf.kind} {'x'.join(map(str, leaf.sizes or leaf.shape)) or 1}" for leaf in self.leaves)
        return f"{' + '.join(seen)}, {self.actions.count} actions"


def find_mask(observation: Any, info: Any) -> Any:
    """The legal-action mask that comes with an observation, or None."""
    if isinstance(observation, dict) and MASK_KEY in observation:
        return observation[MASK_KEY]
    return info.get(MASK_KEY) if info else None
