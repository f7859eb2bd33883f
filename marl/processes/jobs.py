"""Runs many jobs side by side, in workers."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from marl.errors import MarlError, UnsendableError
from marl.processes.bundle import CodeBundle
from marl.processes.worker import Job, Mark, Worker, ready


def in_workers(name: str, jobs: Sequence[Job], at_once: int) -> Generator[tuple[int, Any]]:
    """Run jobs in workers, and yield each result with its job's index. A failed job's last result is a MarlError.

    Each job opens the code that it needs. If this process stops or dies, a job that trains saves its run.
    """
    waiting, running, free = deque(enumerate(jobs)), dict[Worker, int](), list[Worker]()
    with ExitStack() as cleanup:
        while waiting or running:
            while waiting and len(running) < at_once:
                if not free:
                    free.append(Worker())
                    cleanup.callback(free[-1].close, lets_save=True)
                running[worker := free.pop()], job = waiting.popleft()
                worker.start(name, job, CodeBundle.of())
            for worker in ready([*running], seconds=1):
                try:
                    answer = worker.receive()
                except MarlError as error:
                    yield running.pop(worker), error
                    continue
                if answer is Mark.FINISHED:
                    del running[worker]
                    free.append(worker)
                elif answer is not Mark.STARTED:
                    yield running[worker], answer


def here_and_in_workers(name: str, jobs: Sequence[Job], code: Any) -> Iterator[Any]:
    """Run all jobs at once, the first in this process and the others in workers, and yield their results.

    A job whose worker has not started it by the time that this process is free is run here, so small jobs never wait
    for a worker's imports. So is one that cannot be sent. `code` names the user's code that they need.
    """
    unstarted: dict[Worker, Job] = {}
    running: list[Worker] = []
    local = deque(jobs)

    def collect(seconds: float) -> Iterator[Any]:
        while running and (answering := ready(running, seconds)):
            for worker in answering:
                try:
                    answer = worker.receive()
                except UnsendableError:
                    running.remove(worker)
                    continue
                unstarted.pop(worker, None)
                if answer is Mark.FINISHED:
                    running.remove(worker)
                elif answer is not Mark.STARTED:
                    yield answer

    with ExitStack() as cleanup:
        with suppress(UnsendableError):
            bundle = CodeBundle.of(code if len(local) > 1 else ())
            while len(local) > 1:
                cleanup.callback((worker := Worker.acquire()).close)
                worker.start(name, local[-1], bundle)
                unstarted[worker] = local.pop()
                running.append(worker)
        while local or running:
            for result in local.popleft()() if local else ():
                yield result
                yield from collect(seconds=0)
            yield from collect(seconds=0 if local or unstarted else 1)
            if unstarted and not local:
                worker, job = unstarted.popitem()
                worker.kill()
                running[:] = [other for other in running if other is not worker]
                local.append(job)
