"""The specification of a vector env."""

from dataclasses import dataclass

import numpy as np

from marl.arrays import Array
from marl.env.spec import GameSpec
from marl.pipeline.observation_spec import ObservationSpec
from marl.pipeline.settings import PipelineSettings


@dataclass(frozen=True)
class VectorSpec:
    """All that is needed to build a vector env. Seat number = copy * seats in a copy + place in the copy."""

    game: GameSpec
    pipeline: PipelineSettings
    views: list[ObservationSpec]
    """Each seat's observation spec. In a match these come from different players' pipelines."""
    copies: int
    seed: int
    episode_steps: int = 0
    """Env steps after which an episode is truncated; 0 for never."""
    episodes: int | None = None
    """Episodes to play in all; None for no end. Each copy plays an even share, whatever the number of workers."""
    first_come: bool = False
    """Whether any free copy plays the next of `episodes`, in place of even shares. This needs a single worker."""
    refereed: bool = False
    """Whether stalling forfeits, and play is fingerprinted."""
    console: bool = False
    keeps_raw: bool = False
    """Whether acting seats' raw observations and infos are passed on, as scripted players need."""
    is_searched: bool = False
    """Whether a policy searches copies of the envs, which must then be stepped in its own process."""
    share: range | None = None
    """The copies that are played here, if others are played elsewhere."""
    records: bool = False
    """Whether each episode comes with its trajectories, for a recording."""
    is_offline: bool = False
    """Whether the seats hold recorded trajectories, each at its own pace, and no env is stepped."""

    @property
    def own_copies(self) -> range:
        """The env copies that are played in this process or its workers."""
        return self.share or range(self.copies)

    @property
    def shares_screen(self) -> bool:
        """Whether all seats of a copy have the same frame."""
        return (self.game.family.has_fast_path and not self.is_offline) and all(
            view.pipeline.sight() == self.views[0].pipeline.sight() for view in self.views
        )

    @property
    def sources(self) -> Array:
        """For each seat, the row of `SharedBuffers.frames` that it sees."""
        seats = np.arange(self.copies * len(self.views))
        return seats // len(self.views) if self.shares_screen else seats
