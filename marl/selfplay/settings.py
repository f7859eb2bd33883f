"""The `selfplay` section."""

from typing import Literal

from pydantic import PositiveInt

from marl.settings import Count, Settings, Share


class SelfPlaySettings(Settings):
    """Whom the learner plays in a competitive game."""

    schedule: Literal["none", "latest", "uniform", "pfsp"] = "none"
    """`latest` plays the live policies against each other. `uniform` and `pfsp` also draw snapshots from the pool:
    evenly, or more often those that the learner loses to."""
    latest_share: Share = 0.8
    """The share of episodes against the live policies, with `uniform` and `pfsp`."""
    snapshot_every: Count = 0
    """Env steps between snapshots; 0 for each twentieth of the budget."""
    pool_size: PositiveInt = 20
    """Snapshots in the pool. The oldest leaves first, and stays in the run folder."""
    at_once: PositiveInt = 2
    """About how many different snapshots play at one time. Each costs a forward pass on every step."""
