"""The errors that users see."""

import difflib
import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class MarlError(Exception):
    """A mistake that the user can mend. The message names the cause."""


class UnfitEnvError(MarlError):
    """An env that would not learn as it is set up, though nothing in it raises."""


class MachineError(MarlError):
    """A disk that takes no more, or a process that was killed."""


class DamagedFileError(MarlError):
    """A file that is missing, cut short or changed."""


class UnsendableError(MarlError):
    """Code that cannot be pickled for another process, or unpickled there."""


class UserCodeError(MarlError):
    """An exception inside the user's own code. The message holds that code's traceback."""


@contextmanager
def user_code(what: str) -> Iterator[None]:
    """Report an exception or a `sys.exit()` in the block as a failure of `what`, without marl's own frames."""
    try:
        yield
    except MarlError:
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        ours = (f"{Path(__file__).parent}{os.sep}", "<frozen importlib", contextmanager.__code__.co_filename)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
        raise UserCodeError(f"{what} failed:\n{''.join(report.format()).rstrip()}") from error


def fold(name: str) -> str:
    """The form in which names are compared: letter case, `-` and `_` do not matter."""
    return name.strip().lower().replace("-", "").replace("_", "")


def unknown(kind: str, name: str, known: Iterable[str]) -> MarlError:
    """The error for a name that is not known, with the nearest right spelling."""
    spellings = {fold(option): option for option in known}
    nearest = difflib.get_close_matches(fold(name), spellings, n=1)
    message = f"unknown {kind} '{name}'."
    if nearest:
        message += f" Did you mean '{spellings[nearest[0]]}'?"
    elif 0 < len(spellings) <= 30:
        message += f" Choose from: {', '.join(spellings.values())}."
    return MarlError(message)


def choose(kind: str, name: str, known: Iterable[str]) -> str:
    """The one of `known` that `name` spells."""
    options = list(known)
    if name in options:
        return name
    for option in options:
        if fold(option) == fold(name):
            return option
    raise unknown(kind, name, options)


def missing_extra(name: str, extra: str) -> MarlError:
    """The error for an env or a feature whose optional libraries are not installed."""
    return MarlError(f"'{name}' needs the extra '{extra}'. In marl's folder, run: pip install '.[{extra}]'")
