"""Runs many jobs side by side, in workers."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from marl.errors import MarlError, UnsendableError
from marl.processes.bundle import CodeBundle
from marl.processes.worker import Job, Mark, Worker, ready


def in_workers(name: str, jobs: Sequence[Job], at_once: int) -> Generator[tuple[int, Any]]:
    """Each job's results as they come, with its number. A job that fails gives a MarlError as its last.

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
    """The results of jobs that all run at once: the first in this process, and each other in a worker.

    A job whose worker has not started it by the time that this process is free is run here, so small jobs never wait
    for a worker's imports. So is one that cannot be sent. `code` is as `CodeBundle.of` takes it.
    """
    unstarted: dict[Worker, Job] = {}
    running: list[Worker] = []
    own = deque(jobs)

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
            bundle = CodeBundle.of(code if len(own) > 1 else ())
            while len(own) > 1:
                cleanup.callback((worker := Worker.acquire()).close)
                worker.start(name, own[-1], bundle)
                unstarted[worker] = own.pop()
                running.append(worker)
        while own or running:
            for result in own.popleft()() if own else ():
                yield result
                yield from collect(seconds=0)
            yield from collect(seconds=0 if own or unstarted else 1)
            if unstarted and not own:
                worker, job = unstarted.popitem()
                worker.kill()
                running[:] = [other for other in running if other is not worker]
                own.append(job)
