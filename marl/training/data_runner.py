"""A recording as the trainer's source of experience."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from marl.config.offline import seated_trajectories
from marl.config.settings import Config
from marl.env.games import ACTING
from marl.errors import MarlError
from marl.learners.base import Learner
from marl.policies.mapping import Mapping
from marl.policies.policy import Policy
from marl.recordings.files import reading
from marl.recordings.trajectory import RecordedTurn, Trajectory
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices
from marl.vector.spec import VectorSpec
from marl.vector.sub_env import Episode
from marl.vector.sub_envs import SharedBuffers
from marl.vector.vector_env import StepBatch


class DataRunner:
    """Passes a whole recording through the pipeline into the buffer, as if the learners had played it.

    After that its steps bring nothing, and only the learners' updates go on.
    """

    def __init__(
        self, config: Config, spec: VectorSpec, mapping: Mapping, learners: dict[str, Learner], buffer: TrajectoryBuffer
    ) -> None:
        """A `buffer` that has come back from a checkpoint is left as it is."""
        self._spec, self._mapping, self._learners, self._buffer = spec, mapping, learners, buffer
        self.agent_steps = 0
        self.episodes: list[Episode] = []
        for name in (name for name, learner in learners.items() if learner.network.state_size):
            raise MarlError(f"the policy '{name}' has memory, which --data cannot train. Use pipeline.frame_stack.")
        agents, seated = spec.game.agents, seated_trajectories(config)
        seats = dict(sorted((copy * len(agents) + agents.index(agent), seated[copy, agent]) for copy, agent in seated))
        if buffer.is_empty:
            with reading(Path(config.data.path)):
                self._load(seats)
        elif buffer.state()["written"].tolist() != [sum(map(len, seats.get(n, []))) for n in range(buffer.seat_count)]:
            raise MarlError(f"{config.data.path} has other episodes than the run began with. Go on with --init.")

    def start_step(self) -> None:
        """Do nothing."""

    def finish_step(self) -> dict[Policy, StepIndices]:
        """No new decisions."""
        return {}

    def _load(self, seats: dict[int, list[Trajectory]]) -> None:
        """Record a turn of every seat at a time."""
        buffer, views, shared = self._buffer, self._spec.views, SharedBuffers(self._spec)
        frames, status, rewards, masks = shared.frames[0], shared.status[0], shared.rewards[0], shared.masks[0]
        writers, owners = {view: view.writer(frames) for view in dict.fromkeys(views)}, np.full(len(status), "", object)
        floats = [own for place, view in enumerate(views) for own in view.floats(frames[place :: len(views)])]
        streams = {seat: self._turns(seat, own) for seat, own in seats.items()}
        while turns := {seat: owned for seat, stream in streams.items() if (owned := next(stream, None))}:
            for seat, (owners[seat], turn) in turns.items():
                view = views[seat % len(views)]
                status[seat], rewards[seat] = turn.status, turn.reward
                masks[seat, : view.action_count] = view.codec.legal(turn.mask).ravel()
                if turn.observation is not None:
                    writers[view].put(seat, turn.observation, turn.previous)
                if turn.status == ACTING:
                    shared.actions[seat, : len(view.codec.sizes)] = view.codec.encode(turn.action)
            for writer in writers.values():
                writer.flush()
            if not all(np.isfinite(own).all() for own in floats):
                raise ValueError("an observation holds NaN or infinity")
            rows = np.array([*turns])
            decisions = buffer.record(
                StepBatch(rows, status[rows], rewards[rows], shared.lost_life[0, rows], masks[rows], frames)
            )
            buffer.record_actions(buffer.now(rows), shared.actions[rows])
            for name, learner in self._learners.items():
                if len(own := decisions[owners[decisions.seats] == name]):
                    learner.observe(own)

    def _turns(self, seat: int, trajectories: list[Trajectory]) -> Iterator[tuple[str, RecordedTurn]]:
        """A seat's turns, each with the name of the policy or the fixed player that the mapping has there."""
        for trajectory in trajectories:
            owner = self._mapping.names(trajectory.episode)[seat % len(self._spec.views)]
            for turn in trajectory.turns():
                yield owner, turn
