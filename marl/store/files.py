"""Atomic writes, TOML and CSV."""

import csv
import io
import os
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from marl.errors import MachineError, MarlError


def write_atomically(path: Path, content: bytes, keep_as: Path | None = None) -> None:
    """Replace `path` in one step, so that a crash leaves the old file whole. That file moves to any `keep_as`."""
    with writing(path):
        draft = path.parent / f".{path.name}.draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if keep_as and path.exists():
                path.replace(keep_as)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError within the block into a MachineError that names `path`."""
    try:
        yield
    except OSError as error:
        raise MachineError(f"cannot write {path}: {error.strerror}.") from error


@contextmanager
def sole_writer(folder: Path, activity: str) -> Iterator[None]:
    """Hold a folder's exclusive lock for the block. On a local disk, the lock dies with its process."""
    with writing(folder):
        try:
            lock = filelock.FileLock(folder / ".lock", blocking=False).acquire()
        except filelock.Timeout:
            raise MarlError(
                f"{folder} is being {activity} by another process. If that has died, as a lock can outlive it on a "
                f"network disk such as Lustre or NFS, delete {folder / '.lock'} and try again."
            ) from None
    with lock:
        yield


def read_toml(path: Path) -> dict[str, Any]:
    """The contents of a TOML file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MarlError(f"cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise MarlError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise MarlError(f"{path} is not valid TOML: {error}.") from error


def check_format(path: Path, found: Any, newest: int) -> None:
    """Refuse a file that a later release wrote."""
    if not isinstance(found, int):
        raise MarlError(f"{path} should have a whole number as its format, and has {found!r}.")
    if found > newest:
        raise MarlError(f"{path} has format {found}, and this marl reads up to format {newest}. Upgrade marl.")


def write_csv(path: Path, rows: Iterable[Sequence[Any]], digits: int | None = 4) -> None:
    """Write a CSV file whose text cells a spreadsheet will not run as formulas. Floats are rounded to `digits`."""

    def cell(value: Any) -> Any:
        if isinstance(value, float) and digits is not None:
            return round(value, digits)
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    write_atomically(path, text.getvalue().encode())
