"""The folder that holds one run."""

import errno
import json
import os
import platform
import shutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from itertools import count
from math import isfinite
from pathlib import Path
from typing import Any
from uuid import uuid4

import safetensors
import tomli_w

from marl.errors import MarlError
from marl.store.files import check_format, read_toml, write_atomically, writing
from marl.store.migrations import FORMATS, upgraded
from marl.store.origin import Origin

FORMAT = FORMATS["config"]
_WHOLE_CONFIG = {"init", "threads", "pipeline", "network", "learner", "selfplay", "evaluation", "checkpoint"}
_LAST_UNMARKED_CONFIG = 3
_RECORDED_PACKAGES = ("marl-suite", "torch", "numpy", "pettingzoo", "gymnasium", "multi-agent-ale-py", "ale-py")


class RunFolder:
    """The paths of a run's files, and the operations on the folder as a whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.about = path / "marl-run.toml"
        self.config = path / "config.toml"
        self.metrics = path / "metrics.jsonl"
        self.policy = path / "policy.safetensors"
        self.checkpoint = path / "checkpoint.safetensors"
        self.earlier_checkpoint = path / "checkpoint-before.safetensors"
        self.replay = path / "replay"
        self.best = path / "best.json"

    @classmethod
    def open(cls, path: Path) -> RunFolder:
        """Open an existing run, and refuse one from a later release."""
        folder = cls(path.expanduser())
        if not folder.about.is_file():
            raise MarlError(f"{path} is not a run folder." if path.exists() else f"there is no run folder {path}.")
        check_format(folder.about, read_toml(folder.about).get("format", 0), FORMAT)
        return folder

    @classmethod
    def create(cls, path: Path | None, name: str, config: bytes) -> RunFolder:
        """A new run at `path`, or else at the first free one of runs/NAME, runs/NAME-2 and so on."""
        for candidate in [path.expanduser()] if path else numbered(name):
            folder = cls(candidate)
            if is_free(candidate) and folder._claim(config):
                return folder
        raise taken(candidate)

    def _claim(self, config: bytes) -> bool:
        """Create the folder, or return False if another process has. It is filled first and then renamed."""
        about: dict[str, Any] = {
            "format": FORMAT,
            "command": sys.argv,
            "versions": {"python": platform.python_version()},
            "origin": self._origin_of(config),
        }
        for package in _RECORDED_PACKAGES:
            with suppress(metadata.PackageNotFoundError):  # The multi-agent emulator has no build for Windows.
                about["versions"][package] = metadata.version(package)
        draft = self if self.path.exists() else RunFolder(self.path.with_name(f".{self.path.name}.{uuid4().hex}"))
        try:
            (draft.path / "snapshots").mkdir(parents=True)  # Only one of two racing processes can make it.
            write_atomically(draft.config, config)
            write_atomically(draft.about, tomli_w.dumps(about).encode())
            if draft is not self:
                draft.path.rename(self.path)  # Nor can this succeed twice.
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY) and self.path.exists():
                return False
            raise MarlError(f"cannot create {self.path}: {error.strerror}.") from error
        finally:
            if draft is not self:
                shutil.rmtree(draft.path, ignore_errors=True)
        return True

    def settings(self) -> dict[str, Any]:
        """The run's settings, migrated to this release and to where the run lies now."""
        return read_settings(self.config)[0]

    def origin(self) -> Origin:
        """Where the run was last launched, and what its code was then."""
        return Origin(**read_toml(self.about).get("origin", {"folder": "", "digests": {}}))

    def rewrite(self, config: bytes) -> None:
        """Replace the run's config, and record this release and this place as its origin."""
        about = read_toml(self.about) | {"format": FORMAT}
        write_atomically(self.config, config)
        write_atomically(self.about, tomli_w.dumps(about | {"origin": self._origin_of(config)}).encode())

    def _origin_of(self, config: bytes) -> dict[str, Any]:
        return asdict(Origin.of(self.path, tomllib.loads(config.decode())))

    def piece(self, number: int) -> Path:
        """The path of one piece of the saved replay buffer."""
        return self.replay / f"{number}.safetensors"

    def piece_numbers(self) -> list[int]:
        """The numbers of the replay pieces on disk."""
        return [int(file.stem) for file in self.replay.glob("*.safetensors") if file.stem.isdigit()]

    def snapshot(self, name: int | str) -> Path:
        """The path of a snapshot, whose name starts with its env step."""
        return self.path / "snapshots" / f"{name}.safetensors"

    def saved(self, name: str) -> Path:
        """The path of a policy file that a callback has named."""
        return self.path / "saved" / f"{name}.safetensors"

    def policies(self) -> dict[int | None, Path]:
        """The policy files by env step, and last, under None, the run's own if it is not also a snapshot."""
        files: dict[int | None, Path] = {step: self.snapshot(step) for step in self.snapshot_steps()}
        if self.policy.exists() and not any(_have_same_state(self.policy, last) for last in [*files.values()][-1:]):
            files[None] = self.policy
        return files

    def snapshot_steps(self) -> list[int]:
        """The env steps that have a snapshot, in order."""
        return sorted(int(file.stem) for file in self.path.glob("snapshots/*.safetensors") if file.stem.isdigit())

    def rewind(self, step: int) -> None:
        """Drop what a killed process logged after `step`, which is about to be played again, and its drafts."""
        for draft in self.path.rglob(".*.draft"):
            draft.unlink()
        if self.metrics.exists():
            kept = (json.dumps(record) + "\n" for record in self.records() if record["step"] <= step)
            write_atomically(self.metrics, "".join(kept).encode())

    def records(self) -> Iterator[dict[str, Any]]:
        """The records of metrics.jsonl, without any line that is damaged."""
        for line in self.metrics.read_bytes().splitlines() if self.metrics.exists() else ():
            with suppress(ValueError, TypeError, AttributeError):
                record = json.loads(line)
                numbers = {key: value for key, value in record.items() if key != "updates"}
                needed = {"step", "seconds", *("eval/step" for key in record if key.startswith("eval/"))}
                if needed <= numbers.keys() and all(map(isfinite, numbers.values())):
                    yield record


def read_settings(file: Path) -> tuple[dict[str, Any], bool]:
    """The settings in a TOML file, and whether a run wrote it. A run's file may be a stranger's, so is untrusted."""
    table = read_toml(file)
    run = next((own for own in map(RunFolder, (file.parent, file.resolve().parent)) if own.about.exists()), None)
    if not (run or "format" in table or table.keys() >= _WHOLE_CONFIG):
        return table, False
    found = table.pop("format", read_toml(run.about).get("format", 0) if run else _LAST_UNMARKED_CONFIG)
    check_format(file, found, FORMAT)
    table = upgraded("config", table, found)
    return run.origin().found_from(run.path, table) if run else table, True


def _have_same_state(a: Path, b: Path) -> bool:
    """Whether two safetensors files have equal metadata, which includes their checksums."""
    try:
        with safetensors.safe_open(a, framework="np") as first, safetensors.safe_open(b, framework="np") as second:
            return bool(first.metadata() == second.metadata())
    except OSError, safetensors.SafetensorError:
        return False


def numbered(name: str) -> Iterator[Path]:
    """The candidates for a new folder: runs/NAME, runs/NAME-2 and so on."""
    return (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))


def claim(out: str | os.PathLike[str] | None, name: str, kind: str, about: dict[str, Any]) -> tuple[Path, Any]:
    """Open or create the folder of a tournament or sweep. Returns it and its KIND.json, which starts as `about`."""
    folder = Path(out).expanduser() if out else next(filter(_try_mkdir, numbered(name)))
    marker = folder / f"{kind}.json"
    if is_free(folder):
        write_atomically(marker, json.dumps(about).encode())
    try:
        found = json.loads(marker.read_bytes())
        check_format(marker, found["format"], about["format"])
    except OSError, ValueError, LookupError, TypeError:
        raise MarlError(f"{folder} already exists, and is not a {kind}. Choose another --out.") from None
    return folder, found


def _try_mkdir(path: Path) -> bool:
    """Create a folder, and return False if it exists. Only one of two racing processes succeeds."""
    with writing(path):
        path.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            path.mkdir()
            return True
    return False


def is_free(path: Path) -> bool:
    """Whether a new run can go to `path` without touching anything."""
    return not path.exists() or (path.is_dir() and all(file.match(".*.draft") for file in path.iterdir()))


def taken(path: Path) -> MarlError:
    """The error for an output folder that is already in use."""
    return MarlError(f"{path} already exists and is never overwritten. Choose another --out, or use `marl resume`.")
