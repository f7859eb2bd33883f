"""Finds the player that a name stands for: a run, a snapshot, a policy file, a script, or one of marl's own."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from marl.errors import MarlError, choose, fold, unknown
from marl.matches.best import best_policy
from marl.policies.lineup import Lineup
from marl.policies.player_spec import CONSOLE, MCTS, RANDOM, PlayerSpec
from marl.settings import read_count
from marl.store import code
from marl.store.run_folder import RunFolder

type PlayerName = str | os.PathLike[str] | Callable[..., Any]
PRETRAINED = Path(__file__).with_name("pretrained")
_SHIPPED = "pretrained:"
_registered: dict[str, Lineup] = {}


def find_player(name: str) -> PlayerSpec:
    """The player for a name that `name_player` returned."""
    is_untrained = name in (RANDOM, CONSOLE) or _split_simulations(name)[0] == MCTS or _is_script(name)
    return PlayerSpec(name, None if is_untrained else _registered.get(name) or load(name))


def register(lineups: dict[str, Lineup]) -> None:
    """Register trained players by name, where their files are on another machine."""
    _registered.update(lineups)


def one_by_one(given: Iterable[Any]) -> list[Any]:
    """Flatten arguments that are each a name, a path or a function, or a collection of them."""
    return [
        one for some in given for one in (some if isinstance(some, Iterable) and not isinstance(some, str) else [some])
    ]


def short_names[Name: (str, Path)](names: Iterable[Name]) -> dict[Name, str]:
    """A label for each run or player: the end of its path, with as many parents as it takes to tell all apart."""
    parts, depth = {name: Path(name).parts for name in names}, 1
    while len({path[-depth:] for path in parts.values()}) < len(set(parts.values())):
        depth += 1
    return {name: Path(*path[-depth:]).as_posix() for name, path in parts.items()}


def name_player(player: PlayerName, folder: Path | None = None) -> str:
    """The name to store for a player that the user gave. Relative paths start from `folder`, if one is given."""
    if callable(player):
        return code.approve(player)
    name = os.fspath(player)
    if _is_script(name):
        return code.approve(name, folder)
    if fold(name).startswith(_SHIPPED):
        return name
    if fold(name) in (RANDOM, CONSOLE):
        return fold(name)
    if fold((split := _split_simulations(name))[0]) == MCTS:
        if split[1] == 0:
            raise MarlError(f"`{MCTS}` needs at least one simulation, as in {MCTS}:100.")
        return f"{MCTS}:{split[1]}" if split[1] else MCTS
    return str(folder / Path(name).expanduser()) if folder else name


def load(player: str | os.PathLike[str], *, trust: bool = False) -> Lineup:
    """Open a trained player: `RUN`, `RUN@latest`, `RUN@best`, `RUN@STEP` or a policy file, with any `#policy`.

    A last `:N` gives the simulations that a policy of `alphazero` searches with; `:0` is its network alone.
    Code that it names is imported only if you have named that code before, or with `trust=True`.
    """
    name, simulations = _split_simulations(os.fspath(player))
    path, snapshot, policy = _split(name)
    if snapshot and not path.is_dir():
        raise MarlError(f"'@{snapshot}' picks a snapshot of a run folder, and {path} is a file.")
    with code.trusting(trust):
        lineup = replace(Lineup.read(_file_in(RunFolder.open(path), snapshot) if path.is_dir() else path), trust=trust)
    return (lineup.only(policy) if policy else lineup).searching(simulations)


def _split_simulations(name: str) -> tuple[str, int | None]:
    """Split PLAYER:SIMULATIONS, unless the whole name is a path that exists."""
    found = re.fullmatch(r"(.+):([0-9]+[kK]?)", name)
    return (found[1], int(read_count(found[2]))) if found and not Path(name).expanduser().exists() else (name, None)


def _is_script(name: str) -> bool:
    return code.is_reference(name) and not fold(name).startswith(_SHIPPED)


def _split(name: str) -> tuple[Path, str, str]:
    """Split PATH@STEP#POLICY. The path is the longest prefix that exists, since folder names may have @ and #."""
    if fold(name).startswith(_SHIPPED):
        shipped = {_SHIPPED + file.stem: file for file in PRETRAINED.glob("*.safetensors")}
        return shipped[choose("player", name, shipped)], "", ""
    for end in reversed([index for index, letter in enumerate(name + "#") if letter in "@#" and index]):
        if (path := Path(name[:end]).expanduser()).exists():
            snapshot, _, policy = name[end:].partition("#")
            return path, snapshot.removeprefix("@"), policy
    neighbours = [str(folder) for folder in Path(name).parent.glob("*") if RunFolder(folder).about.is_file()]
    raise unknown("player", name, [RANDOM, CONSOLE, MCTS, *neighbours])


def _file_in(run: RunFolder, snapshot: str) -> Path:
    if fold(snapshot) in ("", "latest", "best"):
        if not run.policy.exists():
            raise MarlError(f"{run.path} has no checkpoint yet.")
        return best_policy(run, find_player) if fold(snapshot) == "best" else run.policy
    steps = run.snapshot_steps()
    try:
        return run.snapshot(steps[steps.index(read_count(snapshot))])
    except ValueError:
        listed = ", ".join(map(str, ["latest", "best", *steps]))
        raise MarlError(f"{run.path} has no snapshot '{snapshot}'. It has: {listed}.") from None
