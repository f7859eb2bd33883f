"""Runs jobs that each yield results, on Ray or in new processes here."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, TypeAlias

import cloudpickle

from marl.errors import MachineError, MarlError

Job: TypeAlias = Callable[[], Iterator[Any]]
ATTEMPTS = 4
"""How often in a row a piece of work on Ray is begun, if its process or node is lost."""


def on_ray(jobs: Sequence[Job], cpus: float = 1, gpus: float = 0) -> Generator[tuple[int, Any], None, None]:
    """Each job's results as they come, with its number. A job that fails gives a MarlError as its last."""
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
    """The error for work that Ray could not bring to its end."""
    return MachineError(f"a Ray worker failed, and so did those in its place: {str(error).strip()}")


def in_processes(jobs: Sequence[Job], at_once: int) -> Generator[tuple[int, Any], None, None]:
    """As `on_ray`. The processes are not forks, which could use neither CUDA nor torch's threads.

    When this one stops or dies, each gets a SIGTERM.
    """
    waiting, running = list(enumerate(jobs)), dict[Any, int]()
    with ExitStack() as waits, ExitStack() as stops:
        free: list[Connection] = []
        while waiting or running:
            while waiting and len(running) < at_once:
                pipe = free.pop() if free else _start_process(stops, waits)
                running[pipe], job = waiting.pop(0)
                pipe.send_bytes(cloudpickle.dumps(job))
            ready: list[Any] = wait([*running])
            for pipe in ready:
                try:
                    result = pipe.recv()
                except (EOFError, ConnectionError):
                    yield running.pop(pipe), MachineError("its process died.")
                    continue
                if result is StopIteration:
                    del running[pipe]
                    free.append(pipe)
                else:
                    yield running[pipe], result


def _start_process(stops: ExitStack, waits: ExitStack) -> Connection:
    pipe, theirs = Pipe()
    command = [sys.executable, "-m", __name__, str(theirs.fileno())]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=2, pass_fds=[theirs.fileno()], start_new_session=True
    )
    assert process.stdin
    stops.enter_context(pipe)
    stops.enter_context(process.stdin)
    waits.callback(process.wait)
    theirs.close()
    return pipe


def _results(job: Job) -> Iterator[Any]:
    try:
        yield from job()
    except MarlError as error:
        yield error


def _serve(pipe: Connection) -> None:
    def stop_with_parent() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    try:
        while True:
            for result in _results(cloudpickle.loads(pipe.recv_bytes())):
                pipe.send(result)
            pipe.send(StopIteration)
    except (KeyboardInterrupt, EOFError, ConnectionError):
        pass


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
