"""The user's own code, named as `file.py`, `file.py:name` or `module:name`.

A run may come from anyone, so code that it names is imported only if this user has named the same code
before, or trusts the run. That record is kept in the user's state folder, never in a run.
"""

import hashlib
import importlib
import importlib.util
import os
import re
import site
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, reduce
from importlib.machinery import PathFinder
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from marl.errors import MarlError, unknown, user_code

_REGISTERED = r"[\w./-]+-v\d+"
NAME = rf"[\w.<>]+|{_REGISTERED}"
"""What may follow the colon: a function or class, or the id of an env that the code registers."""
_NO_CODE = r"openspiel:|.*:\d+[kK]?$"  # A game, or a player with its simulations.
_REFERENCE = re.compile(rf"(?P<file>.+\.py)(:(?P<member>{NAME}))?|(?!{_NO_CODE})(?P<module>[\w.]+):(?P<name>{NAME})")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(?P<dots>\.+)|(?:from|import)[ \t]+(?P<package>\w+))", re.MULTILINE)
_MOST_LEVELS = 4
_MODULE_PREFIX = "marl_user_"
_CODE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")
OPAQUE = ("kwargs", "wrappers", "weights")
"""The keys of settings and policy files under which no text names code or a player."""
_live: dict[str, Callable[..., Any]] = {}
_approved_here: set[str] = set()
_serials = count(1)
search_folders: set[str] = set()
"""The folders that have been put on `sys.path`, so that users' files can import their neighbours."""
_root = ""
"""The folder that holds copies of the user's files, in a process on another machine."""
_trusting = ContextVar("trusting", default=False)
_approving = ContextVar("approving", default=True)
_pinned: ContextVar[dict[Path, ModuleType] | None] = ContextVar("pinned", default=None)


def is_reference(text: str) -> bool:
    """Whether `text` names code."""
    return _REFERENCE.fullmatch(text) is not None


def is_registered_name(name: str) -> bool:
    """Whether the name after a reference's colon is an id such as `Name-v0`."""
    return re.fullmatch(_REGISTERED, name) is not None


def as_file(reference: str, folder: Path | None = None) -> str:
    """A reference to a module in `folder` or the current one as `file.py:name`, which is found from anywhere."""
    source, name = _split(reference)
    if not source.endswith(".py") and name and "<" not in name:
        for root in filter(None, (folder, Path.cwd())):
            module = root.joinpath(*source.split("."))
            for file in (module / "__init__.py", module.with_name(f"{module.name}.py")):
                if file.is_file():
                    return f"{file}:{name}"
    return reference


def approve(code: Any, folder: Path | None = None) -> str:
    """Record that the user has named `code` or passed it as an object, and return the reference to keep.

    A file is found from `folder`.
    """
    if not isinstance(code, str | os.PathLike):
        reference = reference_to(code)
        _live[reference] = code
    else:
        source, name = _split(os.fspath(code))
        if source.endswith(".py"):
            source = str(((folder or Path.cwd()) / Path(source).expanduser()).resolve())
        reference = f"{source}:{name}" if name else source
        _live.pop(reference, None)
    for approved in {reference, _file_of(reference)} if _approving.get() else ():
        _write_record(approved)
    return reference


def approving(is_users_word: bool) -> AbstractContextManager[Any]:
    """Within the block, `approve` only spells references, unless they are the user's own word."""
    return _approving.set(is_users_word)


def digest(file: Path) -> str:
    """A checksum of a file of code."""
    return hashlib.sha256(file.read_bytes()).hexdigest()


def remember(file: Path) -> str | None:
    """The file's `digest`, if it can be read. If it is trusted, so from now on is a true copy of its folder."""
    with suppress(OSError):
        if _is_approved(str(file)):
            _write_record(f"{file} {_folder_digest(file)}")
        return digest(file)
    return None


def trust_copy(original: Path, copy: Path) -> None:
    """Trust `copy`, if it and all the code that it can import from beside it are as when `original` was remembered."""
    if not _is_approved(str(copy)) and _is_approved(str(original)):
        with suppress(OSError):
            if _is_approved(f"{original} {_folder_digest(copy)}"):
                _approved_here.add(_record(str(copy)).name)


def texts_in(value: Any) -> Iterator[str]:
    """The texts in nested settings that may name code or players."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from texts_in([item for key, item in value.items() if key not in OPAQUE])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from texts_in(item)


def reference_to(code: Callable[..., Any]) -> str:
    """`file.py:name` or `module:name`. A closure, lambda or instance is numbered, and lasts for this process only."""
    if known := next((reference for reference, live in _live.items() if live is code), None):
        return known
    named = code if hasattr(code, "__qualname__") else type(code)
    module = sys.modules.get(named.__module__)
    file = getattr(module, "__file__", None)
    is_script = str(file).endswith(".py") and (
        _MODULE_PREFIX in named.__module__ or not getattr(module, "__package__", None)
    )
    source = str(Path(str(file).removeprefix(_root)).resolve()) if is_script else named.__module__
    reference = f"{source}:{named.__qualname__}"
    return reference if named is code and "<" not in named.__qualname__ else f"{reference}<{next(_serials)}>"


def passed_from_python(references: Iterable[str]) -> dict[str, Callable[..., Any]]:
    """The `references` that stand for objects of the user's own program, and were not loaded from a file."""
    homes = {reference: getattr(_live[reference], "__module__", "") for reference in references if reference in _live}
    return {reference: _live[reference] for reference, home in homes.items() if _MODULE_PREFIX not in str(home)}


def adopt(approved: Iterable[str], live: dict[str, Callable[..., Any]], root: str) -> None:
    """Trust what another process does, and take its objects. Its files are found under `root`, if there is one."""
    global _root
    _root = root
    _live.update(live)
    _approved_here.update(_record(own).name for reference in approved for own in (reference, _file_of(reference)))


def under(root: str, path: str) -> Path:
    """Where the copy of an absolute path lies in the folder `root`; with no root, the path itself."""
    return Path(root, *Path(path).parts[1:]) if root else Path(path)


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    """Within the block, import any code that is named, if `trust` is true.

    The block is one command, so each file is read once in it, and an edit meanwhile changes nothing.
    """
    pinned = _pinned.get()
    with _trusting.set(trust or _trusting.get()), _pinned.set({} if pinned is None else pinned):
        yield


def load(reference: str) -> Any:
    """The object that `reference` names; the module, for a bare `file.py` or an id that the module registers."""
    if reference in _live:
        return _live[reference]
    source, name = _split(reference)
    if name and "<" in name:
        raise MarlError(
            f"'{reference}' was made inside another program. Only a top-level function or class can be found again."
        )
    _check_trusted(_file_of(reference), reference)
    with user_code(f"importing {source}"):
        module = _import(source)
    if name and is_registered_name(name):
        return module
    try:
        found = reduce(getattr, name.split("."), module) if name else module
    except AttributeError:
        defined = [f"{source}:{key}" for key, value in vars(module).items() if callable(value)]
        raise unknown("function or class", reference, defined) from None
    if name and ("__" in name or getattr(found, "__module__", None) != module.__name__):
        _check_trusted(reference, reference)  # Trust in a file does not extend to all that it imports.
    return found


def _folder_digest(file: Path) -> str:
    folder, files = _import_root(file), set[Path]()
    for level in (own for own in file.parents if own.is_relative_to(folder)):
        packages = [marker.parent for marker in level.glob("*/__init__.py")]
        files |= {
            *level.glob("*"),
            *level.glob("[!.]*/*"),
            *(own for package in packages for own in package.rglob("*")),
        }
    modules = [own for own in files if own.suffix in _CODE_SUFFIXES and own.parent.name != "__pycache__"]
    listing = sorted((own.relative_to(folder).as_posix(), digest(own)) for own in modules if own.is_file())
    return hashlib.sha256(repr(listing).encode()).hexdigest()


def _write_record(approved: str) -> None:
    record = _record(approved)
    _approved_here.add(record.name)
    with suppress(OSError):  # With a read-only home, later commands ask for --trust.
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(approved, encoding="utf-8")


def _is_approved(approved: str) -> bool:
    record = _record(approved)
    return record.name in _approved_here or record.exists()


def _check_trusted(approved: str, reference: str) -> None:
    if not (_trusting.get() or _is_approved(approved)):
        raise MarlError(
            f"this would run the code '{reference}', which you have not named in a command before. "
            "If you trust it, pass --trust (trust=True from Python)."
        )


def _split(reference: str) -> tuple[str, str | None]:
    found = _REFERENCE.fullmatch(reference)
    if not found:
        raise MarlError(f"'{reference}' should name code as file.py:name or module:name.")
    return found["file"] or found["module"], found["member"] or found["name"]


def _file_of(reference: str) -> str:
    """A file is approved as a whole. A module may be anybody's library, so there it is just the one name."""
    source = _split(reference)[0]
    return source if source.endswith(".py") else reference


def _record(approved: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "marl" / "trusted" / hashlib.sha256(approved.encode()).hexdigest()


def _import(source: str) -> ModuleType:
    path = under(_root, source)
    is_file, pinned = source.endswith(".py"), _pinned.get()
    if pinned and path in pinned:
        return pinned[path]
    if is_file and not path.is_file():
        raise MarlError(f"there is no file {source}.")
    folders = [root := _import_root(path), path.parent] if is_file else [root := Path.cwd()]
    package = path.parent.relative_to(root).parts if is_file else ()
    if package and (path.parent / f"{package[0]}.py").exists():
        # A neighbour must not hide the file's own package. The last folder is searched first.
        folders = [path.parent, root] if (root / package[0] / "__init__.py").exists() else [root]
    for folder in map(str, folders):
        if folder not in sys.path:
            sys.path.insert(0, folder)
            search_folders.add(folder)
    module = _import_file(path, path.stat().st_mtime_ns, package) if is_file else importlib.import_module(source)
    if pinned is not None:
        pinned[path] = module
    return module


def _import_root(file: Path) -> Path:
    """The folder that a file's imports start from: above its package, or else the file's own folder."""
    levels = 0
    for found in _IMPORT.finditer(file.read_text(encoding="utf-8", errors="replace")):
        if found["dots"]:
            levels = max(levels, len(found["dots"]))
        elif not _is_installed(name := found["package"]):
            modules = [folder / f"{name}.py" for folder in file.parents]
            holders = [own.with_suffix("").is_dir() or (own.is_file() and own != file) for own in modules]
            levels = max(levels, holders.index(True) if any(holders[: _MOST_LEVELS + 1]) else 0)
    root = file.parents[min(levels, len(file.parents) - 1)]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    return root


def _is_installed(name: str) -> bool:
    """Whether a top-level module belongs to Python, to marl or to an installed package."""
    return name in ("marl", *sys.stdlib_module_names) or bool(PathFinder.find_spec(name, site.getsitepackages()))


@cache
def _import_file(path: Path, modified: int, package: tuple[str, ...]) -> ModuleType:
    """The file as a module of `package`, under a name of its own, so that an edited file is read again."""
    name = ".".join([*package, f"{_MODULE_PREFIX}{hashlib.sha256(f'{path}{modified}'.encode()).hexdigest()[:12]}"])
    spec = importlib.util.spec_from_file_location(name, path, submodule_search_locations=None)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Cached bytecode would miss an edit that keeps the size and falls within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
