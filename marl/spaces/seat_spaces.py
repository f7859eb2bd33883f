"""The spaces of an agent or a team as plain data, so that a saved policy can play without importing its env."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, Field

from marl.arrays import Array
from marl.errors import MarlError
from marl.spaces.action_tree import ActionTree, Key, ranges
from marl.spaces.layout import Layout, has_channels_first

_MOST_SIZES_SHOWN = 12
MASK_KEY = "action_mask"
_SMALLEST_PICTURE = 12
_SUPPORTED = "Use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."


class Leaf(BaseModel, frozen=True):
    """One array or number inside an observation."""

    path: tuple[Key, ...]
    kind: Literal["picture", "board", "vector", "categories"]
    shape: tuple[int, ...]
    dtype: str = "float32"
    is_unit: bool = False
    """Whether the leaf's values, once one-hot where they are categories, lie between -1 and 1."""
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    layout: Layout = Field("auto", exclude=True)
    """How to find a grid's channel axis. It is a pipeline's choice, and is not saved with the spaces."""

    @property
    def is_measured(self) -> bool:
        """Whether the leaf's values may be of any scale, unlike pixels, one-hots and the marks on a board."""
        return self.kind == "vector" or (self.kind == "board" and self.dtype == "float32")

    @property
    def channels_first(self) -> bool:
        """Whether a picture or board has its channels on the first axis."""
        return has_channels_first(self.shape, self.layout)

    @property
    def grid(self) -> tuple[int, int, int]:
        """Height, width and channels of a picture or board."""
        height, width, channels = self.as_grid(np.empty(self.shape, bool)).shape
        return height, width, channels

    def as_grid(self, array: Array) -> Array:
        """A picture or board as [height, width, channels]. A stack of colour pictures becomes more channels."""
        if self.channels_first:
            array = array.swapaxes(-3, -1).swapaxes(-3, -2)
        if array.ndim == 4:
            return np.concatenate(array, axis=-1)
        return array[..., None] if array.ndim == 2 else array

    def describe_grid(self) -> str:
        """How the axes of a picture or board are read."""
        height, width, channels = self.grid
        return f"{_describe((self,))} as height {height}, width {width}, channels {channels}"

    def pick(self, observation: Any) -> Any:
        """This leaf's value in a raw observation."""
        if isinstance(observation, dict) and (not self.path or self.path[0] not in observation):
            observation = observation["observation"]  # Many envs add a mask that their space does not mention.
        for key in self.path:
            observation = observation[key]
        return observation


class Unreadable(BaseModel, frozen=True):
    """An entry of an observation that no network can take."""

    path: tuple[Key, ...]
    space: str
    """The name of the entry's space class, or `text` for any space of strings."""


def find_leaves(space: spaces.Space[Any]) -> list[Leaf]:
    """The leaves of an observation space, without its action mask. A space that has none is an error."""
    leaves = [entry for entry in _entries(space) if isinstance(entry, Leaf)]
    if not leaves:
        raise MarlError(f"observations of the space {space} are not supported. {_SUPPORTED}")
    return leaves


def _entries(space: spaces.Space[Any], path: tuple[Key, ...] = ()) -> Iterator[Leaf | Unreadable]:
    if isinstance(space, spaces.Dict):
        for key, inner in space.items():
            if path or key != MASK_KEY or len(space) == 1:
                yield from _entries(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space):
            yield from _entries(inner, (*path, index))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = ranges(space)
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
        is_text = space.dtype is not None and space.dtype.kind in "US"
        yield Unreadable(path=path, space="text" if is_text else type(space).__name__)


def _keys_to(path: tuple[Key, ...]) -> list[str]:
    """The dotted names of an entry and of all that contain it, outermost first."""
    return [".".join(map(str, path[: depth + 1])) for depth in range(len(path))]


def _is_picture(space: spaces.Box) -> bool:
    is_large = len(space.shape) in (2, 3, 4) and sorted(space.shape)[-2] >= _SMALLEST_PICTURE
    return bool(is_large and space.dtype == np.uint8 and space.high.max() == 255)


class AgentSpaces(BaseModel, frozen=True):
    """An agent's observation and action spaces. Agents with equal spaces can share a policy."""

    leaves: tuple[Leaf, ...]
    actions: ActionTree
    unreadable: tuple[Unreadable, ...] = ()

    @classmethod
    def of(cls, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> AgentSpaces:
        """Describe a pair of Gymnasium spaces."""
        leaves = tuple(find_leaves(observation_space))
        unreadable = tuple(entry for entry in _entries(observation_space) if isinstance(entry, Unreadable))
        return cls(leaves=leaves, actions=ActionTree.of(action_space), unreadable=unreadable)

    @property
    def keys(self) -> list[str]:
        """The dotted names that `select` takes."""
        return list(dict.fromkeys(key for leaf in self.leaves for key in _keys_to(leaf.path)))

    def select(self, keys: Sequence[str]) -> list[Leaf]:
        """The leaves under `keys`; all of them if there are no keys, or if the observation is one array."""

        def is_chosen(path: tuple[Key, ...]) -> bool:
            return not (keys and path) or any(key in keys for key in _keys_to(path))

        choices = f"Choose from: {', '.join(self.keys)}."
        for entry in self.unreadable:
            if entry.space != "text" and is_chosen(entry.path):
                raise MarlError(
                    f"the observation's '{_keys_to(entry.path)[-1]}' is a {entry.space}, which is not supported. "
                    f"{_SUPPORTED} Or list the entries to keep in pipeline.observation_keys. {choices}"
                )
        leaves = [leaf for leaf in self.leaves if is_chosen(leaf.path)]
        if not leaves:
            raise MarlError(f"pipeline.observation_keys = {list(keys)} leaves an agent nothing to see. {choices}")
        return leaves

    def misfit(self, observation: Any) -> str | None:
        """Why `observation` does not have the form of the observation space, if it does not."""
        for leaf in self.leaves:
            name = "observation" + "".join(f"[{key!r}]" for key in leaf.path)
            try:
                value = leaf.pick(observation)
            except LookupError, TypeError:
                return f"there is no {name}"
            if np.shape(value) != leaf.shape and not np.size(value) == prod(leaf.shape) == 1:
                return f"the {name} has shape {np.shape(value)} where its space has {leaf.shape}"
        return None

    def describe(self) -> str:
        """The spaces in a few words."""
        notes = "".join(f" ({own.space} '{_keys_to(own.path)[-1]}' is left out)" for own in self.unreadable)
        return f"{_describe(self.leaves)}{notes}, {self.actions.describe()}"


class TeamSpaces(BaseModel, frozen=True):
    """A team's observation and action spaces. Teams with equal spaces can share a policy."""

    members: tuple[AgentSpaces, ...]
    sees_members: bool = True
    state: tuple[Leaf, ...] = ()
    """The leaves of the env's state, if the team sees it."""
    share_frame: bool = False
    """Whether all members see one picture."""
    decentralized: bool = False
    """Whether each member acts on its own observation alone."""

    @cached_property
    def actions(self) -> ActionTree:
        """A tuple of the members' actions."""
        return ActionTree.nest([member.actions for member in self.members])

    def describe(self) -> str:
        """The spaces in a few words."""
        kinds = " and ".join(f"{count} x ({own.describe()})" for own, count in Counter(self.members).items())
        state = f", seeing {'also' if self.sees_members else 'only'} the state ({_describe(self.state)})"
        control = "decentralized" if self.decentralized else "centralized"
        return f"a team of {kinds}, {control}{state if self.state else ''}"


def _describe(leaves: tuple[Leaf, ...]) -> str:
    sizes = [leaf.sizes if 0 < len(leaf.sizes) <= _MOST_SIZES_SHOWN else leaf.shape for leaf in leaves]
    return " + ".join(f"{leaf.kind} {'x'.join(map(str, own)) or 1}" for leaf, own in zip(leaves, sizes, strict=True))


def find_mask(observation: Any, info: Any) -> Any:
    """The legal-action mask that comes with an observation, or None."""
    if isinstance(observation, dict) and MASK_KEY in observation:
        return observation[MASK_KEY]
    return info.get(MASK_KEY) if info else None
