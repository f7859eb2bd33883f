"""The names under which policy files store network classes."""

from marl.networks.actor import ActorCritic, TeamActorCritic
from marl.networks.members import DecentralizedNetwork, QMixNetwork
from marl.networks.network import Network
from marl.networks.policy_value import PolicyValueNetwork
from marl.store import code

BUILT_IN: dict[str, type[Network]] = {
    "": Network,
    "members": DecentralizedNetwork,
    "mixed members": QMixNetwork,
    "actor-critic": ActorCritic,
    "team actor-critic": TeamActorCritic,
    "policy-value": PolicyValueNetwork,
}


def name_of(design: type[Network]) -> str:
    """The name of a built-in network class, or a reference to the code of a user's class."""
    names = {known: name for name, known in BUILT_IN.items()}
    return names[design] if design in names else code.reference_to(design)


def design_named(name: str) -> type[Network]:
    """The network class with a built-in name or a code reference."""
    return BUILT_IN.get(name) or code.load(name)
