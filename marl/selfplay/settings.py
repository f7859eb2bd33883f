"""The `selfplay` section."""

from pydantic import Field, PositiveInt

from marl.settings import Count, PositiveCount, Settings, Share


class SelfPlaySettings(Settings):
    """Whom the learner plays in a competitive game."""

    schedule: str = "none"
    """`none`, `latest`, `uniform`, `pfsp`, `league`, `psro` or `file.py:Class`."""
    latest_share: Share = 0.8
    """The share of episodes against the live policies, where there is a pool. `psro` plays none."""
    snapshots: PositiveInt = 20
    """Snapshots that are taken over the budget, evenly."""
    snapshot_every: Count = 0
    """Env steps between snapshots, in place of `snapshots`; 0 for off."""
    snapshot_win_rate: float = Field(0.0, ge=0, lt=0.95)
    """After the first snapshot, take the next only on reaching this win rate against the last; 0 for off."""
    pool_size: PositiveInt = 20
    """Snapshots that each policy's pool holds. One that leaves all pools is deleted from the run folder."""
    at_once: PositiveInt = 2
    """About how many different snapshots play at one time. Each costs a forward pass on every step."""
    exploiter_share: float = Field(0.15, gt=0, le=1)
    """In a `league`, the share of episodes between an exploiter and the live policies."""
    exploiter_periods: PositiveInt = 4
    """Snapshots of the main policies, after which an exploiter joins the pool and starts again from their weights."""
    payoff_games: PositiveCount = 100
    """In `psro`, the games behind each entry of the payoff table."""
    opponent: str = ""
    """A player to face in every episode, on each side in turn, in place of any schedule. `marl exploit` sets it."""
