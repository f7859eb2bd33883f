"""One agent's turns in one recorded episode, and how they are packed into arrays and bytes."""

import io
from collections.abc import Callable, Iterator
from compression import zstd
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from marl.arrays import Array
from marl.env.games import ACTING, TRUNCATED, AgentStep
from marl.spaces.action_tree import ActionTree
from marl.spaces.codec import ActionCodec
from marl.spaces.seat_spaces import AgentSpaces, Leaf, find_mask

TURN = np.dtype(
    [("step", "<i8"), ("status", "i1"), ("reward", "<f8")]
    + [(name, "?") for name in ("has_observation", "has_previous", "has_mask")]
)
_LARGEST_FRAME = 2**22  # In bytes before compression. It bounds the memory of an episode that is under way.


class RecordedTurn(NamedTuple):
    """What an agent received on one turn, and what it did."""

    step: int
    """The env steps of the episode before it."""
    status: int
    """1 if the agent acts, 2 if it has terminated, and 3 if it is truncated."""
    reward: float
    """All that the agent has earned since it last acted."""
    observation: Any
    """A Tuple space's comes as a dict by index. It is None if the agent left without one."""
    previous: Any
    """The observation a frame before, if frames were max-pooled."""
    mask: Any
    action: Any
    """None on the last turn."""


@dataclass(frozen=True)
class Trajectory:
    """One agent's turns in one episode. It acts on each but the last."""

    agent: str
    spaces: AgentSpaces
    table: Array
    """A `TURN` for each turn."""
    actions: Array
    """[turns, numbers]: the numbers of the env's own action, depth first."""
    payload: Callable[[], bytes]
    """Gives the observations and masks, compressed."""
    player: str = ""
    episode: int = 0

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"Trajectory(episode={self.episode}, agent={self.agent!r}, player={self.player!r}, turns={len(self)})"

    def turns(self) -> Iterator[RecordedTurn]:
        """The turns, unpacked one by one."""
        spaces, codec = self.spaces, _codec_of(self.spaces.actions)
        with zstd.open(io.BytesIO(self.payload())) as file:

            def read(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
                return np.frombuffer(file.read(prod(shape) * dtype.itemsize), dtype).reshape(shape)

            def observation() -> Any:
                return _nested({leaf.path: read(leaf.shape, _stored_type(leaf)) for leaf in spaces.leaves})

            for (step, status, reward, *has), numbers in zip(self.table.tolist(), self.actions.tolist(), strict=True):
                seen, previous = (observation() if is_there else None for is_there in has[:2])
                mask = read(codec.mask_shape, np.dtype(bool)) if has[2] else None
                if mask is not None and not codec.is_index:
                    mask = _nested_mask(codec.tree, iter(mask))
                action = _action(codec.tree, iter(numbers)) if status == ACTING else None
                yield RecordedTurn(step, status, reward, seen, previous, mask, action)


class TrajectoryBuilder:
    """Packs one agent's turns as they come, since an env may change its arrays in place."""

    def __init__(self, agent: str, spaces: AgentSpaces) -> None:
        self._agent, self._spaces, self._codec = agent, spaces, _codec_of(spaces.actions)
        self._table: list[tuple[Any, ...]] = []
        self._actions: list[Any] = []
        self._compressed, self._raw = bytearray(), bytearray()

    def see(self, step: int, seen: AgentStep) -> None:
        """Add a turn."""
        mask = find_mask(seen.observation, seen.info)
        self._table.append(
            (step, seen.status, seen.reward, *(own is not None for own in (seen.observation, seen.previous, mask)))
        )
        self._actions.append([0.0] * len(self._spaces.actions.dimensions))
        for observation in (seen.observation, seen.previous):
            for leaf in () if observation is None else self._spaces.leaves:
                self._raw += np.asarray(leaf.pick(observation), _stored_type(leaf)).reshape(leaf.shape).tobytes()
        if mask is not None:
            self._raw += self._codec.legal(mask).tobytes()
        if len(self._raw) > _LARGEST_FRAME:
            self._compress()

    def act(self, action: Any) -> None:
        """Set the action of the latest turn."""
        self._actions[-1] = _numbers(self._spaces.actions, action)

    def build(self) -> Trajectory:
        """The trajectory. If the agent was still to act, it is truncated there."""
        self._compress()
        table = np.array(self._table, TURN)
        if table["status"][-1] == ACTING:
            table["status"][-1] = TRUNCATED
        return Trajectory(self._agent, self._spaces, table, np.array(self._actions), partial(bytes, self._compressed))

    def _compress(self) -> None:
        self._compressed += zstd.compress(self._raw, level=1)
        self._raw.clear()


class EpisodeRecorder:
    """Gathers the trajectories of one episode. Agents are known by their numbers."""

    def __init__(self, agents: list[str], spaces: list[AgentSpaces]) -> None:
        self._agents, self._spaces, self._steps = agents, spaces, 0
        self._all: list[TrajectoryBuilder] = []
        self.playing: dict[int, TrajectoryBuilder] = {}
        """The agents that have had a turn, and have not left."""

    def see(self, agent_steps: list[AgentStep]) -> None:
        """Add what a reset or an env step has given."""
        for seen in agent_steps:
            if seen.seat not in self.playing:
                self.playing[seen.seat] = TrajectoryBuilder(self._agents[seen.seat], self._spaces[seen.seat])
                self._all.append(self.playing[seen.seat])
            self.playing[seen.seat].see(self._steps, seen)
            if seen.status != ACTING:
                del self.playing[seen.seat]
        self._steps += 1

    def act(self, actions: dict[int, Any]) -> None:
        """Set the actions of some agents on their latest turns. Those of agents that have left are dropped."""
        for agent in actions.keys() & self.playing.keys():
            self.playing[agent].act(actions[agent])

    def trajectories(self) -> list[Trajectory]:
        """The episode so far."""
        return [builder.build() for builder in self._all]


@cache
def _codec_of(tree: ActionTree) -> ActionCodec:
    return ActionCodec(tree)


def _stored_type(leaf: Leaf) -> np.dtype[Any]:
    return np.dtype("int64" if leaf.kind == "categories" else leaf.dtype)


def _nested(leaves: dict[tuple[Any, ...], Array]) -> Any:
    """The observation that has these arrays at these paths."""
    if () in leaves:
        return leaves[()]
    keys = dict.fromkeys(path[0] for path in leaves)
    return {key: _nested({path[1:]: leaves[path] for path in leaves if path[0] == key}) for key in keys}


def _numbers(tree: ActionTree, action: Any) -> list[float]:
    if tree.children:
        return [
            own for key, child in zip(tree.keys, tree.children, strict=True) for own in _numbers(child, action[key])
        ]
    numbers: list[float] = np.asarray(action, float).reshape(len(tree.sizes)).tolist()
    return numbers


def _action(tree: ActionTree, numbers: Iterator[float]) -> Any:
    """The action that `_numbers` flattened. One that lay outside a Box is clipped, as most envs do."""
    if tree.children:
        return _joined(tree, [_action(child, numbers) for child in tree.children])
    if tree.kind == "number":
        return int(next(numbers))
    values = np.array([next(numbers) for _ in tree.sizes])
    return (values.clip(tree.low, tree.high) if tree.kind == "box" else values).astype(tree.dtype).reshape(tree.shape)


def _nested_mask(tree: ActionTree, rows: Iterator[Array]) -> Any:
    """The mask in Gymnasium's form, from a padded row for each action dimension."""
    if tree.children:
        return _joined(tree, [_nested_mask(child, rows) for child in tree.children])
    masks = tuple(next(rows)[:size] for size in tree.sizes)
    return None if tree.kind == "box" else masks[0] if tree.kind == "number" else masks


def _joined(tree: ActionTree, children: list[Any]) -> Any:
    return dict(zip(tree.keys, children, strict=True)) if tree.kind == "dict" else tuple(children)
