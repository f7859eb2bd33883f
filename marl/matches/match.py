"""`marl match`: two players head to head."""

import os
from dataclasses import dataclass, replace
from itertools import cycle, islice
from statistics import fmean
from typing import Any

import numpy as np

from marl.arrays import derive_seed
from marl.assignments import Assignments
from marl.env.catalog import EnvName
from marl.env.description import Kind
from marl.env.settings import EnvSettings
from marl.errors import MarlError
from marl.matches import scoring, tidy
from marl.matches.conditions import Conditions, Games, PlayOptions, conditions_for
from marl.matches.episodes import play_pairings, saving
from marl.matches.evaluation import player_of
from marl.matches.pairings import pairings
from marl.matches.players import PlayerName
from marl.matches.scoring import Played, Return
from marl.policies.lineup import Lineup
from marl.policies.player_spec import PlayerSpec
from marl.processes.worker import reusing_workers
from marl.store import code

_GAMES, _MOST_GAMES_UNTIL_CLEAR = 20, 2000
_FIRST_ROUNDS = 8


@dataclass(frozen=True)
class Tally:
    """Games from A's side. A draw counts half in `score`, and `interval` is its 95% interval."""

    games: int
    wins: int
    draws: int
    losses: int
    score: float
    interval: tuple[float, float]
    mean_margin: float

    @staticmethod
    def of(games: list[Played]) -> Tally:
        """Count the wins, draws and losses of some games."""
        results = [game.result for game in games]
        return Tally(
            games=len(games),
            wins=sum(result > scoring.DRAW for result in results),
            draws=results.count(scoring.DRAW),
            losses=sum(result < scoring.DRAW for result in results),
            score=fmean(results),
            interval=scoring.score_interval(fmean(results), len(games)),
            mean_margin=fmean(game.margin for game in games),
        )


@dataclass(frozen=True)
class MatchResult(Tally):
    """The whole match, from A's side. Outside a contest, wins and losses only count who earned more."""

    a: str
    b: str
    env: str
    env_kwargs: dict[str, Any]
    kind: Kind
    winner: str | None
    """`a` or `b`, if the game is a contest and the interval shows that one is better."""
    returns: dict[str, Return]
    """The mean return of an agent of `a`, and of `b`."""
    cross_play: list[list[float]] | None
    """Outside a contest: the mean return of A, and then of B, when it plays with A and with B."""
    distinct_games: int
    """The number of different sequences of play. If it is low, the intervals are too narrow."""
    capped: int
    """Games that were cut off by `max_steps` or a frame cap. Atari's are drawn, and others count as they stood."""
    forfeits: dict[str, int]
    """Games that `a` and `b` each lost by stalling."""
    by_seat: dict[str, Tally]
    """A tally for each side that A played, by the side's first agent."""
    info: dict[str, dict[str, Return]]
    """Each metric from the env's `info`, by its name and then for the agents of `a` and of `b`."""


class _Options(PlayOptions):
    games: Games


def match(
    a: PlayerName | Lineup,
    b: PlayerName | Lineup,
    *,
    env: EnvName | EnvSettings | None = None,
    games: int | str | None = None,
    until_clear: bool = False,
    seed: int = 0,
    sticky_actions: float | None = None,
    openings: int = 0,
    max_steps: int | str | None = None,
    sample: bool | None = None,
    set: Assignments = (),  # noqa: A002 - the name of the flag
    workers: int | None = None,
    csv: str | os.PathLike[str] | None = None,
    save_episodes: str | os.PathLike[str] | None = None,
    trust: bool = False,
) -> MatchResult:
    """Play `a` against `b`. Each takes each side in turn, with the other in all the other seats.

    Args:
        a: A run folder, `RUN@STEP`, `RUN#policy`, a policy file, a `Lineup`, `random`, `console`, or a function.
        b: The other player, named in the same way.
        env: The env to play. By default, the one that the trained players agree on, with their arguments.
        games: Games in all: by default 20, or with `until_clear` at most 2,000.
        until_clear: Stop once it is clear who is better. The interval is then a confidence sequence.
        seed: The seed from which each game's own is derived.
        sticky_actions: By default 0.25 in Atari games, and as in training elsewhere.
        openings: Env steps at the start of each game that are played at random.
        max_steps: Env steps after which a game is stopped. By default, 27,000.
        sample: Whether trained players sample their actions or are greedy. By default, as each one's file says.
        set: Settings of the env and the game, as `{"env.kwargs.size": 9}` or `["game.kind=contest"]`.
        workers: Processes that step the envs. By default, one for each core, unless the match is short.
        csv: A file for a table of each agent's return and `info` in each game.
        save_episodes: A folder for a recording of the games, which `marl.train` can learn from.
        trust: Import any code that the players name.
    """
    options = _Options.of(
        games=(_MOST_GAMES_UNTIL_CLEAR if until_clear else _GAMES) if games is None else games,
        seed=seed,
        sticky_actions=sticky_actions,
        openings=openings,
        max_steps=max_steps,
        sample=sample,
        set=set,
        workers=workers,
    )
    table = tidy.csv_path(csv)
    with code.trusting(trust), reusing_workers():
        first, second = player_of(a, "lineup A"), player_of(b, "lineup B")
        conditions = conditions_for([first, second], env, options)
        game, cross_play = conditions.game, None
        if until_clear and not game.is_contest:
            raise MarlError(
                f"--until-clear looks for a winner, and this game is {game.description.describe(game.agents)}"
            )
        with saving(conditions, save_episodes) as recorded:
            if until_clear:
                played, interval = _play_until_clear(recorded, first, second, options.games)
                tally = replace(Tally.of(played), interval=interval)
            else:
                tally = Tally.of(played := play_match(recorded, first, second, options.games))
        returns = {"ab"[who]: Return.of([own.returns[who] for own in played]) for who in (0, 1)}
        if not game.is_contest:
            with_a, with_b = (play_match(conditions, player, player, options.games) for player in (first, second))
            own_a, own_b = (fmean(fmean(own.returns) for own in twins) for twins in (with_a, with_b))
            cross_play = [[own_a, returns["a"].mean], [returns["b"].mean, own_b]]
    if table:
        tidy.write_rows(table, tidy.match_rows(game, played, first.name, second.name))
    info: dict[str, dict[str, Return]] = {}
    for who in "ab":
        for name, figure in tidy.player_info(played, is_own=who == "a").items():
            info.setdefault(name, {})[who] = figure
    # Each side is judged where A had it alone, so that equal players expect a half there too.
    alone = [replace(own, is_mirrored=False) for own in played if len(own.own) == 1] or played
    sides = sorted({own.own[0] for own in alone})
    forfeited = [own.episode.forfeiter in own.own for own in played if own.episode.forfeiter is not None]
    low, high = tally.interval if game.is_contest else (0, 1)
    return MatchResult(
        **vars(tally),
        a=first.name,
        b=second.name,
        env=game.env.id,
        env_kwargs=game.env.kwargs,
        kind=game.description.kind,
        winner="a" if low > 0.5 else "b" if high < 0.5 else None,
        returns=returns,
        cross_play=cross_play,
        distinct_games=len({own.episode.fingerprint for own in played}),
        capped=sum(own.episode.is_cut for own in played),
        forfeits={"a": forfeited.count(True), "b": forfeited.count(False)},
        by_seat={game.agents[side]: Tally.of([own for own in alone if own.own[0] == side]) for side in sides},
        info=info,
    )


def play_match(conditions: Conditions, a: PlayerSpec, b: PlayerSpec, games: int) -> list[Played]:
    """Play the games of a match, cycling through the pairings, and return them from A's side."""
    return play_pairings(conditions, list(islice(cycle(pairings(conditions.game, a, b)), games)))


def _play_until_clear(
    conditions: Conditions, a: PlayerSpec, b: PlayerSpec, most_games: int
) -> tuple[list[Played], tuple[float, float]]:
    """Play until one player is clearly better. Batches are played to their end, so short games are not favoured."""
    size = len(pairings(conditions.game, a, b))
    played: list[Played] = []
    while True:
        done = len(played) // size
        rounds = max(min(max(_FIRST_ROUNDS, done // 2), most_games // size - done), 1)
        played += play_match(replace(conditions, seed=derive_seed(conditions.seed, done)), a, b, rounds * size)
        low, high = scoring.running_interval(
            np.reshape([own.result for own in played], (-1, size)).mean(axis=1).tolist()
        )
        if low > 0.5 or high < 0.5 or len(played) + size > most_games:
            return played, (low, high)
