"""What a process on another machine needs of this one: the user's code, and the trained players."""

import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle

from marl.errors import MarlError, user_code
from marl.matches import players
from marl.policies.entrant import Entrant
from marl.policies.lineup import Lineup
from marl.store import code

_MARL = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class Parcel:
    """Only code that this user trusts is packed, and only that is trusted where the parcel is opened."""

    version: str
    references: list[str]
    functions: bytes
    """Those that were passed from Python, pickled."""
    sources: dict[str, bytes]
    """By path: the modules that have been imported and are not installed, if any code is named at all."""
    search_path: list[str]
    lineups: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, settings: Any, entrants: Iterable[Entrant]) -> "Parcel":
        """`settings` is any nesting of dicts and lists whose texts may name code."""
        states = {entrant.name: entrant.lineup.state() if entrant.lineup else None for entrant in entrants}
        designs = [_code_of_networks(state) for state in states.values() if state]
        references = []
        for text in filter(code.is_reference, dict.fromkeys(_texts([settings, [*states], designs]))):
            with suppress(MarlError):  # If it is needed after all, loading it there fails with the same message.
                code.load(text)
                references.append(text)
        with user_code("packing your functions for another process"):
            functions = cloudpickle.dumps(code.passed_from_python(references))
        modules = [module for name, module in [*sys.modules.items()] if references and module and name != "__main__"]
        files = [str(vars(module).get("__file__")) for module in modules]
        own = [Path(file) for file in files if file.endswith(".py") and _is_users(file)]
        return cls(
            metadata.version("marl-suite"),
            references,
            functions,
            {str(file.absolute()): file.read_bytes() for file in own if file.is_file()},
            [str(Path(folder).absolute()) for folder in sys.path if _is_users(folder)],
            {name: state for name, state in states.items() if state},
        )

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Within the block, the same names stand for the same code and players as where it was packed.

        Where the very same files are at the same paths they are used, so that data beside them is found too.
        """
        if (here := metadata.version("marl-suite")) != self.version:
            raise MarlError(f"a node has marl {here}, and this machine has {self.version}. Install the same on all.")
        with tempfile.TemporaryDirectory(prefix="marl-") as folder:
            are_here = all(
                Path(file).is_file() and Path(file).read_bytes() == own for file, own in self.sources.items()
            )
            root = "" if are_here else folder
            for file, source in self.sources.items() if root else ():
                Path(root + file).parent.mkdir(parents=True, exist_ok=True)
                Path(root + file).write_bytes(source)
            sys.path[:0] = [root + entry for entry in self.search_path if root + entry not in sys.path]
            with user_code("unpacking your functions in another process"):
                code.adopt([*self.references, *self.sources], cloudpickle.loads(self.functions), root)
            players.lend({name: Lineup.of(state) for name, state in self.lineups.items()})
            yield


def _code_of_networks(lineup: dict[str, Any]) -> list[str]:
    """The rest that a player names, such as the env that it was trained on, is not needed to play it."""
    return [lineup["network"]["encoder"], *(policy["class"] for policy in lineup["policies"].values())]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([item for key, item in value.items() if key not in ("kwargs", "wrappers")])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)


def _is_users(path: str) -> bool:
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"), _MARL]
    return not any(Path(path).is_relative_to(folder) for folder in libraries)
