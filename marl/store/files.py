"""Atomic writes and TOML."""

import os
import tomllib
from pathlib import Path
from typing import Any

from marl.errors import MarlError


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the old file whole."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise MarlError(f"cannot write {path}: {error.strerror}.") from error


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


def check_format(path: Path, found: int, newest: int) -> None:
    """Refuse a file that a later release wrote."""
    if found > newest:
        raise MarlError(f"{path} has format {found}, and this marl reads up to format {newest}. Upgrade marl.")
