"""What every learner is: a policy that explores, takes its own decisions back, and updates."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from marl.arrays import Array
from marl.networks.network import Network
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import ObservationSpec
from marl.policies.policy import Turn
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import Column, StepIndices
from marl.settings import PositiveCount, Settings, Share
from marl.spaces.codec import Form


class LearnerSettings(Settings):
    """Settings that every algorithm has. Each trainable policy gets a learner with the same settings."""

    algo: str
    """One of `marl algos`, or `file.py:Class`."""
    discount: Share = 0.99
    """Discount for each of an agent's own turns."""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """Fused Adam, or Nature DQN's centered RMSProp with a decay of 0.95."""
    optimizer_epsilon: float = Field(1e-8, gt=0)
    """Added outside the square root in Adam, and inside it in RMSProp."""
    learning_rate: float = Field(1e-3, gt=0)
    """The optimizer's step size."""
    learning_rate_decay: Share = 0.5
    """The last share of the budget, over which the step size falls linearly to zero."""
    batch_size: PositiveCount = 256
    """Decisions in one update."""
    max_gradient_norm: float = Field(10.0, ge=0)
    """Longer gradients are scaled down to this; 0 for no limit."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """The arithmetic of updates; both learn alike. Weights, heads and acting are always fp32."""


@dataclass(frozen=True)
class Workload:
    """What is known about an env and a budget, for an algorithm to pick its settings by."""

    steps: int
    """The env steps that the budget is likely to buy."""
    acting_seats: float
    """Agents that act in an env step."""
    own_turns: float
    """An agent's turns in an episode of random play."""
    step_bytes: int
    """The size of an env step's frames."""
    largest_value: float
    """A generous bound on the size of any discounted return."""
    is_contest: bool
    """Whether learners play against each other, and not against fixed players."""
    is_puzzle: bool
    """Whether finding the reward is likely to be the hard part: the env is tiny, or random play earned nothing."""
    discount: float
    batch_size: int
    learning_rate: float
    pays_at_once: bool
    """Whether episodes are short, and nearly every turn brings a reward."""
    has_pictures: bool
    """Whether the network has a costly encoder."""
    reuse: float
    """How many times it pays to train on each decision, given what the network costs."""


@dataclass
class Clock:
    """How far the run is. The trainer moves it before each `learn`."""

    step: int = 0
    progress: float = 0.0
    """The share of the budget that is spent."""


@dataclass(frozen=True)
class Context:
    """What a learner is given to work with."""

    name: str
    """The name of the learner's policy."""
    buffer: TrajectoryBuffer
    view: ObservationSpec
    network: NetworkSettings
    clock: Clock
    copies: int
    device: str
    seed: int
    share: float = 1.0
    """The learner's rough share of the run's experience. It is less than 1 for a league's exploiters."""
    captures: bool = True
    """Whether updates may be captured as graphs."""

    def add_column(self, name: str, shape: tuple[int, ...] = (), dtype: DTypeLike = np.float32) -> Column:
        """A value of the learner's own for each step in the buffer. Write a step's value in `act` or `observe`."""
        return self.buffer.add_column(f"{self.name}/{name}", shape, dtype)

    def seat_state(self, name: str, shape: tuple[int, ...] = (), dtype: DTypeLike = np.float32) -> Array:
        """An array with a row for each seat, for `act` to change in place. Each episode begins with zeros."""
        return self.buffer.seat_state(f"{self.name}/{name}", shape, dtype)


class Learner(ABC):
    """Trains one policy. It owns no env, loop or logger."""

    Settings: ClassVar[type[LearnerSettings]] = LearnerSettings
    forms: ClassVar[tuple[Form, ...]] = ("joint",)
    """The values of `pipeline.actions` that it can learn with. The first is its default."""
    takes_continuous: ClassVar[bool] = False
    """Whether it can learn continuous actions. For others, a Box is cut into bins."""
    teams: ClassVar[Literal["if given", "together", "decentralized"]] = "if given"
    """Whether allies form a team unless teams are given, and whether its members then act on their own."""
    reads_state: ClassVar[bool] = False
    """Whether a decentralized team learns from the env's state."""
    network_settings: ClassVar[dict[str, Any]] = {}
    """Network settings that suit the algorithm. They override those picked for the env."""
    is_synchronous: ClassVar[bool] = False
    """Whether learning and stepping the envs take turns, each with all cores, and do not overlap."""
    uses_replay: ClassVar[bool] = False
    """Whether it samples whatever the buffer still holds, so that a fragment may push out its oldest steps."""
    network: Network
    """The network that is saved as the policy."""

    @abstractmethod
    def __init__(self, settings: Any, context: Context) -> None: ...

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """Settings that suit the workload. Presets and users override them.

        They override the model's defaults, except those that a subclass declares anew without a `suggest` of its own.
        """
        return {
            "discount": workload.discount,
            "batch_size": workload.batch_size,
            "learning_rate": workload.learning_rate,
        }

    @classmethod
    @abstractmethod
    def history(cls, settings: Any, copies: int) -> int:
        """How many observations of each seat the buffer must keep."""

    @property
    @abstractmethod
    def updates(self) -> int:
        """Gradient steps so far."""

    @property
    def final_epsilon(self) -> float:
        """The chance of a random action that it ends its training with, and that its policy has when it samples."""
        return 0.0

    @property
    def steps_to_update(self) -> int | None:
        """For a synchronous learner, the calls of `learn` up to its next update. Fragments end there."""
        return None

    @abstractmethod
    def act(self, turn: Turn) -> Array:
        """A legal action for each seat in `turn`, with exploration."""

    @abstractmethod
    def observe(self, decisions: StepIndices) -> None:
        """Receive the learner's own decisions whose results have come in, at most one of each seat."""

    @abstractmethod
    def learn(self) -> None:
        """Make the updates that are due. It runs while the envs play the step that the clock shows."""

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """Figures since the last call. This is the only place that should read from the device."""

    def start_from(self, network: Network) -> None:
        """Begin with the weights of a trained network."""
        self.network.take_weights(network.state_dict())

    def briefing(self) -> dict[str, Any]:
        """What a copy of this learner on a rollout worker needs in order to act as it does. The copy never learns."""
        return {"weights": {name: weight.cpu() for name, weight in self.network.state_dict().items()}}

    def take_briefing(self, briefing: dict[str, Any]) -> None:
        """Act from now on as the learner that gave `briefing`."""
        self.network.take_weights(briefing["weights"])

    @property
    def is_built_in(self) -> bool:
        """Whether the learner is one of marl's own, whose updates are known to be safe to capture."""
        return type(self).__module__.startswith("marl.")

    def forget(self) -> None:  # noqa: B027
        """Drop the experience so far, since the opponents that gave it have been replaced."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Tensors, arrays and JSON values for the checkpoint. The buffer, with its columns, is saved separately."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Restore what `state` saved. The clock is already set, and so is the buffer, unless `buffer.is_empty`."""
