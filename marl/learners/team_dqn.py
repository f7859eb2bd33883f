"""DQN on a team's seat. The four differ only in how the network values the team's action."""

from pydantic import Field

from marl.learners.dqn import DQN, DQNSettings
from marl.networks.members import DecentralizedNetwork, QMixNetwork


class CentralDQN(DQN):
    """DQN for a whole team, with a value for each of its joint actions."""

    teams, forms = "together", ("joint",)


class Branching(DQN):
    """DQN with a branch of values for each part of an action, for when joint actions are too many."""

    teams, forms = "together", ("branches",)


class VDNSettings(DQNSettings):
    """DQN's settings, without C51: distributions of values do not add up as their means do."""

    atoms: int = Field(0, ge=0, le=0)
    """Always 0."""


class VDN(DQN):
    """Each member of a team values its own actions, and the team's value is their sum."""

    Settings, Network = VDNSettings, DecentralizedNetwork
    teams, forms = "decentralized", ("auto", "branches")


class QMIX(VDN):
    """Members value their own actions, and a monotonic function of the team's state mixes those values."""

    Network, reads_state = QMixNetwork, True
