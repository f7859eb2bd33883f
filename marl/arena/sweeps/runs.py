"""Brings a sweep's run folders to their end, in processes here or on Ray."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from marl.cluster.jobs import in_processes, on_ray
from marl.cluster.parcel import Parcel
from marl.errors import MarlError
from marl.store.files import sole_writer, write_atomically
from marl.store.run_folder import RunFolder
from marl.training.run import resume


def train_here(runs: Mapping[Path, Parcel], at_once: int) -> Iterator[tuple[Path, MarlError | None]]:
    """Each run as it ends, with any error. One that is stopped is saved, and goes on from there next time."""
    paths = list(runs)
    for number, error in in_processes([partial(_train, runs[path], path.absolute()) for path in paths], at_once):
        yield paths[number], error


def train_on_ray(runs: Mapping[Path, Parcel], cpus: float, gpus: int) -> Iterator[tuple[Path, MarlError | None]]:
    """As `train_here`. Nodes need share no disk: a run's folder goes there, and comes back when it is finished."""
    paths = list(runs)
    for number, answer in on_ray([partial(_train_copy, runs[path], _files_in(path)) for path in paths], cpus, gpus):
        if not isinstance(answer, MarlError):
            _put_back(RunFolder(paths[number]), answer)
        yield paths[number], answer if isinstance(answer, MarlError) else None


def _train(parcel: Parcel, path: Path) -> Iterator[None]:
    with parcel.opened():
        resume(path, quiet=True)
    shutil.rmtree(RunFolder(path).replay, ignore_errors=True)  # Many runs' would fill the disk.
    yield None


def _train_copy(parcel: Parcel, files: dict[Path, bytes]) -> Iterator[dict[Path, bytes]]:
    with tempfile.TemporaryDirectory(prefix="marl-") as folder:
        for name, content in files.items():
            write_atomically(folder / name, content)
        yield from (_files_in(Path(folder)) for _ in _train(parcel, Path(folder)))


def _files_in(path: Path) -> dict[Path, bytes]:
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("[!.]*") if file.is_file()}


def _put_back(run: RunFolder, files: dict[Path, bytes]) -> None:
    with sole_writer(run.path, "trained"):
        shutil.rmtree(run.replay, ignore_errors=True)
        for name in sorted(files, key=lambda name: run.path / name == run.checkpoint):  # That marks it as finished.
            write_atomically(run.path / name, files[name])
