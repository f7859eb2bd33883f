"""Finds a run's code and players again after its project has been moved or copied."""

import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from marl.store import code

_SUFFIX = re.compile(rf"(?<=\.py):(?:{code.NAME})$|[@#][^/\\]*$|$")
"""What follows the path in the name of some code or of a player."""


@dataclass(frozen=True)
class Origin:
    """Where a run was trained, and what its code was then. Its settings name files by absolute paths of that time."""

    folder: str
    digests: dict[str, str]
    """The digest of each file of code, by path."""

    @classmethod
    def of(cls, folder: Path, settings: Any) -> Origin:
        """The origin of a run in `folder` with these settings, which are any nesting of dicts and lists."""
        files = {_path_in(text) for text in code.texts_in(settings) if Path(text).is_absolute()}
        digests = {file: code.remember(Path(file)) for file in sorted(files) if file.endswith(".py")}
        return cls(str(folder.resolve()) if files else "", {file: own for file, own in digests.items() if own})

    def found_from(self, folder: Path, settings: Any) -> Any:
        """Update the paths in `settings` for a run that now lies in `folder`. Files that moved with it come first."""

        def found(text: str) -> str:
            then = _path_in(text)
            if not (self.folder and Path(then).is_absolute() and Path(then).drive == Path(self.folder).drive):
                return text
            beside = Path(os.path.normpath(folder.resolve() / os.path.relpath(then, self.folder)))
            now = beside if beside.exists() else Path(then)
            if then in self.digests and now.is_file():
                code.trust_copy(Path(then), now)
                if code.digest(now) != self.digests[then]:
                    _warn_of_change(now)
            return str(now) + text.removeprefix(then)

        return with_texts(found, settings)


def _path_in(text: str) -> str:
    return text if os.path.exists(text) else _SUFFIX.split(text)[0]  # noqa: PTH110 - any text may come here


@cache
def _warn_of_change(file: Path) -> None:
    logging.getLogger("marl").warning("marl: %s has changed since the run was trained. It is used as it is now.", file)


def with_texts(change: Callable[[str], str], value: Any) -> Any:
    """A copy of nested settings, with `change` applied to each string that may name code or a player."""
    if isinstance(value, dict):
        return {key: item if key in code.OPAQUE else with_texts(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value
