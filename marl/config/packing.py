"""Bundles the code and players that a run needs in another process."""

from marl.config.settings import Config
from marl.learners.registry import load_algorithm
from marl.matches.bundle import PlayerBundle
from marl.matches.players import find_player
from marl.networks.designs import name_of
from marl.networks.network import Network
from marl.policies.player_spec import PlayerSpec


def bundle_of(config: Config, fixed: dict[str, PlayerSpec], is_whole_run: bool) -> PlayerBundle:
    """The bundle for a whole run, or for a rollout worker, which needs only the players that take part in training."""
    others = [name for name in (config.init, *config.evaluation.opponents) if name and is_whole_run]
    settings = config.model_dump(mode="json", exclude=set() if is_whole_run else {"evaluation", "callbacks"})
    designs = [name_of(getattr(load_algorithm(own.algo), "Network", Network)) for own in config.learners]
    return PlayerBundle.of([settings, designs], [*fixed.values(), *map(find_player, others)])
