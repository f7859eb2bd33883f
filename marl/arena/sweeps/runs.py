"""Trains a sweep's runs, in local processes or on Ray."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from marl.compute.hardware import is_cuda
from marl.config.settings import Config
from marl.errors import MarlError
from marl.matches.bundle import PlayerBundle
from marl.processes.jobs import in_workers
from marl.processes.ray_jobs import on_ray
from marl.processes.resources import usable_cores, usable_memory
from marl.runs.run import resume
from marl.store.files import sole_writer, write_atomically
from marl.store.run_folder import RunFolder

_BYTES_OF_A_PROCESS = 5 * 10**8


@dataclass(frozen=True)
class Job:
    """One run of a sweep."""

    config: Config
    bundle: PlayerBundle
    replay_bytes: int


def train_all(
    jobs: Mapping[Path, Job], parallel: int | None, uses_ray: bool
) -> Iterator[tuple[Path, MarlError | None]]:
    """Train the runs, and yield each run's folder as it ends, with any error.

    A local run that is stopped is saved. On Ray, a run's folder is sent to a node and comes back only when finished.
    """
    paths = list(jobs)
    if not jobs:
        return
    for path in (path for path in paths if not path.exists()):
        RunFolder.create(path, "", jobs[path].config.to_toml())
    cores = max(job.config.threads + job.config.workers for job in jobs.values())
    gpus = int(any(is_cuda(job.config.device) for job in jobs.values()))
    if uses_ray:
        answers = on_ray([partial(_train_copy, jobs[path].bundle, _files_in(path)) for path in paths], cores, gpus)
    else:
        size = _BYTES_OF_A_PROCESS + max(job.replay_bytes for job in jobs.values())
        room = 1 if gpus else max(min(usable_cores() // cores, usable_memory() // size), 1)
        answers = in_workers(
            "its worker", [partial(_train, jobs[path].bundle, path.absolute()) for path in paths], parallel or room
        )
    with closing(answers):
        for number, answer in answers:
            if isinstance(answer, dict):
                _put_back(RunFolder(paths[number]), answer)
            yield paths[number], answer if isinstance(answer, MarlError) else None


def _train(bundle: PlayerBundle, path: Path) -> Iterator[None]:
    with bundle.opened():
        resume(path, quiet=True)
    shutil.rmtree(RunFolder(path).replay, ignore_errors=True)  # The replay of many runs would fill the disk.
    yield None


def _train_copy(bundle: PlayerBundle, files: dict[Path, bytes]) -> Iterator[dict[Path, bytes]]:
    with tempfile.TemporaryDirectory(prefix="marl-") as folder:
        for name, content in files.items():
            write_atomically(folder / name, content)
        yield from (_files_in(Path(folder)) for _ in _train(bundle, Path(folder)))


def _files_in(path: Path) -> dict[Path, bytes]:
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("[!.]*") if file.is_file()}


def _put_back(run: RunFolder, files: dict[Path, bytes]) -> None:
    with sole_writer(run.path, "trained"):
        shutil.rmtree(run.replay, ignore_errors=True)
        for name in sorted(files, key=lambda name: run.path / name == run.checkpoint):  # Last, as it marks the end.
            write_atomically(run.path / name, files[name])
