"""Runs jobs that each yield results, on Ray."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

from marl.errors import MachineError, MarlError
from marl.processes.worker import Job

ATTEMPTS = 4
"""How many times in a row a task on Ray is attempted, if its process or node is lost."""


def on_ray(jobs: Sequence[Job], cpus: float = 1, gpus: float = 0) -> Generator[tuple[int, Any]]:
    """Run jobs on Ray, and yield each result with its job's index. A failed job's last result is a MarlError."""
    import ray

    sizes = [
        (node["Resources"].get("CPU", 0), node["Resources"].get("GPU", 0)) for node in ray.nodes() if node["Alive"]
    ]
    most_cpus = max((own_cpus for own_cpus, own_gpus in sizes if own_gpus >= gpus), default=0)
    if not most_cpus:
        raise MarlError("no node of the Ray cluster has a GPU. Use --device cpu.")
    remote = ray.remote(num_cpus=min(cpus, most_cpus), num_gpus=gpus, max_retries=ATTEMPTS - 1)(_results)
    running: dict[Any, int] = {remote.remote(job): number for number, job in enumerate(jobs)}
    try:
        while running:
            ready: list[Any] = ray.wait([*running], timeout=1)[0]
            for stream in ready:
                try:
                    yield running[stream], ray.get(next(stream))
                except StopIteration:
                    del running[stream]
                except ray.exceptions.RayError as error:
                    yield running.pop(stream), lost(error)
    finally:
        for stream in running:
            ray.cancel(stream)


def lost(error: Exception) -> MachineError:
    """The error for a task that Ray could not finish in `ATTEMPTS` attempts."""
    return MachineError(f"a Ray worker failed, and so did those in its place: {str(error).strip()}")


def _results(job: Job) -> Iterator[Any]:
    try:
        yield from job()
    except MarlError as error:
        yield error
