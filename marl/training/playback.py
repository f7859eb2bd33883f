"""The trainer's side: fragments, gone through one step at a time as if the envs and the acting were here."""

import time
from collections import defaultdict
from typing import Any

import numpy as np

from marl.config.settings import Config
from marl.learners.base import Clock
from marl.policies.player_spec import PlayerSpec
from marl.policies.policy import Policy
from marl.replay.buffer import StepIndices, TrajectoryBuffer
from marl.rollouts.fragment import Fragment
from marl.rollouts.runner import EnvRunner
from marl.training.policy_set import PolicySet
from marl.training.worker_group import WorkerGroup
from marl.vector.spec import VectorSpec
from marl.vector.sub_env import Episode
from marl.vector.vector_env import Step, StepBatch


class Playback:
    """Stands in for both the vector env and the dealer. The next fragment is played while this one is learned from.

    A learner that takes turns with the envs instead gets each rollout as one fragment, played with its newest weights.
    """

    def __init__(self, config: Config, vector_spec: VectorSpec, policy_set: PolicySet, clock: Clock) -> None:
        self.vector_spec, self._policy_set, self._clock = vector_spec, policy_set, clock
        self._usual_steps, self._learner = config.fragment_steps, next(iter(policy_set.learners.values()))
        self._group, self._next_step = WorkerGroup(config, policy_set, len(vector_spec.views), clock.step), clock.step
        self._steps = self._tick = 0
        self._frames = np.zeros(
            (2, vector_spec.sources[-1] + 1, max(view.frame_bytes for view in vector_spec.views)), np.uint8
        )
        self._actions = max(view.action_count for view in vector_spec.views)
        self._snapshots: dict[str, PlayerSpec] = {}
        self._ordered: tuple[int, int] | None = None
        self._has_begun = False
        self._oldest, self._bytes_per_step, self._measured = 0, 0.0, (time.perf_counter(), 0.0)

    @property
    def is_between_fragments(self) -> bool:
        """Whether the next `finish_step` is the tick of a new fragment at which new workers open their episodes."""
        return self._tick == self._steps

    @property
    def snapshots_lent(self) -> set[str]:
        """Those that episodes which are still to be gone through may have seated."""
        return self._snapshots.keys() | self._group.snapshots.keys()

    def start_step(self, actions: object) -> None:
        """The workers have already acted."""

    def finish_step(self) -> Step:
        """The next tick."""
        if self.is_between_fragments:
            self._fetch()
        else:
            self._tick += 1
        return Step(self._batch("outcome", 0), self._batch("opening", 1), self._episodes[self._tick], {})

    def put_moves(self, buffer: TrajectoryBuffer) -> int:
        """Record what was done at the next tick, and return how many seats did it."""
        moves = self._fragment.rows("moves", self._tick + 1)
        acting = buffer.now(moves["seats"].astype(np.int64))
        buffer.record_actions(acting, moves["actions"])
        buffer.record_exploratory(acting[moves["exploratory"]])
        for name, learner in self._policy_set.learners.items():
            if learner.notes is not None:
                noted = self._fragment.rows(f"notes/{name}", self._tick + 1)
                learner.notes[buffer.cells(buffer.now(noted["seats"].astype(np.int64)))] = noted["notes"]
        self._oldest = max(self._oldest, self._clock.step - self._played_with)
        return len(acting)

    def assign(self, copy: int) -> list[Policy | None]:
        """Those whom the worker has seated."""
        matchmaker = self._policy_set.matchmaker
        matchmaker.episodes += 1
        matchmaker.take_note(copy, self._fragment.matchups[self._tick, copy], self._snapshots.get)
        return matchmaker.seated(copy)

    def record_episode(self, episode: Episode) -> None:
        """Enter an episode in the trainer's own books."""
        self._policy_set.matchmaker.record_episode(episode)

    def state(self) -> list[Any]:
        """Envs on workers are ahead of the trainer, and are not saved."""
        return []

    def metrics(self) -> dict[str, float]:
        """Figures since the last call."""
        (then, waited), self._measured = self._measured, (time.perf_counter(), self._group.seconds_waited)
        oldest, self._oldest = self._oldest, 0
        return {
            "ray/weights_age": oldest,
            "ray/bytes_per_step": self._bytes_per_step,
            "ray/waiting": (self._measured[1] - waited) / (self._measured[0] - then),
            "ray/workers_lost": self._group.losses,
        }

    def close(self) -> None:
        """End the workers."""
        self._group.close()

    def _fetch(self) -> None:
        self._steps, self._played_with = self._ordered or self._order()
        self._fragment: Fragment = self._group.collect()
        self._tick, self._has_begun, self._snapshots = 0, True, self._group.snapshots
        self._ordered = None if self._learner.is_synchronous else self._order()
        self._bytes_per_step = self._fragment.bytes / (max(self._steps, 1) * self.vector_spec.copies)
        self._episodes: dict[int, list[Episode]] = defaultdict(list)
        for tick, episode in self._fragment.episodes:
            self._episodes[tick].append(episode)

    def _order(self) -> tuple[int, int]:
        """Returns the fragment's length, and the env step whose weights were sent."""
        burst = self._learner.steps_to_update
        steps = burst - (not self._has_begun) if burst else self._usual_steps  # Later ones come after a step's `learn`.
        self._group.order(steps, Clock(self._next_step, self._clock.progress))
        self._next_step += steps * self.vector_spec.copies
        return steps, self._clock.step

    def _batch(self, name: str, phase: int) -> StepBatch:
        rows, frames = self._fragment.rows(name, self._tick), self._fragment.rows(f"{name}/frames", self._tick)
        self._frames[phase, frames["sources"]] = frames["frames"]
        masks = np.unpackbits(rows["masks"], axis=1, count=self._actions).view(bool)
        seats = rows["seats"].astype(np.int64)
        return StepBatch(seats, rows["status"], rows["rewards"], rows["lost_life"], masks, self._frames[phase])


class PlaybackRunner(EnvRunner):
    """A table whose seats have already acted."""

    _vector: Playback

    def start_step(self) -> None:
        """Nothing is left to start."""

    def finish_step(self) -> dict[Policy, StepIndices]:
        """Take the workers' actions, and then what they led to."""
        if self._vector.is_between_fragments:
            self._begin_anew(self._vector.finish_step())
        self.agent_steps += self._vector.put_moves(self._buffer)
        return super().finish_step()
