"""Where rollout workers run: in local processes, or as Ray actors."""

from contextlib import suppress
from functools import partial
from typing import Any

from marl.errors import MarlError
from marl.matches.bundle import PlayerBundle
from marl.processes.ray_jobs import lost
from marl.processes.signals import waiting_for
from marl.processes.worker import Mark, Worker
from marl.rollouts.fragment import Fragment
from marl.training.rollout_worker import Assignment, FragmentRequest, RolloutWorker, serve


class WorkerLostError(Exception):
    """A Ray actor or its node has died. The argument is the error to raise if it cannot be replaced."""


class LocalHost:
    """A rollout worker in a child process."""

    def __init__(self, bundle: PlayerBundle, settings: dict[str, Any], assignment: Assignment) -> None:
        self._worker, self._name = Worker.acquire(), f"the env {settings['env']['id']}"
        self._worker.start("a rollout worker", partial(serve, bundle, settings, assignment), bundle.code)

    def send(self, request: FragmentRequest, snapshots: dict[str, Any]) -> None:
        """Have a fragment played."""
        self._worker.send((request, snapshots))

    def receive(self) -> Fragment:
        """Wait for the fragment."""
        with waiting_for(self._name):
            while isinstance(answer := self._worker.receive(), Mark):
                pass
        return answer

    def close(self) -> None:
        """End the process."""
        self._worker.finish()


class RayHost:
    """A rollout worker as a Ray actor."""

    def __init__(
        self, bundle: PlayerBundle, settings: dict[str, Any], assignment: Assignment, cpus: int, place: Any = "SPREAD"
    ) -> None:
        import ray

        self._ray, self._run = ray, (bundle, settings)
        remote: Any = ray.remote(num_cpus=cpus, scheduling_strategy=place)(_Actor)
        self._actor = remote.remote(bundle, settings, assignment)
        self._node = self._actor.node.remote()

    def send(self, request: FragmentRequest, snapshots: dict[str, Any]) -> None:
        """Have a fragment played. `request` may be a reference to one in Ray's object store."""
        self._answer = self._actor.play.remote(request, snapshots)

    def receive(self) -> Fragment:
        """Wait for the fragment."""
        try:
            answer: Fragment | MarlError = self._ray.get(self._answer)
        except self._ray.exceptions.RayError as error:
            raise WorkerLostError(lost(error)) from None
        if isinstance(answer, MarlError):
            raise answer
        return answer

    def replacement(self, assignment: Assignment) -> RayHost:
        """A new actor, on the same node if that is still there. It asks for no CPU, since none may be left."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self.close()
        place: Any = "SPREAD"
        with suppress(self._ray.exceptions.RayError):
            place = NodeAffinitySchedulingStrategy(self._ray.get(self._node), soft=True)
        return RayHost(*self._run, assignment, 0, place)

    def close(self) -> None:
        """End the actor."""
        self._ray.kill(self._actor)


class _Actor:
    """Returns a MarlError, since Ray would wrap one that is raised, and take a failed start for a lost actor."""

    def __init__(self, *arguments: Any) -> None:
        self._start = partial(RolloutWorker, *arguments)
        self._worker: RolloutWorker | None = None

    def node(self) -> str:
        import ray

        return ray.get_runtime_context().get_node_id()

    def play(self, request: FragmentRequest, snapshots: dict[str, Any]) -> Fragment | MarlError:
        try:
            self._worker = worker = self._worker or self._start()
            return worker.play(request, snapshots)
        except MarlError as error:
            return error
