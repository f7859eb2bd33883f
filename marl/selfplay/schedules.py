"""Opponent sampling: schedules that weight each snapshot by the learner's results against it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from marl.arrays import Array
from marl.errors import MarlError, choose, user_code
from marl.store import code


@dataclass(frozen=True)
class Standings:
    """The learner's results against the pool. Each array has a value for each snapshot, oldest first."""

    steps: Array
    """The env step at which each snapshot was taken."""
    win_rates: Array
    """The learner's recent score against each snapshot, from 0 to 1. A draw or an unplayed snapshot counts half."""
    games: Array
    """The effective number of games behind each win rate, after decay."""
    nash: Array | None
    """Each snapshot's probability in the Nash mixture of the other side, if the schedule `solves`."""


class Schedule(ABC):
    """A rule for sampling opponents from the pool. Subclass it and write `odds` for one of your own."""

    has_exploiters: ClassVar[bool] = False
    solves: ClassVar[bool] = False
    """Whether each period trains a response to the Nash mixture of a payoff table, and the run is that mixture."""

    @abstractmethod
    def odds(self, standings: Standings) -> Array:
        """The sampling weight of each snapshot. The weights need not add up to 1."""


class Uniform(Schedule):
    """Fictitious self-play: samples uniformly from the pool."""

    def odds(self, standings: Standings) -> Array:
        """Gives every snapshot the same weight."""
        return np.ones_like(standings.win_rates)


class PFSP(Schedule):
    """Prioritized fictitious self-play (Vinyals et al. 2019)."""

    def odds(self, standings: Standings) -> Array:
        """Gives each snapshot the weight (1 - win rate)², which favours hard opponents."""
        return (1 - standings.win_rates) ** 2


class League(PFSP):
    """PFSP over the main policies' snapshots and those of exploiters, which train against the main policies alone."""

    has_exploiters = True


class PSRO(Schedule):
    """Policy-space response oracles (Lanctot et al. 2017)."""

    solves = True

    def odds(self, standings: Standings) -> Array:
        """Gives each snapshot its probability in the Nash mixture."""
        assert standings.nash is not None
        return standings.nash


BUILT_IN: dict[str, type[Schedule] | None] = {
    "none": None,
    "latest": None,
    "uniform": Uniform,
    "pfsp": PFSP,
    "league": League,
    "psro": PSRO,
}


def name_schedule(schedule: Any, folder: Path) -> str:
    """The name to store for a schedule that the user gave. Its code becomes trusted."""
    if isinstance(schedule, str) and not code.is_reference(schedule):
        return choose("selfplay.schedule", schedule, BUILT_IN)
    return code.approve(schedule, folder)


def load_schedule(name: str) -> Schedule | None:
    """The schedule with that name; None for those that draw no snapshots."""
    found = code.load(name) if code.is_reference(name) else BUILT_IN[choose("selfplay.schedule", name, BUILT_IN)]
    if found is not None and not (isinstance(found, type) and issubclass(found, Schedule)):
        raise MarlError(f"the schedule '{name}' should be a subclass of marl.Schedule, named as FILE.py:Class.")
    with user_code(f"the schedule {name}"):
        return found() if found else None
