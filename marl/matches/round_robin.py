"""Plays games between many pairs of players, across cores."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, combinations_with_replacement, groupby
from typing import Any

import numpy as np

from marl.arrays import Array, derive_seed
from marl.errors import MarlError
from marl.matches.conditions import Conditions
from marl.matches.episodes import Seating, play_casts
from marl.matches.pairings import Pairing, pairings
from marl.policies.player_spec import PlayerSpec
from marl.processes.jobs import here_and_in_workers
from marl.processes.resources import usable_cores

_TILE = 4
type Key = tuple[int, int, int]
"""A game's identity: the indices of its players A and B, and its number among their games."""


@dataclass(frozen=True)
class Outcome:
    """A game between the players numbered `a` and `b`, from A's side."""

    a: int
    b: int
    game: int
    """The game's number among those of this pair."""
    result: float
    margin: float
    steps: int
    fingerprint: int
    is_cut: bool = False
    return_a: float | None = None
    """The mean return of A's agents."""
    return_b: float | None = None


@dataclass(frozen=True)
class _ScheduledGame:
    key: Key
    pairing: Pairing


def round_robin(
    conditions: Conditions, players: Sequence[PlayerSpec], games: int, played: Container[Key] = ()
) -> Iterator[Outcome]:
    """Play `games` games for each pair, except those already `played`, and yield each as it ends."""
    shares = share_out(conditions, players, games, played)
    code = [conditions.game.env.id, *(player.code for player in players)]
    return here_and_in_workers("a tournament worker", [partial(play_share, conditions, own) for own in shares], code)


def pairs_of(conditions: Conditions, players: int) -> list[tuple[int, int]]:
    """The pairs of player indices that meet. Outside a contest, each player also plays with itself."""
    return list((combinations if conditions.game.is_contest else combinations_with_replacement)(range(players), 2))


def share_out(
    conditions: Conditions, players: Sequence[PlayerSpec], games: int, played: Container[Key]
) -> list[list[list[_ScheduledGame]]]:
    """Divide the games among workers. Each worker's share is in batches that can be played in one vector env."""
    by_kind: dict[Any, list[_ScheduledGame]] = defaultdict(list)
    # Tile by tile, so that few players are in play at a time and their batches are large. Later players are often
    # stronger and their games longer, so they go first, and nobody waits for them at the end.
    for a, b in sorted(pairs_of(conditions, len(players)), key=_tile, reverse=True):
        options, kinds = _pairings_and_kinds(conditions, players[a], players[b])
        # An odd game out, and sides that too few games leave out, must not favour whoever was named first.
        offset = a + b if len(options) <= 2 else derive_seed(conditions.seed, "pairing", a, b)
        for game in (game for game in range(games) if (a, b, game) not in played):
            turn = (2 * (game // 2 + offset // 2) + (game + offset) % 2) % len(options)
            by_kind[kinds[turn]].append(_ScheduledGame((a, b, game), options[turn]))
    count = usable_cores() if conditions.workers is None else max(conditions.workers, 1)
    split = (_split(own, count, games) for own in by_kind.values())
    return [list(share) for share in zip(*split, strict=True) if any(share)]


def _split(scheduled: list[_ScheduledGame], count: int, games: int) -> list[list[_ScheduledGame]]:
    """Divide games among `count` processes. Splitting every pair's games balances the load best, but where that gives
    small batches and there are enough tiles of the pair matrix, each process gets whole tiles."""
    tiles = [list(tile) for _, tile in groupby(scheduled, lambda scheduled_game: _tile(scheduled_game.key))]
    if games >= 4 * count or len(tiles) < 4 * count:
        tiles = [scheduled[first : first + 2] for first in range(0, len(scheduled), 2)]
    shares: list[list[_ScheduledGame]] = [[] for _ in range(count)]
    for tile in tiles:
        min(shares, key=len).extend(tile)
    return shares


def _tile(pair: tuple[int, ...]) -> tuple[int, int]:
    return pair[0] // _TILE, pair[1] // _TILE


def check_pairs(conditions: Conditions, players: Sequence[PlayerSpec]) -> None:
    """Refuse a pair that cannot meet."""
    for a, b in combinations(players, 2):
        _pairings_and_kinds(conditions, a, b)


def _pairings_and_kinds(conditions: Conditions, a: PlayerSpec, b: PlayerSpec) -> tuple[list[Pairing], list[Any]]:
    """The pairings of two players, and the `Seating.kind` of each."""
    try:
        options = pairings(conditions.game, a, b)
        return options, [Seating.of(conditions, pairing.cast).kind for pairing in options]
    except MarlError as error:
        raise MarlError(f"{a.name} and {b.name} cannot meet: {error}") from None


def totals(outcomes: Iterable[Outcome], players: int) -> tuple[Array, Array]:
    """The points that each player earned against each other, and the games that they played."""
    points = np.zeros((players, players))
    for outcome in outcomes:
        points[outcome.a, outcome.b] += outcome.result
        points[outcome.b, outcome.a] += 1 - outcome.result
    return points, points + points.T


def distinct_share(outcomes: Sequence[Outcome]) -> float:
    """The share of games that are not repeats within their pair."""
    return len({(outcome.a, outcome.b, outcome.fingerprint) for outcome in outcomes}) / len(outcomes)


def play_share(conditions: Conditions, batches: list[list[_ScheduledGame]]) -> Iterator[Outcome]:
    """Play one worker's games in this process."""
    for scheduled in filter(None, batches):
        reseeded = replace(conditions, seed=derive_seed(conditions.seed, *scheduled[0].key, len(scheduled)))
        for number, episode in play_casts(reseeded, [own.pairing.cast for own in scheduled], first_come=True):
            key, played = scheduled[number].key, scheduled[number].pairing.played(episode)
            yield Outcome(
                *key, played.result, played.margin, episode.steps, episode.fingerprint, episode.is_cut, *played.returns
            )
