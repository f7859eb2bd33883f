"""Finds the player that a name stands for: a run, a snapshot, a policy file, a script, `random` or `console`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from marl.env.spec import GameSpec
from marl.errors import MarlError, fold, unknown
from marl.networks.network import Network
from marl.policies.lineup import Lineup
from marl.policies.policy import GreedyPolicy, Policy, RandomPolicy, ScriptedPolicy
from marl.settings import read_count
from marl.store import code
from marl.store.run_folder import RunFolder

RANDOM, CONSOLE = "random", "console"
PlayerName: TypeAlias = str | os.PathLike[str] | Callable[..., Any]


@dataclass(frozen=True)
class Entrant:
    """A player that can be seated in a game."""

    name: str
    lineup: Lineup | None = None
    _policies: dict[object, Policy] = field(default_factory=dict, compare=False)

    @classmethod
    def find(cls, name: str) -> "Entrant":
        """The player with a name that `name_player` has settled."""
        return cls(name, None if name in (RANDOM, CONSOLE) or code.is_reference(name) else load(name))

    @property
    def is_scripted(self) -> bool:
        """Whether it needs raw observations."""
        return self.lineup is None and code.is_reference(self.name)

    def check(self, game: GameSpec) -> None:
        """Refuse a player that cannot play `game`."""
        if self.name == CONSOLE:
            game.console_agents()
        for agent in game.agents:
            self.policy(game, agent, seed=0)
        self._policies.clear()

    def policy(self, game: GameSpec, agent: str, seed: int) -> Policy | None:
        """What plays `agent`. The console needs no policy."""
        if self.lineup:
            network = self.network(game, agent)
            return self._policies.setdefault(network, GreedyPolicy(network))
        if self.name == CONSOLE:
            return None
        # A batch has one shape, so agents with unlike spaces get a policy each.
        policy = ScriptedPolicy(self.name, game.agents) if self.is_scripted else RandomPolicy(seed)
        return self._policies.setdefault(game.seats[agent], policy)

    def network(self, game: GameSpec, agent: str) -> Network:
        """The trained network for `agent`, if it fits. Agents are matched by name, or else by their order."""
        if not self.lineup:
            raise MarlError(f"'{self.name}' is not a trained policy.")
        own, refusal = list(self.lineup.seating), f"{self.name} cannot play '{agent}' in {game.env.id}"
        if len(own) != len(game.agents) and self.lineup.pipeline.perspective == "indicator":
            raise MarlError(f"{refusal}: it was trained among {len(own)} agents, and here are {len(game.agents)}.")
        network = self.lineup.network_of(agent if agent in own else own[game.agents.index(agent) % len(own)])
        if network.view.spaces != game.seats[agent]:
            trained, here = network.view.spaces.describe(), game.seats[agent].describe()
            raise MarlError(f"{refusal}: it was trained on ({trained}), and this seat has ({here}).")
        return network


def name_player(player: PlayerName, folder: Path | None = None) -> str:
    """The name to keep for a player that the user gave, from `folder` if it holds the file that says so."""
    if callable(player):
        return code.approve(player)
    name = os.fspath(player)
    if code.is_reference(name):
        return code.approve(name, folder)
    if fold(name) in (RANDOM, CONSOLE):
        return fold(name)
    return str(folder / Path(name).expanduser()) if folder else name


def load(player: str | os.PathLike[str], *, trust: bool = False) -> Lineup:
    """Open a trained player: `RUN`, `RUN@latest`, `RUN@STEP` or a policy file, each with an optional `#policy`.

    Code that it names is imported only if you have named that code before, or with `trust=True`.
    """
    path, moment, policy = _split(os.fspath(player))
    if path.is_dir():
        path = _file_in(RunFolder.open(path), moment)
    elif moment:
        raise MarlError(f"'@{moment}' picks a snapshot of a run folder, and {path} is a file.")
    with code.trusting(trust):
        lineup = replace(Lineup.read(path), trust=trust)
    return lineup.only(policy) if policy else lineup


def _split(name: str) -> tuple[Path, str, str]:
    """The path is the longest start of `name` that exists, since folders can have @ and # in their names."""
    for end in reversed([index for index, letter in enumerate(name + "#") if letter in "@#" and index]):
        if (path := Path(name[:end]).expanduser()).exists():
            moment, _, policy = name[end:].partition("#")
            return path, moment.removeprefix("@"), policy
    neighbours = [str(folder) for folder in Path(name).parent.glob("*") if RunFolder(folder).about.is_file()]
    raise unknown("player", name, [RANDOM, CONSOLE, *neighbours])


def _file_in(run: RunFolder, moment: str) -> Path:
    if fold(moment) in ("", "latest"):
        if not run.policy.exists():
            raise MarlError(f"{run.path} has no checkpoint yet.")
        return run.policy
    steps = run.snapshot_steps()
    try:
        return run.snapshot(steps[steps.index(read_count(moment))])
    except ValueError:
        listed = ", ".join(map(str, ["latest", *steps]))
        raise MarlError(f"{run.path} has no snapshot '{moment}'. It has: {listed}.") from None
