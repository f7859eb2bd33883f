"""The user's code, packed for another process: a worker here, or one on another machine."""

import annotationlib
import io
import os
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle
import gymnasium
import pettingzoo

from marl.errors import MarlError, UnsendableError
from marl.store import code

_REGISTRIES: list[dict[str, Any]] = [gymnasium.registry, pettingzoo.aec_registry, pettingzoo.parallel_registry]


@dataclass(frozen=True)
class CodeBundle:
    """The user's code in a form that can be sent. Only trusted code is packed, and the receiver trusts only that."""

    version: str
    references: list[str]
    objects: bytes
    """The functions and classes that were passed from Python, and the envs' entries in the registries, pickled."""
    sources: dict[str, bytes]
    """The source of each imported module that is not installed, by path. Empty if no code is named."""
    search_path: list[str]

    @classmethod
    def of(cls, *settings: Any) -> CodeBundle:
        """Pack the code and registered envs named by strings in `settings`, any nestings of dicts and lists."""
        texts, references = dict.fromkeys(code.texts_in(settings)), []
        for text in filter(code.is_reference, texts):
            with suppress(MarlError):  # If it is needed after all, loading it there fails with the same message.
                code.load(text)
                references.append(text)
        entries = [{name: registry[name] for name in texts if name in registry} for registry in _REGISTRIES]
        modules = [module for name, module in [*sys.modules.items()] if references and module and name != "__main__"]
        files = [str(getattr(module, "__dict__", {}).get("__file__")) for module in modules]
        own = [Path(file) for file in files if file.endswith(".py") and _is_users(file)]
        return cls(
            _version(),
            references,
            pack((code.passed_from_python(references), entries)),
            {str(file.absolute()): file.read_bytes() for file in own if file.is_file()},
            [str(Path(folder).absolute()) for folder in sys.path if _is_users(folder)],
        )

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Within the block, the same names stand for the same code as where the bundle was packed.

        Where the very same files are at the same paths they are used, so that data beside them is found too.
        """
        if _version() != self.version:
            raise MarlError(f"a node has marl {_version()}, and this machine {self.version}. Install the same on all.")
        are_here = all(Path(file).is_file() and Path(file).read_bytes() == own for file, own in self.sources.items())
        with nullcontext("") if are_here else tempfile.TemporaryDirectory(prefix="marl-") as root:
            for file, source in self.sources.items() if root else ():
                code.under(root, file).parent.mkdir(parents=True, exist_ok=True)
                code.under(root, file).write_bytes(source)
            folders = [str(code.under(root, folder)) for folder in self.search_path]
            sys.path[:] = dict.fromkeys([*(folder for folder in folders if folder not in sys.path), *sys.path])
            functions, entries = unpack(self.objects)
            code.adopt([*self.references, *self.sources], functions, root)
            for registry, own in zip(_REGISTRIES, entries, strict=True):
                registry.update(own)
            yield


def pack(value: Any) -> bytes:
    """Pickle a value for another process. Lambdas, and the classes of a script or a notebook, go by value."""
    file = io.BytesIO()
    try:
        _Pickler(file).dump(value)
    except Exception as error:
        raise UnsendableError(f"your code cannot be sent to another process: {error}.") from error
    return file.getvalue()


def unpack(content: bytes) -> Any:
    """The value that `pack` was given."""
    try:
        return cloudpickle.loads(content)
    except Exception as error:
        raise UnsendableError(f"your code cannot be loaded in another process: {error!r}.") from error


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            try:
                annotationlib.get_annotations(value)
            except NameError:  # cloudpickle evaluates them, and a name may be imported only under TYPE_CHECKING.
                value.__annotations__ = annotationlib.get_annotations(value, format=annotationlib.Format.STRING)
        return super().reducer_override(value)


@cache
def _version() -> str:
    return metadata.version("marl-suite")


def _is_users(path: str) -> bool:
    return not path.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    package = f"{Path(__file__).parents[1]}{os.sep}"
    return *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"), package
