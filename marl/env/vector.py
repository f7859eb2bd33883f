"""The vector of seats: many copies of an env, stepped as one."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from marl.arrays import Array, derive_seed, keep_freed_memory
from marl.env.copies import OPENING, OUTCOME, Copies, Episode, Plan, Slate
from marl.env.workers import LocalWorker, ProcessWorker
from marl.errors import MarlError


@dataclass(frozen=True)
class Report:
    """The seats that have news, each at most once. `frames` is valid until the next step starts."""

    seats: Array
    status: Array
    """ACTING, TERMINATED or TRUNCATED."""
    rewards: Array
    """The unclipped reward since the seat's own last action."""
    lost_life: Array
    """With `pipeline.life_ends_return`: the return ends here, though the seat may play on."""
    masks: Array
    frames: Array
    """A row for each source in `Plan.sources`, not for each seat."""


@dataclass(frozen=True)
class Step:
    """The result of one env step in every copy."""

    outcome: Report
    """What the actions led to, with the true last observations of episodes that ended."""
    opening: Report
    """The first turn of each episode that has just begun."""
    episodes: list[Episode]
    raw: dict[int, tuple[Any, Any]]


class VectorEnv:
    """Steps in two halves, so that the caller can learn while `workers` processes play.

    A new vector has already started a step: the first `finish_step` opens the first episodes.
    """

    def __init__(self, plan: Plan, workers: int = 0) -> None:
        plan.game.check(plan.pipeline)
        keep_freed_memory()
        self.plan, self._slate = plan, Slate(plan)
        edges = np.linspace(0, plan.copies, min(max(workers, 1), plan.copies) + 1).astype(int).tolist()
        self._workers: list[LocalWorker | ProcessWorker] = []
        for first, last in pairwise(edges):
            make_copies = partial(Copies, plan, self._slate, range(first, last))
            seed = derive_seed(plan.seed, "worker", first)
            if workers:
                self._workers.append(ProcessWorker(make_copies, seed))
            else:
                self._workers.append(LocalWorker(make_copies, None if plan.game.is_fast else seed))
        self.start_step(self._slate.actions)

    def start_step(self, actions: Array) -> None:
        """Start playing `actions`, which has an index for every seat; only those of acting seats are read."""
        self._slate.actions[:] = actions
        for worker in self._workers:
            worker.start_step()

    def finish_step(self) -> Step:
        """Wait for the step that was started."""
        news = [worker.finish_step() for worker in self._workers]
        if not np.isfinite(self._slate.rewards).all():
            raise MarlError(f"the env {self.plan.game.env.id} gave a reward that is NaN or infinite.")
        episodes = [episode for part in news for episode in part.episodes]
        raw = {seat: seen for part in news for seat, seen in part.raw.items()}
        return Step(self._report(OUTCOME), self._report(OPENING), episodes, raw)

    def close(self) -> None:
        """Close the envs and end the workers."""
        while self._workers:
            self._workers.pop().close()

    def _report(self, phase: int) -> Report:
        slate = self._slate
        seats = slate.status[phase].nonzero()[0]
        return Report(
            seats,
            slate.status[phase, seats],
            slate.rewards[phase, seats],
            slate.lost_life[phase, seats],
            slate.masks[phase, seats],
            slate.frames[phase],
        )
