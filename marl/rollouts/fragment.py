"""A stretch of steps that a runner plays in one process, for a buffer in another."""

from dataclasses import dataclass
from typing import Any

from marl.arrays import Array
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices
from marl.vector.sub_env import Episode


@dataclass(frozen=True)
class StepSummary:
    """What the learners and the matchmaker need to know of one env step."""

    decisions: dict[str, StepIndices]
    """By policy name, the decisions whose results came in."""
    episodes: list[Episode]
    """The episodes that ended."""
    matchups: dict[int, list[Any]]
    """Who plays each episode that began, by env copy."""


@dataclass(frozen=True)
class Fragment:
    """Some env steps of a range of seats."""

    seats: Array
    piece: dict[str, Array]
    """The frames and every column of the steps, as `TrajectoryBuffer.extract` gives them."""
    buffer_state: dict[str, Any]
    first_matchups: dict[int, list[Any]]
    """If the runner is new, who plays its first episodes, by env copy."""
    steps: list[StepSummary]
    agent_steps: int

    def insert_into(self, buffer: TrajectoryBuffer) -> None:
        """Append the steps to the seats' trajectories. The episodes of an earlier runner are truncated."""
        if self.first_matchups:
            buffer.abandon(self.seats)
        buffer.insert(self.piece)
        buffer.restore(self.buffer_state, self.seats)

    @property
    def bytes(self) -> int:
        """The size of the frames and the columns."""
        return sum(column.nbytes for column in self.piece.values())
