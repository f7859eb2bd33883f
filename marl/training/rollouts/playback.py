"""The trainer's side: fragments, gone through one step at a time as if the envs and the acting were here."""

import time
from collections import defaultdict
from typing import Any

import numpy as np

from marl.env.copy import Episode
from marl.env.plan import Plan
from marl.env.vector import Report, Step
from marl.learners.base import Clock
from marl.policies.entrant import Entrant
from marl.policies.policy import Policy
from marl.policies.table import Table
from marl.replay.streams import Moments, Streams
from marl.training.config import Config
from marl.training.rollouts.crew import Crew
from marl.training.rollouts.fragment import Fragment
from marl.training.troupe import Troupe


class Playback:
    """Stands in for both the vector env and the dealer. The next fragment is played while this one is learned from.

    A learner that takes turns with the envs instead gets each rollout as one fragment, played with its newest weights.
    """

    def __init__(self, config: Config, plan: Plan, troupe: Troupe, clock: Clock) -> None:
        self.plan, self._troupe, self._clock = plan, troupe, clock
        self._usual_steps, self._learner = config.fragment_steps, next(iter(troupe.learners.values()))
        self._crew, self._next_step = Crew(config, troupe, len(plan.views), clock.step), clock.step
        self._steps = self._tick = 0
        self._frames = np.zeros((2, plan.sources[-1] + 1, max(view.frame_bytes for view in plan.views)), np.uint8)
        self._actions = max(view.action_count for view in plan.views)
        self._snapshots: dict[str, Entrant] = {}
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
        return self._snapshots.keys() | self._crew.snapshots.keys()

    def start_step(self, actions: object) -> None:
        """The workers have already acted."""

    def finish_step(self) -> Step:
        """The next tick."""
        if self.is_between_fragments:
            self._fetch()
        else:
            self._tick += 1
        return Step(self._report("outcome", 0), self._report("opening", 1), self._episodes[self._tick], {})

    def put_moves(self, streams: Streams) -> int:
        """Record what was done at the next tick, and return how many seats did it."""
        moves = self._fragment.rows("moves", self._tick + 1)
        acting = streams.now(moves["seats"].astype(np.int64))
        streams.record_actions(acting, moves["actions"])
        streams.record_strays(acting[moves["strays"]])
        for name, learner in self._troupe.learners.items():
            if learner.notes is not None:
                noted = self._fragment.rows(f"notes/{name}", self._tick + 1)
                learner.notes[streams.cells(streams.now(noted["seats"].astype(np.int64)))] = noted["notes"]
        self._oldest = max(self._oldest, self._clock.step - self._played_with)
        return len(acting)

    def deal(self, copy: int) -> list[Policy | None]:
        """Those whom the worker has seated."""
        dealer = self._troupe.dealer
        dealer.episodes += 1
        dealer.take_note(copy, self._fragment.deals[self._tick, copy], self._snapshots.get)
        return dealer.seated(copy)

    def settle(self, episode: Episode) -> None:
        """Enter an episode in the trainer's own books."""
        self._troupe.dealer.settle(episode)

    def state(self) -> list[Any]:
        """Envs on workers are ahead of the trainer, and are not saved."""
        return []

    def metrics(self) -> dict[str, float]:
        """Figures since the last call."""
        (then, waited), self._measured = self._measured, (time.perf_counter(), self._crew.seconds_waited)
        oldest, self._oldest = self._oldest, 0
        return {
            "ray/weights_age": oldest,
            "ray/bytes_per_step": self._bytes_per_step,
            "ray/waiting": (self._measured[1] - waited) / (self._measured[0] - then),
            "ray/workers_lost": self._crew.losses,
        }

    def close(self) -> None:
        """End the workers."""
        self._crew.close()

    def _fetch(self) -> None:
        self._steps, self._played_with = self._ordered or self._order()
        self._fragment: Fragment = self._crew.collect()
        self._tick, self._has_begun, self._snapshots = 0, True, self._crew.snapshots
        self._ordered = None if self._learner.learns_in_bursts else self._order()
        self._bytes_per_step = self._fragment.bytes / (max(self._steps, 1) * self.plan.copies)
        self._episodes: dict[int, list[Episode]] = defaultdict(list)
        for tick, episode in self._fragment.episodes:
            self._episodes[tick].append(episode)

    def _order(self) -> tuple[int, int]:
        """Returns the fragment's length, and the env step whose weights were sent."""
        burst = self._learner.steps_to_burst
        steps = burst - (not self._has_begun) if burst else self._usual_steps  # Later ones come after a step's `learn`.
        self._crew.order(steps, Clock(self._next_step, self._clock.progress))
        self._next_step += steps * self.plan.copies
        return steps, self._clock.step

    def _report(self, name: str, phase: int) -> Report:
        rows, frames = self._fragment.rows(name, self._tick), self._fragment.rows(f"{name}/frames", self._tick)
        self._frames[phase, frames["sources"]] = frames["frames"]
        masks = np.unpackbits(rows["masks"], axis=1, count=self._actions).view(bool)
        seats = rows["seats"].astype(np.int64)
        return Report(seats, rows["status"], rows["rewards"], rows["lost_life"], masks, self._frames[phase])


class PlaybackTable(Table):
    """A table whose seats have already acted."""

    _vector: Playback

    def start_step(self) -> None:
        """Nothing is left to start."""

    def finish_step(self) -> dict[Policy, Moments]:
        """Take the workers' actions, and then what they led to."""
        if self._vector.is_between_fragments:
            self._begin_anew(self._vector.finish_step())
        self.agent_steps += self._vector.put_moves(self._streams)
        return super().finish_step()
