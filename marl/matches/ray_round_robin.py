"""A round robin on Ray."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from marl.errors import MarlError
from marl.matches.bundle import PlayerBundle
from marl.matches.conditions import Conditions
from marl.matches.players import find_player
from marl.matches.round_robin import Key, Outcome, play_share, share_out
from marl.policies.player_spec import PlayerSpec
from marl.probing.inspection import inspect_env
from marl.processes.ray_jobs import on_ray


def round_robin_on_ray(
    conditions: Conditions, players: Sequence[PlayerSpec], games: int, played: Collection[Key] = ()
) -> Iterator[Outcome]:
    """Play a round robin on Ray, with the games of a local one of as many workers. Lost work is played again."""
    import ray

    bundle, names = ray.put(PlayerBundle.of(conditions.game.env.id, players)), [player.name for player in players]
    shares = range(len(share_out(conditions, players, games, played)))
    for _, outcome in on_ray([partial(_play, bundle, conditions, names, games, {*played}, share) for share in shares]):
        if isinstance(outcome, MarlError):
            raise outcome
        yield outcome


def _play(
    bundle: object, conditions: Conditions, names: list[str], games: int, played: Collection[Key], share: int
) -> Iterator[Outcome]:
    import ray

    with ray.get(bundle).opened():  # type: ignore[call-overload]
        game = conditions.game  # Its family may hold paths on the other machine.
        given = game.description.settings(game.agents)
        conditions = replace(conditions, game=replace(inspect_env(game.env, game.wrappers, given), teams=game.teams))
        yield from play_share(conditions, share_out(conditions, [*map(find_player, names)], games, played)[share])
