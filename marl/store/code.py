"""The user's own code, named as `file.py`, `file.py:name` or `module:name`.

A run may come from anyone, so code that it names is imported only if this user has named the same code
before, or trusts the run. That record is kept in the user's state folder, never in a run.
"""

import hashlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from marl.errors import MarlError, unknown, user_code

_REFERENCE = re.compile(r"(?P<file>.+\.py)(:(?P<member>[\w.<>]+))?|(?P<module>[\w.]+):(?P<name>[\w.<>]+)")
_named_here: dict[str, Callable[..., Any] | None] = {}
_trusting = ContextVar("trusting", default=False)


def is_reference(text: str) -> bool:
    """Whether `text` names code."""
    return _REFERENCE.fullmatch(text) is not None


def absolute(reference: str, folder: Path) -> str:
    """`reference` with its file, if it has one, found from `folder`."""
    source, name = _split(reference)
    if source.endswith(".py"):
        source = str((folder / Path(source).expanduser()).resolve())
    return f"{source}:{name}" if name else source


def approve(code: str | Callable[..., Any]) -> str:
    """Record that the user has named `code`, and return the reference to store in settings."""
    if isinstance(code, str):
        reference = absolute(code, Path.cwd())
        _named_here[reference] = None
    else:
        reference = _reference_to(code)
        _named_here[reference] = code
    with suppress(OSError):  # With a read-only home, later commands ask for --trust.
        _record(reference).parent.mkdir(parents=True, exist_ok=True)
        _record(reference).write_text(reference, encoding="utf-8")
    return reference


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    """Within the block, import any code that is named, if `trust` is true."""
    token = _trusting.set(trust or _trusting.get())
    try:
        yield
    finally:
        _trusting.reset(token)


def load(reference: str) -> Any:
    """The object that `reference` names; the module, for a bare `file.py`."""
    if live := _named_here.get(reference):
        return live
    if not (_trusting.get() or reference in _named_here or _record(reference).exists()):
        raise MarlError(
            f"this would run the code '{reference}', which you have not named in a command before. "
            "If you trust it, pass --trust (trust=True from Python)."
        )
    source, name = _split(reference)
    with user_code(f"importing {source}"):
        module = _import(source)
    try:
        return reduce(getattr, name.split("."), module) if name else module
    except AttributeError:
        defined = [f"{source}:{key}" for key, value in vars(module).items() if callable(value)]
        raise unknown("function or class", reference, defined) from None


def _split(reference: str) -> tuple[str, str | None]:
    found = _REFERENCE.fullmatch(reference)
    if not found:
        raise MarlError(f"'{reference}' should name code as file.py:name or module:name.")
    return found["file"] or found["module"], found["member"] or found["name"]


def _reference_to(code: Callable[..., Any]) -> str:
    named = code if hasattr(code, "__qualname__") else type(code)
    module = inspect.getmodule(named)
    file = getattr(module, "__file__", None)
    is_script = file is not None and not getattr(module, "__package__", None)
    return f"{Path(str(file)).resolve() if is_script else named.__module__}:{named.__qualname__}"


def _record(reference: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "marl" / "trusted" / hashlib.sha256(reference.encode()).hexdigest()


def _import(source: str) -> ModuleType:
    path = Path(source)
    is_file = source.endswith(".py")
    if is_file and not path.is_file():
        raise MarlError(f"there is no file {source}.")
    neighbours = str(path.parent if is_file else Path.cwd())
    if neighbours not in sys.path:
        sys.path.insert(0, neighbours)
    return _import_file(path, path.stat().st_mtime_ns) if is_file else importlib.import_module(source)


@cache
def _import_file(path: Path, modified: int) -> ModuleType:
    name = f"marl_user_{hashlib.sha256(f'{path}{modified}'.encode()).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
