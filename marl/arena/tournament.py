"""`marl tournament`: a round robin that logs each game as it ends, and so can be resumed."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from marl.arena.results import Results
from marl.assignments import Assignments
from marl.env.catalog import EnvName
from marl.errors import MarlError
from marl.matches.best import whole_policies
from marl.matches.conditions import Conditions, Games, PlayOptions, conditions_for
from marl.matches.players import PlayerName, find_player, name_player, one_by_one
from marl.matches.ray_round_robin import round_robin_on_ray
from marl.matches.round_robin import Key, Outcome, check_pairs, pairs_of, round_robin
from marl.policies.player_spec import PlayerSpec
from marl.processes.ray_cluster import connected
from marl.store import code
from marl.store.files import sole_writer, writing
from marl.store.run_folder import RunFolder, claim

FORMAT = 2


class _Options(PlayOptions):
    games: Games


def tournament(
    *players: PlayerName | Iterable[PlayerName],
    env: EnvName | None = None,
    games: int | str = 10,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    sticky_actions: float | None = None,
    openings: int = 0,
    max_steps: int | str | None = None,
    sample: bool | None = None,
    set: Assignments = (),  # noqa: A002 - the name of the flag
    workers: int | None = None,
    ray: str | None = None,
    trust: bool = False,
    quiet: bool = False,
) -> Results:
    """Let every pair of players meet, swapping sides. Outside a contest, each also plays with itself.

    Args:
        *players: Any that `marl.match` takes, one by one or in a list. A run folder stands for all its snapshots.
        env: The env to play. By default, that of the trained players.
        games: Games for each pair.
        out: The folder for the games and the results; by default a new one in `runs/`. If it holds this same
            tournament, only the games that are missing are played.
        seed: See `marl.match`, as for `sticky_actions`,
            `openings`, `max_steps`, `sample`, `set` and `trust`.
        workers: Processes that play games. By default, one for each core, or for each of Ray's CPUs.
        ray: Play on Ray: `local`, `auto` or the `HOST:PORT` of a cluster.
        quiet: Print nothing.
    """
    options = _Options.of(
        games=games,
        seed=seed,
        sticky_actions=sticky_actions,
        openings=openings,
        max_steps=max_steps,
        sample=sample,
        set=set,
        workers=workers,
    )
    with code.trusting(trust), connected(ray) as cluster_cpus:
        names = list(dict.fromkeys(name for player in one_by_one(players) for name in _expanded(name_player(player))))
        if len(names) < 2:
            raise MarlError(f"a tournament needs two or more different players, and got: {', '.join(names) or 'none'}.")
        player_specs = [find_player(name) for name in names]
        conditions = conditions_for(player_specs, env, options)
        check_pairs(conditions, player_specs)
        if cluster_cpus:
            conditions = replace(conditions, workers=workers or cluster_cpus)
        folder = _open(out, _identity(conditions, player_specs))
        with sole_writer(folder, "played"):
            outcomes = _play(folder / "games.jsonl", conditions, player_specs, options.games, bool(ray), quiet)
            results = Results.of(conditions.game, names, outcomes, folder)
            results.save(folder)
    return results


def _expanded(name: str) -> Iterator[str]:
    run = RunFolder(Path(name).expanduser())
    whole = whole_policies(run) if run.about.is_file() else {}
    steps = [step for step, file in run.policies().items() if file in whole] if whole else []
    yield from [f"{name.rstrip('/')}@{step}" if step is not None else name for step in steps] or [name]


def _identity(conditions: Conditions, player_specs: list[PlayerSpec]) -> dict[str, Any]:
    """The players, env and options that must be unchanged for a tournament to be resumed."""
    rules = conditions.seed, conditions.max_steps, conditions.random_steps, conditions.pipeline.sticky_actions
    env = conditions.game.env.model_dump(mode="json", include={"id", "kwargs"})
    players = [[player.name, _digest(player)] for player in player_specs]
    sampling = [own.name for own in player_specs if own.lineup and own.lineup.sampling(conditions.sample).samples]
    game = [conditions.game.is_contest, conditions.game.sides]
    return {"players": players, "env": env, "options": list(rules), "sampling": sampling, "game": game}


def _digest(player: PlayerSpec) -> int:
    if not player.lineup:
        script = Path(player.name.rpartition(":")[0])
        return zlib.crc32(script.read_bytes()) if script.is_file() else 0
    weights = (weight for network in player.lineup.networks.values() for weight in network.parameters())
    return zlib.crc32(b"".join(weight.numpy().tobytes() for weight in weights))


def _open(out: str | os.PathLike[str] | None, identity: dict[str, Any]) -> Path:
    folder, found = claim(out, "tournament", "tournament", {"format": FORMAT} | identity)
    if found["format"] == 1:  # It had no sampling and no kind of game. `_play` keeps the games that are still valid.
        found |= {"sampling": [], "game": identity["game"]}
    if differences := [key for key in identity if found.get(key) != identity[key]]:
        raise MarlError(f"{folder} holds a tournament with other {' and '.join(differences)}. Choose another --out.")
    return folder


def _play(
    log: Path, conditions: Conditions, players: list[PlayerSpec], games: int, on_ray: bool, quiet: bool
) -> list[Outcome]:
    played: dict[Key, Outcome] = {}
    is_duel = conditions.game.is_contest and len(set(conditions.game.sides)) == 2
    for line in log.read_bytes().splitlines() if log.exists() else ():
        with suppress(ValueError, TypeError):  # A crash may have torn it.
            outcome = Outcome(*json.loads(line))
            if outcome.return_a is not None or is_duel:  # Format 1 had no returns, and was fair only in a duel.
                played[outcome.a, outcome.b, outcome.game] = outcome
    outcomes = [outcome for outcome in played.values() if outcome.game < games]
    console, total = Console(stderr=True, quiet=quiet, markup=False), len(pairs_of(conditions, len(players))) * games
    console.print(f"{total - len(outcomes):,} games to play. To resume, add: --out {log.parent}", soft_wrap=True)
    with writing(log):
        file = log.open("ab", buffering=0)
    with file:
        new_outcomes = (round_robin_on_ray if on_ray else round_robin)(conditions, players, games, played)
        for outcome in track(
            new_outcomes, "", total - len(outcomes), auto_refresh=False, console=console, transient=True
        ):
            outcomes.append(outcome)
            with writing(log):
                file.write(f"\n{json.dumps(astuple(outcome))}".encode())
    return outcomes
