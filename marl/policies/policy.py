"""A policy turns a batch of seats' turns into actions, and does nothing else."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch

from marl.arrays import Array
from marl.errors import MarlError, user_code
from marl.networks.network import Network
from marl.replay.streams import Moments, Streams
from marl.store import code


@dataclass
class Turn:
    """The seats of one policy that must act now."""

    streams: Streams
    moments: Moments
    raw: dict[int, tuple[Any, Any]]
    """Raw observations and infos by seat, when a scripted player is in the game."""

    @cached_property
    def observations(self) -> list[Array]:
        """The network inputs."""
        return self.streams.observations(self.moments)

    @cached_property
    def masks(self) -> Array:
        """Which actions are legal, as [seats, actions]."""
        return self.streams.masks(self.moments)


class Policy(Protocol):
    """Anything that can sit in a seat."""

    def act(self, turn: Turn) -> Array:
        """The index of a legal action for each seat."""


class GreedyPolicy:
    """Takes the legal action that a network scores highest."""

    def __init__(self, network: Network) -> None:
        self.network = network

    def act(self, turn: Turn) -> Array:
        """The best legal actions."""
        with torch.inference_mode():
            scores = self.network.scores(turn.observations, turn.masks).cpu().numpy()
        best: Array = np.where(turn.masks, scores, -np.inf).argmax(axis=1)
        return best


class RandomPolicy:
    """Draws evenly from the legal actions."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def act(self, turn: Turn) -> Array:
        """Random legal actions."""
        drawn: Array = (self.rng.random(turn.masks.shape) + turn.masks).argmax(axis=1)
        return drawn


class ScriptedPolicy:
    """The user's `function(observation, info)`, which also gets `agent=` if it has such a parameter."""

    def __init__(self, reference: str, agents: list[str]) -> None:
        self._reference, self._agents, self._function = reference, agents, code.load(reference)
        if not callable(self._function):
            raise MarlError(f"name the player's function too, as in {reference}:act.")
        self._takes_agent = "agent" in inspect.signature(self._function).parameters

    def act(self, turn: Turn) -> Array:
        """The function's actions. An illegal one is an error, where most envs would silently forfeit the game."""
        actions = np.empty(len(turn.moments), np.int64)
        for row, seat in enumerate(turn.moments.seats.tolist()):
            agent = seat % len(self._agents)
            with user_code(f"the player {self._reference}"):
                action = self._function(
                    *turn.raw[seat], **({"agent": self._agents[agent]} if self._takes_agent else {})
                )
            try:
                actions[row] = turn.streams.views[agent].spaces.actions.encode(action)
                is_legal = turn.streams.masks(turn.moments[row : row + 1])[0, actions[row]]
            except (ValueError, TypeError, LookupError):
                is_legal = False
            if not is_legal:
                raise MarlError(f"the player {self._reference} chose {action!r}, which is not a legal action.")
        return actions
