"""The name under which a policy file keeps the class of a network."""

from marl.networks.actor import ActorCritic, TeamActorCritic
from marl.networks.members import DecentralizedNetwork, QMixNetwork
from marl.networks.network import Network
from marl.store import code

BUILT_IN: dict[str, type[Network]] = {
    "": Network,
    "members": DecentralizedNetwork,
    "mixed members": QMixNetwork,
    "actor-critic": ActorCritic,
    "team actor-critic": TeamActorCritic,
}


def name_of(design: type[Network]) -> str:
    """A built-in design's name, or else a reference to its code."""
    names = {known: name for name, known in BUILT_IN.items()}
    return names[design] if design in names else code.reference_to(design)


def design_named(name: str) -> type[Network]:
    """The class that `name_of` named."""
    return BUILT_IN.get(name) or code.load(name)
