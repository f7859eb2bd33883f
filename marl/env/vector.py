"""The vector of seats: many copies of an env, stepped as one."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from marl.arrays import Array, derive_seed, keep_freed_memory
from marl.env.copies import OPENING, OUTCOME, Copies, Slate
from marl.env.copy import Episode
from marl.env.forks import usable_cores
from marl.env.plan import Plan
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


def split_evenly(copies: range, workers: int) -> list[range]:
    """Each worker's copies. There is at least one share, and none is empty."""
    edges = np.linspace(copies.start, copies.stop, min(max(workers, 1), len(copies)) + 1).astype(int).tolist()
    return [range(*ends) for ends in pairwise(edges)]


class VectorEnv:
    """Steps in two halves, so that the caller can learn while `workers` processes play.

    A new vector has already started a step: the first `finish_step` opens the first episodes. Given a
    `saved` state, it opens episodes only in the copies that could not be brought back.
    """

    def __init__(self, plan: Plan, workers: int = 0, saved: list[dict[str, Any]] | None = None) -> None:
        plan.game.check(plan.pipeline)
        keep_freed_memory()
        self.plan, self._slate = plan, Slate(plan)
        by_place = self._slate.frames.reshape(2, plan.copies, -1, self._slate.frames.shape[2])
        self._numbers = [
            (place, numbers)
            for place, view in enumerate(plan.views[: by_place.shape[2]])
            for numbers in view.floats(by_place[:, :, place])
        ]
        self._workers: list[LocalWorker | ProcessWorker] = []
        shares = split_evenly(plan.own_copies, workers)
        # In training with a worker for each core, two would often be woken on the same one.
        pins = len(shares) == usable_cores() and plan.episodes is None
        for place, share in enumerate(shares):
            make_copies = partial(Copies, plan, self._slate, share, saved)
            seed = derive_seed(plan.seed, "worker", share.start)
            if workers:
                self._workers.append(ProcessWorker(make_copies, seed, place if pins else None))
            else:
                self._workers.append(LocalWorker(make_copies, None if plan.game.is_fast else seed))
        self.start_step(self._slate.actions)

    def start_step(self, actions: Array) -> None:
        """Start playing `actions`, which has a row for every seat; only those of acting seats are read."""
        self._slate.actions[:] = actions
        for worker in self._workers:
            worker.start_step()

    def finish_step(self) -> Step:
        """Wait for the step that was started."""
        news = [worker.finish_step() for worker in self._workers]
        self._check_numbers()
        episodes = [episode for part in news for episode in part.episodes]
        raw = {seat: seen for part in news for seat, seen in part.raw.items()}
        return Step(self._report(OUTCOME), self._report(OPENING), episodes, raw)

    def state(self) -> list[dict[str, Any]]:
        """That of each copy, between steps."""
        return [copy for worker in self._workers for copy in worker.state()]

    def close(self) -> None:
        """Close the envs and end the workers."""
        while self._workers:
            self._workers.pop().close()

    def _check_numbers(self) -> None:
        game, seat_count = self.plan.game, len(self.plan.views)
        if not np.isfinite(self._slate.rewards).all():
            place = np.argwhere(~np.isfinite(self._slate.rewards))[0, 1] % seat_count
            raise MarlError(f"the env {game.env.id} gave a reward that is NaN or infinite, to '{game.agents[place]}'.")
        for place, numbers in self._numbers:
            if not np.isfinite(numbers).all():
                raise MarlError(
                    f"the env {game.env.id} gave an observation that holds NaN or infinity, to '{game.agents[place]}'."
                )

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
