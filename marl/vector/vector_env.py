"""The vector of seats: many copies of an env, stepped as one."""

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from marl.arrays import Array, keep_freed_memory
from marl.errors import MarlError, UnsendableError
from marl.pipeline import pictures
from marl.processes.bundle import CodeBundle
from marl.processes.shared_memory import SharedBlock
from marl.processes.signals import Stuck, waiting_for
from marl.processes.worker import Worker
from marl.vector.spec import VectorSpec
from marl.vector.sub_env import Episode, SubEnv
from marl.vector.sub_envs import OPENING, OUTCOME, SharedBuffers
from marl.vector.workers import LocalWorker, ProcessWorker, Saved


@dataclass(frozen=True)
class StepBatch:
    """The agent steps of one phase as arrays, each seat at most once. `frames` is valid until the next step."""

    seats: Array
    status: Array
    """ACTING, TERMINATED or TRUNCATED."""
    rewards: Array
    """The unclipped reward since the seat's own last action."""
    lost_life: Array
    """With `pipeline.life_ends_return`: the return ends here, though the seat may play on."""
    masks: Array
    frames: Array
    """The observations, with a row for each source in `VectorSpec.sources`, not for each seat."""


@dataclass(frozen=True)
class Step:
    """The result of one env step in every copy."""

    outcome: StepBatch
    """What the actions led to, with the true last observations of episodes that ended."""
    opening: StepBatch
    """The first turn of each episode that has just begun."""
    episodes: list[Episode]
    raw: dict[int, tuple[Any, Any]]


def split_evenly(copies: range, workers: int) -> list[range]:
    """Each worker's copies. There is at least one share, and none is empty."""
    edges = np.linspace(copies.start, copies.stop, min(max(workers, 1), len(copies)) + 1).astype(int).tolist()
    return [range(*ends) for ends in pairwise(edges)]


class VectorEnv:
    """A vector env that steps in two halves, so that the caller can learn while `workers` processes play.

    A new vector has already started a step: the first `finish_step` opens the first episodes. Given a
    `saved` state, it opens episodes only in the copies that could not be brought back.
    """

    def __init__(self, spec: VectorSpec, workers: int = 0, saved: Saved = None) -> None:
        spec.game.check(spec.pipeline)
        keep_freed_memory()
        self.vector_spec, self._saved, self._name = spec, saved, f"the env {spec.game.env.id}"
        self._cleanup, self._unlink = ExitStack(), ExitStack()
        try:
            self._start(0 if spec.is_searched else workers)
        except BaseException:
            self.close()
            raise

    def start_step(self, actions: Array) -> None:
        """Start playing `actions`, which has a row for every seat; only acting seats' rows are read."""
        self._shared.actions[:] = actions
        for worker in self._workers:
            worker.start_step()

    def finish_step(self) -> Step:
        """Wait for the step that was started."""
        try:
            with waiting_for(self._name):
                step_info = [worker.finish_step() for worker in self._workers]
        except UnsendableError as error:
            self._do_without_workers(error)
            return self.finish_step()
        except Stuck:
            if isinstance(self._workers[0], LocalWorker):
                self._cleanup.pop_all()  # Its `close` might never return either.
            raise
        self._unlink.close()  # Every worker has the memory now, and with no name it cannot be left behind.
        self._check_numbers()
        episodes = [episode for part in step_info for episode in part.episodes]
        raw = {seat: seen for part in step_info for seat, seen in part.raw.items()}
        return Step(self._batch(OUTCOME), self._batch(OPENING), episodes, raw)

    def local_copy(self, index: int = 0) -> SubEnv:
        """An env copy of a vector that has no workers, so that it can be watched or searched."""
        worker = self._workers[0]
        assert isinstance(worker, LocalWorker)
        return worker.copies.copies[index]

    def state(self) -> list[dict[str, Any]]:
        """The saved state of each env copy, between steps."""
        with waiting_for(self._name):
            return [copy for worker in self._workers for copy in worker.state()]

    def close(self) -> None:
        """Close the envs and end the workers."""
        with self._unlink:
            self._cleanup.close()

    def _start(self, workers: int) -> None:
        spec = self.vector_spec
        self._cleanup.enter_context(pictures.one_thread())
        self._workers: Sequence[LocalWorker | ProcessWorker]
        if not workers:
            self._shared = SharedBuffers(spec)
            self._workers = [LocalWorker(spec, self._shared, spec.own_copies, self._saved)]
            self._cleanup.callback(self._workers[0].close)
        else:
            try:
                self._workers = self._start_workers(split_evenly(spec.own_copies, workers))
            except UnsendableError as error:
                self._do_without_workers(error)
                return
        by_place = self._shared.frames.reshape(2, spec.copies, -1, self._shared.frames.shape[2])
        self._numbers = [
            (place, numbers)
            for place, view in enumerate(spec.views[: by_place.shape[2]])
            for numbers in view.floats(by_place[:, :, place])
        ]
        self.start_step(self._shared.actions)

    def _start_workers(self, shares: list[range]) -> list[ProcessWorker]:
        spec, bundle, workers = self.vector_spec, CodeBundle.of(self.vector_spec.game.env.id), []
        for place in range(len(shares)):
            workers.append(worker := Worker.acquire())
            self._cleanup.callback(worker.finish)
            if spec.episodes is None:  # In training, everyone waits for the learner.
                worker.lower_priority(5)
                if len(shares) == os.process_cpu_count():  # Two would often be woken on the same core.
                    worker.pin(place)
        self._shared = SharedBuffers(spec, SharedBlock.of)
        self._unlink.callback(self._shared.block.unlink)
        return [
            ProcessWorker(worker, bundle, spec, self._shared, share, self._saved)
            for worker, share in zip(workers, shares, strict=True)
        ]

    def _do_without_workers(self, error: UnsendableError) -> None:
        warnings.warn(f"{error} The envs are stepped in this one, with the same results.", stacklevel=1)
        self.close()
        self._start(workers=0)

    def _check_numbers(self) -> None:
        game, seat_count = self.vector_spec.game, len(self.vector_spec.views)
        if not np.isfinite(self._shared.rewards).all():
            place = int(np.argwhere(~np.isfinite(self._shared.rewards))[0, 1]) % seat_count
            raise MarlError(f"the env {game.env.id} gave a reward that is NaN or infinite, to '{game.agents[place]}'.")
        for place, numbers in self._numbers:
            if not np.isfinite(numbers).all():
                raise MarlError(
                    f"the env {game.env.id} gave an observation that holds NaN or infinity, to '{game.agents[place]}'."
                )

    def _batch(self, phase: int) -> StepBatch:
        shared = self._shared
        seats = shared.status[phase].nonzero()[0]
        return StepBatch(
            seats,
            shared.status[phase, seats],
            shared.rewards[phase, seats],
            shared.lost_life[phase, seats],
            shared.masks[phase, seats],
            shared.frames[phase],
        )
