"""What every learner is: a policy that explores, takes its own decisions back, and updates."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, PrivateAttr, SerializationInfo, model_serializer, model_validator

from marl.arrays import Array
from marl.learners.schedules import PiecewiseLinear
from marl.networks.network import Network
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import ObservationSpec
from marl.policies.policy import Turn
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import Column, StepIndices
from marl.settings import PositiveCount, Settings, Share
from marl.spaces.codec import Form

_READ_AT_EACH_USE = (
    *("learning_rate", "discount", "batch_size", "max_gradient_norm", "epsilon_start", "updates", "n_step"),
    *("importance_exponent", "action_gap", "epochs", "trace_decay", "clip", "entropy_bonus", "value_weight"),
    *("noisy_share", "rate_step", "value_constraint", "conservative_weight"),
)


class LearnerSettings(Settings):
    """Settings that every algorithm has. Many numbers here and below can follow a [schedule](schedules.md)."""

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
    _schedules: dict[str, PiecewiseLinear] = PrivateAttr({})

    @property
    def schedules(self) -> dict[str, PiecewiseLinear]:
        """The schedule of each setting that has one. The setting itself is always a number."""
        return self._schedules

    @classmethod
    def schedulable(cls) -> list[str]:
        """The settings that can follow a schedule: those that learners read at each use, and a user's own numbers."""
        built_in = next(base for base in cls.__mro__ if base.__module__.startswith("marl."))
        known = getattr(built_in, "model_fields", {})
        return [key for key in cls._numbers() if key in _READ_AT_EACH_USE or key not in known]

    @classmethod
    def _numbers(cls) -> list[str]:
        return [key for key, field in cls.model_fields.items() if field.annotation in (int, float)]

    @model_validator(mode="wrap")
    @classmethod
    def _read_schedules(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        schedules = {}
        for key, value in given.items() if isinstance(given, dict) else ():
            if isinstance(value, str) and ":" in value and key in cls._numbers():
                if key not in cls.schedulable():
                    raise ValueError(f"{key} cannot follow a schedule. These can: {', '.join(cls.schedulable())}")
                try:
                    schedules[key] = PiecewiseLinear.read(value)
                except ValueError as error:
                    raise ValueError(f"{key} is '{value}', and {error}") from None
        if not schedules:
            return validate(given)
        values = {key: list(schedule.values) for key, schedule in schedules.items()}
        if "learning_rate" in values:  # It may pass through 0, and takes the place of the usual decay.
            values["learning_rate"] = [value for value in values["learning_rate"] if value] or [0.0]
            given = given | {"learning_rate_decay": 0.0}
        plain = given | {key: own[0] for key, own in values.items()}
        for key, value in ((key, value) for key, own in values.items() for value in own):
            cls.model_validate(plain | {key: value})
        settings = validate(plain)
        settings._schedules = schedules
        return settings

    @model_serializer(mode="wrap")
    def _write_schedules(self, serialize: Callable[[Self], dict[str, Any]], info: SerializationInfo) -> dict[str, Any]:
        table = serialize(self)
        texts = {key: schedule.text for key, schedule in self._schedules.items() if key in table}
        return table | texts if info.mode_is_json() else table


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
    revision: Callable[[], int] = int
    """A number that changes whenever a schedule has changed a setting which a captured graph may hold."""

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
    online_algo: ClassVar[str] = ""
    """For a learner that needs recorded play, the algorithm that goes on from its policies under `--init`."""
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
