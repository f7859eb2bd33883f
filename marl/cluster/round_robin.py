"""A round robin on Ray."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from marl.cluster.jobs import on_ray
from marl.cluster.parcel import Parcel
from marl.env.inspection import inspect_env
from marl.errors import MarlError
from marl.matches.conditions import Conditions
from marl.matches.players import find_player
from marl.matches.round_robin import Key, Outcome, play_share, share_out
from marl.policies.entrant import Entrant


def round_robin_on_ray(
    conditions: Conditions, entrants: Sequence[Entrant], games: int, played: Collection[Key] = ()
) -> Iterator[Outcome]:
    """The games that `round_robin` plays with as many workers. Ray plays the share of a lost worker again."""
    import ray

    parcel, names = ray.put(Parcel.of(conditions.game.env.id, entrants)), [entrant.name for entrant in entrants]
    shares = range(len(share_out(conditions, entrants, games, played)))
    for _, outcome in on_ray([partial(_play, parcel, conditions, names, games, {*played}, share) for share in shares]):
        if isinstance(outcome, MarlError):
            raise outcome
        yield outcome


def _play(
    parcel: object, conditions: Conditions, names: list[str], games: int, played: Collection[Key], share: int
) -> Iterator[Outcome]:
    import ray

    with ray.get(parcel).opened():  # type: ignore[call-overload]
        game = conditions.game  # Its family may hold paths on the other machine.
        given = game.description.settings(game.agents)
        conditions = replace(conditions, game=replace(inspect_env(game.env, game.wrappers, given), teams=game.teams))
        yield from play_share(conditions, share_out(conditions, [*map(find_player, names)], games, played)[share])
