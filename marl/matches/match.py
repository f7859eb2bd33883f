"""Two players head to head."""

from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from marl.arrays import derive_seed
from marl.env.catalog import EnvName
from marl.env.copy import Episode
from marl.matches import scoring
from marl.matches.conditions import Conditions, Games, PlayOptions, conditions_for
from marl.matches.episodes import pairings, play_episodes
from marl.matches.players import PlayerName, find_player, name_player
from marl.matches.sequential import running_interval
from marl.policies.entrant import Entrant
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
    def of(games: list[tuple[Episode, int]]) -> Tally:
        """Count games, each with the agent that A played."""
        results = [scoring.result(*game) for game in games]
        return Tally(
            games=len(games),
            wins=results.count(scoring.WIN),
            draws=results.count(scoring.DRAW),
            losses=results.count(scoring.LOSS),
            score=fmean(results),
            interval=scoring.score_interval(fmean(results), len(games)),
            mean_margin=fmean(scoring.margin(*game) for game in games),
        )


@dataclass(frozen=True)
class MatchResult(Tally):
    """The whole match, from A's side."""

    a: str
    b: str
    env: str
    winner: str | None
    """`a` or `b`, if the interval shows that one is better."""
    distinct_games: int
    """Different sequences of play. If there are few, the games say less than their number suggests."""
    capped: int
    """Atari games that reached the cap, and so were drawn."""
    forfeits: dict[str, int]
    """Games that `a` and `b` each lost by refusing to serve."""
    by_seat: dict[str, Tally]
    """By the agent that A played."""


class _Options(PlayOptions):
    games: Games


def match(
    a: PlayerName,
    b: PlayerName,
    *,
    env: EnvName | None = None,
    games: int | str | None = None,
    until_clear: bool = False,
    seed: int = 0,
    sticky_actions: float | None = None,
    openings: int = 0,
    max_steps: int | str | None = None,
    workers: int | None = None,
    trust: bool = False,
) -> MatchResult:
    """Play `a` against `b`. A takes each side in turn, and B all the other seats.

    Args:
        a: A run folder, `RUN@STEP`, `RUN#policy`, a policy file, `random`, `console`, or a scripted function.
        b: The same.
        env: The env to play. By default, that of the first trained player.
        games: Games in all: by default 20, or with `until_clear` at most 2,000.
        until_clear: Stop once it is clear who is better. The interval then allows for having looked along the way.
        seed: Every game gets its own randomness from it.
        sticky_actions: By default 0.25 in Atari games, and as in training elsewhere.
        openings: Env steps at the start of each game that are played at random.
        max_steps: Env steps after which a game is stopped. By default, 27,000.
        workers: Processes that step the envs. By default, one for each core, unless the match is short.
        trust: Import any code that the players name.
    """
    options = _Options.of(
        games=(_MOST_GAMES_UNTIL_CLEAR if until_clear else _GAMES) if games is None else games,
        seed=seed,
        sticky_actions=sticky_actions,
        openings=openings,
        max_steps=max_steps,
        workers=workers,
    )
    with code.trusting(trust), reusing_workers():
        first, second = find_player(name_player(a)), find_player(name_player(b))
        conditions = conditions_for([first, second], env, options)
        if until_clear:
            played, interval = _play_until_clear(conditions, first, second, options.games)
            tally = replace(Tally.of(played), interval=interval)
        else:
            tally = Tally.of(played := play_match(conditions, first, second, options.games))
    agents = conditions.game.agents
    by_seat = {
        agents[seat]: Tally.of([game for game in played if game[1] == seat])
        for seat in sorted({seat for _, seat in played})
    }
    forfeited = [
        scoring.result(episode, seat) == scoring.LOSS for episode, seat in played if episode.forfeiter is not None
    ]
    return MatchResult(
        **vars(tally),
        winner="a" if tally.interval[0] > 0.5 else "b" if tally.interval[1] < 0.5 else None,
        a=first.name,
        b=second.name,
        env=conditions.game.env.id,
        distinct_games=len({episode.fingerprint for episode, _ in played}),
        capped=sum(episode.capped for episode, _ in played),
        forfeits={"a": forfeited.count(True), "b": forfeited.count(False)},
        by_seat=by_seat,
    )


def play_match(conditions: Conditions, a: Entrant, b: Entrant, games: int) -> list[tuple[Episode, int]]:
    """The episodes of a match, each with the agent that A played."""
    casts, played = pairings(conditions.game, a, b), []
    for turn, (agent, cast) in enumerate(list(casts.items())[:games]):
        reseeded = replace(conditions, seed=derive_seed(conditions.seed, "seat", agent))
        played += [(episode, agent) for episode in play_episodes(reseeded, cast, len(range(turn, games, len(casts))))]
    return played


def _play_until_clear(
    conditions: Conditions, a: Entrant, b: Entrant, most_games: int
) -> tuple[list[tuple[Episode, int]], tuple[float, float]]:
    """A round is one game on each side. Whole batches of rounds are played out, so short games are not favoured."""
    sides = len(pairings(conditions.game, a, b))
    played: list[tuple[Episode, int]] = []
    scores: list[float] = []
    while True:
        rounds = max(min(max(_FIRST_ROUNDS, len(scores) // 2), most_games // sides - len(scores)), 1)
        batch = play_match(replace(conditions, seed=derive_seed(conditions.seed, len(scores))), a, b, rounds * sides)
        # Games come in the order that they ended, which tells of their results, so they are paired at random.
        results = np.reshape([scoring.result(*game) for game in batch], (sides, rounds))
        scores += np.random.default_rng(len(scores)).permuted(results, axis=1).mean(axis=0).tolist()
        played += batch
        low, high = running_interval(scores)
        if low > 0.5 or high < 0.5 or len(played) + sides > most_games:
            return played, (low, high)
