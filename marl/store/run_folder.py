"""The folder that holds one run."""

import json
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from itertools import count
from pathlib import Path

import filelock
import tomli_w

from marl.errors import MarlError
from marl.store.files import check_format, read_toml, write_atomically

FORMAT = 1
_RECORDED_PACKAGES = ("marl-suite", "torch", "numpy", "pettingzoo", "gymnasium", "multi-agent-ale-py", "ale-py")


class RunFolder:
    """Names the files of a run, and guards them against a second writer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.about = path / "marl-run.toml"
        self.config = path / "config.toml"
        self.metrics = path / "metrics.jsonl"
        self.policy = path / "policy.safetensors"
        self.checkpoint = path / "checkpoint.safetensors"

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        """An existing run."""
        folder = cls(path.expanduser())
        if not folder.about.is_file():
            raise MarlError(f"{path} is not a run folder." if path.exists() else f"there is no run folder {path}.")
        check_format(folder.about, read_toml(folder.about).get("format", 0), FORMAT)
        return folder

    @classmethod
    def owns(cls, file: Path) -> bool:
        """Whether `file` lies in a run folder."""
        return cls(file.parent).about.exists()

    @classmethod
    def create(cls, path: Path | None, name: str) -> "RunFolder":
        """A new run at `path`, or else at the first free one of runs/NAME, runs/NAME-2 and so on."""
        numbered = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
        for candidate in [path.expanduser()] if path else numbered:
            folder = cls(candidate)
            if is_free(candidate) and folder._claim():
                return folder
        raise taken(candidate)

    def _claim(self) -> bool:
        about = {
            "format": FORMAT,
            "command": sys.argv,
            "versions": {"python": platform.python_version(), **{n: metadata.version(n) for n in _RECORDED_PACKAGES}},
        }
        try:
            (self.path / "snapshots").mkdir(parents=True)  # Only one of two racing processes can make it.
        except FileExistsError:
            return False
        except OSError as error:
            raise MarlError(f"cannot create {self.path}: {error.strerror}.") from error
        write_atomically(self.about, tomli_w.dumps(about).encode())
        return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the run's only writer. The lock dies with its process."""
        try:
            lock = filelock.FileLock(self.path / ".lock", blocking=False).acquire()
        except filelock.Timeout:
            raise MarlError(f"{self.path} is being trained by another process.") from None
        with lock:
            yield

    def snapshot(self, step: int) -> Path:
        """Where the snapshot of an env step goes."""
        return self.path / "snapshots" / f"{step}.safetensors"

    def snapshot_steps(self) -> list[int]:
        """The env steps that have a snapshot, in order."""
        return sorted(int(file.stem) for file in self.path.glob("snapshots/*.safetensors") if file.stem.isdigit())

    def rewind(self, step: int) -> None:
        """Drop what a killed process wrote after its last checkpoint, which is about to be played again."""
        for later in self.snapshot_steps():
            if later > step:
                self.snapshot(later).unlink()
        if self.metrics.exists():
            whole_lines = self.metrics.read_bytes().split(b"\n")[:-1]
            kept = [line + b"\n" for line in whole_lines if json.loads(line)["step"] <= step]
            write_atomically(self.metrics, b"".join(kept))


def is_free(path: Path) -> bool:
    """Whether a new run can go to `path` without touching anything."""
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def taken(path: Path) -> MarlError:
    """The error for a place that is not free."""
    return MarlError(f"{path} already exists and is never overwritten. Choose another --out, or use `marl resume`.")
