"""`RUN@best`: the policy that does best among a run's own snapshots."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.errors import DamagedFileError, MarlError
from marl.matches.conditions import Conditions, PlayOptions, conditions_for
from marl.matches.episodes import own_cast, play_episodes
from marl.matches.ratings import bradley_terry
from marl.matches.round_robin import Outcome, distinct_share, round_robin, totals
from marl.policies.lineup import Lineup
from marl.policies.player_spec import PlayerSpec
from marl.processes.worker import reusing_workers
from marl.store.files import write_atomically
from marl.store.run_folder import RunFolder

_FINALISTS = 4
_MIN_STEPS_FOR_OPENINGS = 5
_ROUGH_GAME_STEPS = 1500


def best_policy(run: RunFolder, find: Callable[[str], PlayerSpec]) -> Path:
    """The best of the run's policy files. The choice is kept in the run folder until the run moves on.

    `find` gives any fixed players that the run was trained with.
    """
    players = [PlayerSpec(str(file), lineup) for file, lineup in whole_policies(run).items()]
    files = [Path(player.name) for player in players]
    stamp: list[Any] = [[str(file.relative_to(run.path)), file.stat().st_size] for file in files]
    stamp.append(["steps", [player.lineup and player.lineup.step for player in players]])
    with suppress(OSError, ValueError, LookupError, TypeError):
        kept = json.loads(run.best.read_bytes())
        if kept["among"] == stamp:
            return files[kept["best"]]
    with reusing_workers():
        best = _choose(players, find) if len(files) > 1 else 0
    with suppress(MarlError):  # The run may be read-only.
        write_atomically(run.best, json.dumps({"among": stamp, "best": best}).encode())
    return files[best]


def whole_policies(run: RunFolder) -> dict[Path, Lineup]:
    """The run's snapshots and final policies, by file. One that is damaged is left out, with a warning."""
    lineups = {}
    for file in run.policies().values():
        try:
            lineups[file] = Lineup.read(file)
        except DamagedFileError as error:
            logging.getLogger("marl").warning("marl: %s It is left out.", error)
    if not lineups:
        raise MarlError(f"{run.path} has no policy that can be read.")
    return lineups


def _choose(players: list[PlayerSpec], find: Callable[[str], PlayerSpec]) -> int:
    """The index of the best player, by a short round of all and a longer one of the leaders. Later ones win ties."""
    lineup = players[-1].lineup
    assert lineup
    conditions = conditions_for(players, None, PlayOptions.of())
    games = default_games(conditions)
    measure = _ratings if is_rated(conditions, lineup) else partial(_returns, find)
    leaders = np.sort(np.argsort(measure(conditions, players, games), kind="stable")[-_FINALISTS:])
    final = measure(conditions, [players[leader] for leader in leaders], 5 * games)
    return int(leaders[np.argsort(final.round(6), kind="stable")[-1]])


def is_rated(conditions: Conditions, lineup: Lineup) -> bool:
    """Whether a run's policies are judged against each other: in a contest, unless fixed players had seats."""
    return conditions.game.is_contest and not lineup.fixed


def default_games(conditions: Conditions) -> int:
    """The games that each pair of snapshots plays for a rough rating. Long games say more, so fewer are played."""
    return 2 if conditions.game.family.has_long_games else 40


def varied_games(
    conditions: Conditions, players: list[PlayerSpec], games: int, play: Callable[..., Iterator[Outcome]] = round_robin
) -> list[Outcome]:
    """A round robin for rough ratings. If most games are repeats, it is played again with two random opening moves.

    In a family with long games, where stalling can drag one out, each is stopped early and goes to whoever leads.
    """
    if conditions.game.family.has_long_games:
        conditions = replace(conditions, max_steps=min(conditions.max_steps, _ROUGH_GAME_STEPS))
    outcomes = list(play(conditions, players, games))
    if distinct_share(outcomes) <= 0.5 and fmean(outcome.steps for outcome in outcomes) >= _MIN_STEPS_FOR_OPENINGS:
        outcomes = list(play(replace(conditions, random_steps=2), players, games))
    return [
        replace(outcome, result=(1 + float(np.sign(outcome.margin))) / 2)
        if conditions.game.family.has_long_games and outcome.steps == conditions.max_steps
        else outcome
        for outcome in outcomes
    ]


def _ratings(conditions: Conditions, players: list[PlayerSpec], games: int) -> Array:
    return bradley_terry(*totals(varied_games(conditions, players, games), len(players)))[0]


def _returns(find: Callable[[str], PlayerSpec], conditions: Conditions, players: list[PlayerSpec], games: int) -> Array:
    """Each player's mean return in its own seats, for runs whose policies are not rated against each other."""
    means = []
    for player in players:
        cast = own_cast(conditions.game, player, find)
        own = [agent for agent, who in enumerate(cast) if who is player]
        episodes = play_episodes(conditions, cast, games)
        means.append(fmean(episode.returns[agent] for episode in episodes for agent in own))
    return np.array(means)
