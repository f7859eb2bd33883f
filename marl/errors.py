"""The errors that users see."""

import difflib
import os
import re
import sysconfig
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_MOST_NAMES = 8
_LONGEST_VALUE = 90
_OWN_FRAMES = (f"{Path(__file__).parent}{os.sep}", "<frozen importlib", contextmanager.__code__.co_filename)
_TOOLS = ("numpy", "cv2", "torch", "pydantic")
# A pattern in the end of a traceback, and the mend. Most are renamings that published envs have not caught up with.
_ADVICE = {
    r"No module named 'gym'": "Import gymnasium in place of gym, as in `from gymnasium import spaces`.",
    r"No module named 'pettingzoo.mpe|'mpe' from 'pettingzoo'": "MPE is now the package mpe2. Import it from there.",
    r"No module named '(\w+)'": r"Install the package that provides \1, or put \1 beside the file.",
    r"(?s)agent_selector\(.*'module' object is not callable|name 'agent_selector' from": (
        "PettingZoo's agent_selector is now AgentSelector: from pettingzoo.utils import AgentSelector"
    ),
    r"name '(from|to)_parallel'": "from_parallel is now parallel_to_aec, and to_parallel is aec_to_parallel.",
    r"attribute '_(was_done_step|dones_step_first)'": "PettingZoo now has _was_dead_step and _deads_step_first.",
    r"only valid action is None|expected agent .* got agent": "If agents take turns, name the AEC env: FILE.py:env.",
    r"reset\(\) got an unexpected keyword": "Write reset(self, seed=None, options=None).",
}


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
        raise _blame(what, error) from error


@contextmanager
def playing(env_id: str) -> Iterator[None]:
    """The `user_code` of a block in which both marl and an env run. The env is blamed only if its code was running."""
    try:
        yield
    except UnfitEnvError as error:
        raise UnfitEnvError(f"in the env {env_id}, {error}") from error
    except MarlError:
        raise
    except (Exception, SystemExit) as error:
        packages = Path(sysconfig.get_path("platlib"))
        ours = (*_OWN_FRAMES, "<frozen", *(f"{packages / tool}{os.sep}" for tool in _TOOLS))
        if not all(frame.filename.startswith(ours) for frame in traceback.extract_tb(error.__traceback__)):
            raise _blame(f"the env {env_id}", error) from error
        raise MarlError(
            f"marl's own code failed while it ran the env {env_id}. If `marl check` finds no fault, this is a bug "
            f"in marl:\n{''.join(traceback.format_exception(error)).rstrip()}"
        ) from error


def _blame(what: str, error: BaseException) -> UserCodeError:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN_FRAMES)]
    ending = f"{report.stack[-1].line if report.stack else ''}\n{error}"
    advice = (found.expand(mend) for pattern, mend in _ADVICE.items() if (found := re.search(pattern, ending)))
    return UserCodeError(f"{what} failed:\n{''.join(report.format())}{next(advice, '')}".rstrip())


def brief(value: object) -> str:
    """A value as it is shown in a message: on one line, and cut short."""
    shape = getattr(value, "shape", None)
    if shape and hasattr(value, "ravel") and getattr(value, "size", 0) > 8:
        return f"an array of shape {shape}"
    text = " ".join(repr(value).split())
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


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


def listed(names: Sequence[str]) -> str:
    """Names as they are shown in a message. Of many, only the first and the last are."""
    return ", ".join(names) if len(names) <= _MOST_NAMES else f"{names[0]} to {names[-1]} ({len(names)})"
