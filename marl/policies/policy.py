"""A policy turns a batch of seats' turns into actions, and does nothing else."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from marl.arrays import Array
from marl.compute.capture import Captured
from marl.compute.hardware import to_device
from marl.env.spec import GameSpec
from marl.errors import MarlError, user_code
from marl.networks.network import Network
from marl.networks.playing import SMALLEST_NOISE, Playing
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices
from marl.spaces.codec import ActionCodec
from marl.spaces.seat_spaces import find_mask
from marl.spaces.team_observation import TeamObservation
from marl.vector.vector_env import VectorEnv

_TURNS_BEFORE_CAPTURE, _BATCH_SIZES_CAPTURED = 40, 12


@dataclass
class Turn:
    """The seats of one policy that must act now."""

    buffer: TrajectoryBuffer
    indices: StepIndices
    vector: VectorEnv | None = field(default=None, kw_only=True)
    """The envs themselves, for a policy that searches."""
    raw: dict[int, tuple[Any, Any]]
    """Raw observations and infos by seat, when a scripted player is in the game."""
    states: list[Array] = field(default_factory=list)
    """Once `inputs` has advanced a network's state: the state that the turn began with, and the new one."""

    def __getitem__(self, rows: Array) -> Turn:
        return Turn(
            self.buffer, self.indices[rows], self.raw, [state[rows] for state in self.states], vector=self.vector
        )

    @property
    def codec(self) -> ActionCodec:
        """The form of these seats' actions."""
        return self.buffer.view_at(self.indices).codec

    @cached_property
    def observations(self) -> list[Any]:
        """The network inputs: arrays, or tensors if the buffer keeps pictures on a GPU."""
        return self.buffer.inputs(self.indices)

    def inputs(self, network: Network, advance: Callable[..., Tensor] | None = None) -> list[Any]:
        """The observations, and then any state that `network` carries, which advances once in each turn.

        `advance` is the network's `advancer`, which is faster than its own method.
        """
        if not network.state_size:
            return self.observations
        if not self.states:
            carried = self.buffer.seat_state(f"network/{network.state_size}", (network.state_size,), np.float32)
            last_turn = carried[self.indices.seats], *self.buffer.last_actions(self.indices)
            before = network.note_actions(*map(network.tensor, last_turn))
            after = (advance or advancer(network, captures=False))([*map(network.tensor, self.observations)], before)
            self.states = [before.cpu().numpy(), after.cpu().numpy().copy()]
            carried[self.indices.seats] = self.states[1]
        return [*self.observations, self.states[1]]

    @cached_property
    def masks(self) -> Array:
        """Which actions are legal, as [seats, actions] or [seats, parts, actions]."""
        return self.buffer.masks(self.indices)


class Policy(Protocol):
    """Anything that can sit in a seat."""

    def act(self, turn: Turn) -> Array:
        """A legal action for each seat: an index, or a row of parts."""


def for_acting(function: Callable[..., Tensor], network: Network, captures: bool) -> Captured[Tensor]:
    """`function` of `network` without gradients. On a CPU, it is captured for the batch sizes that keep coming up."""
    most = _BATCH_SIZES_CAPTURED * (captures and network.device.type == "cpu")
    return Captured(torch.no_grad()(function), network.is_capturable, _TURNS_BEFORE_CAPTURE, most)


def advancer(network: Network, captures: bool) -> Captured[Tensor]:
    """`network.advance`, for acting."""
    return for_acting(network.advance, network, captures)


def look_on(policy: Policy | None, turn: Turn) -> None:
    """Show `policy` a turn that another plays in its place, so that any state that it carries keeps up."""
    if isinstance(network := getattr(policy, "network", None), Network) and network.state_size:
        turn.inputs(network)


class GreedyPolicy:
    """Takes the legal action that a network scores highest."""

    def __init__(self, network: Network, captures: bool = True) -> None:
        self.network, self._device, self._advance = network, network.device, advancer(network, captures)
        self._choosers = [
            for_acting(lambda legal, *seen: network.choose(seen, legal), network, captures)
            for _ in ("plain", "exploring")
        ]

    def act(self, turn: Turn) -> Array:
        """The best legal actions."""
        tensors = [to_device(array, self._device) for array in (turn.masks, *turn.inputs(self.network, self._advance))]
        return self._choosers[self.network.is_exploring](*tensors).cpu().numpy().copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return GreedyPolicy, (self.network,)  # A copy makes its own graphs.


class SamplingPolicy:
    """Draws actions from the distribution that a network was trained with. `epsilon` is for a network of values."""

    def __init__(self, network: Network, epsilon: float, rng: np.random.Generator) -> None:
        self.network, self.epsilon, self.rng = network, epsilon, rng
        playing, self._advance = Playing(network, samples=True, epsilon=epsilon), advancer(network, captures=True)
        self._choose = for_acting(lambda legal, noise, *seen: playing([*seen], legal, noise)[0], network, captures=True)

    def act(self, turn: Turn) -> Array:
        """A draw of a legal action for each seat."""
        noise = self.rng.uniform(SMALLEST_NOISE, 1 - SMALLEST_NOISE, turn.masks.shape).astype(np.float32)
        tensors = map(self.network.tensor, (turn.masks, noise, *turn.inputs(self.network, self._advance)))
        return self._choose(*tensors).cpu().numpy().copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return SamplingPolicy, (self.network, self.epsilon, self.rng)  # A copy makes its own graphs.


class RandomPolicy:
    """Draws evenly from the legal actions."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def act(self, turn: Turn) -> Array:
        """Random legal actions."""
        return turn.codec.draw(turn.masks, self.rng)


class ScriptedPolicy:
    """The user's `function(observation, info)`, which also gets `agent=` if it has such a parameter."""

    def __init__(self, reference: str, function: Any, game: GameSpec) -> None:
        self._reference, self._function = reference, function
        self._agents, self._members = list(game.agent_spaces), list(game.members.values())
        if not callable(self._function):
            raise MarlError(f"name the player's function too, as in {reference}:act.")
        # Annotations are left unevaluated, since they may use names that are imported only under TYPE_CHECKING.
        self._takes_agent = "agent" in inspect.signature(self._function, annotation_format=Format.STRING).parameters

    def act(self, turn: Turn) -> Array:
        """The function's actions. An illegal one is an error, where most envs would silently forfeit the game."""
        actions, codec = [], turn.codec
        for seat in turn.indices.seats.tolist():
            (observation, info), members = turn.raw[seat], self._members[seat % len(self._members)]
            if isinstance(observation, TeamObservation):
                action = tuple(
                    tree.noop() if seen is None else self._ask(agent, seen, told)
                    for agent, seen, told, tree in zip(
                        members, observation.members, observation.infos, codec.tree.children, strict=True
                    )
                )
            else:
                action = self._ask(members[0], observation, info)
            try:
                actions.append(codec.encode(action).reshape(codec.shape))
                is_legal = codec.allows(codec.legal(find_mask(observation, info)), actions[-1])
            except ValueError, TypeError, LookupError:
                is_legal = False
            if not is_legal:
                raise MarlError(f"the player {self._reference} chose {action!r}, which is not a legal action.")
        return np.stack(actions)

    def _ask(self, agent: int, observation: Any, info: Any) -> Any:
        """The function's action for one of the env's agents."""
        with user_code(f"the player {self._reference}"):
            return self._function(
                observation, info or {}, **({"agent": self._agents[agent]} if self._takes_agent else {})
            )
