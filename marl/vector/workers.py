"""Where env copies run: in this process, or in a worker while this process learns."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from marl.arrays import derive_seed, keep_freed_memory
from marl.env.generators import GlobalGenerators
from marl.pipeline import pictures
from marl.processes.bundle import CodeBundle
from marl.processes.shared_memory import SharedBlock
from marl.processes.worker import Mark, Worker, requests
from marl.vector.spec import VectorSpec
from marl.vector.sub_envs import SharedBuffers, StepInfo, SubEnvs

type Saved = list[dict[str, Any]] | None


class LocalWorker:
    """Steps a share of the copies in this process, when the step's result is asked for."""

    def __init__(self, spec: VectorSpec, shared: SharedBuffers, share: range, saved: Saved) -> None:
        keep_freed_memory()
        # For an env that draws from the global generators too seldom to have been caught at it.
        seed = derive_seed(spec.seed, "worker", share.start)
        self._generators = nullcontext() if spec.game.family.has_fast_path else GlobalGenerators(seed)
        with self._generators:
            self.copies = SubEnvs(spec, shared, share, saved)

    def start_step(self) -> None:
        """Do nothing, since a local step is played in `finish_step`."""

    def finish_step(self) -> StepInfo:
        """Play the step."""
        with self._generators:
            return self.copies.advance()

    def state(self) -> list[dict[str, Any]]:
        """The saved state of each env copy."""
        return self.copies.state()

    def close(self) -> None:
        """Close the envs."""
        self.copies.close()


class ProcessWorker:
    """Steps a share of the copies in a worker. Arrays pass through shared memory, and the rest through a pipe."""

    def __init__(
        self, worker: Worker, bundle: CodeBundle, spec: VectorSpec, shared: SharedBuffers, share: range, saved: Saved
    ) -> None:
        self._worker = worker
        worker.start("an env worker", partial(_serve, spec, shared.block, share, saved), bundle)

    def start_step(self) -> None:
        """Let the worker play a step."""
        self._worker.send("finish_step")

    def finish_step(self) -> StepInfo:
        """Wait for the step."""
        answer = self._worker.receive()
        return self._worker.receive() if answer is Mark.STARTED else answer

    def state(self) -> list[dict[str, Any]]:
        """The saved state of each env copy."""
        self._worker.send("state")
        return self._worker.receive()


def _serve(spec: VectorSpec, block: SharedBlock, share: range, saved: Saved) -> Iterator[Any]:
    with (
        pictures.one_thread(),
        closing(LocalWorker(spec, SharedBuffers(spec, lambda size: block), share, saved)) as copies,
    ):
        for method in requests():
            yield getattr(copies, method)()
