"""Opponent schedules: from how the learner stands against each snapshot to the odds of meeting it."""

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
    """Each array has a value for each snapshot in the pool, oldest first."""

    steps: Array
    """The env step at which it was taken."""
    win_rates: Array
    """The learner's recent score against it, from 0 to 1. Draws count half, and so does not having played."""
    games: Array
    """How many games that score is worth."""
    nash: Array | None
    """Its odds in the Nash mixture of the other side, if the schedule `solves`."""


class Schedule(ABC):
    """Subclass it and write `odds` for a schedule of your own."""

    has_exploiters: ClassVar[bool] = False
    solves: ClassVar[bool] = False
    """Whether each period trains a response to the Nash mixture of a payoff table, and the run is that mixture."""

    @abstractmethod
    def odds(self, standings: Standings) -> Array:
        """How likely each snapshot is to be drawn. They need not add up to 1."""


class Uniform(Schedule):
    """Every snapshot alike."""

    def odds(self, standings: Standings) -> Array:
        """Even."""
        return np.ones_like(standings.win_rates)


class PFSP(Schedule):
    """Prioritized fictitious self-play (Vinyals et al. 2019)."""

    def odds(self, standings: Standings) -> Array:
        """The weighting that favours hard opponents."""
        return (1 - standings.win_rates) ** 2


class League(PFSP):
    """PFSP over the main policies' snapshots and those of exploiters, which train against the main policies alone."""

    has_exploiters = True


class PSRO(Schedule):
    """Policy-space response oracles (Lanctot et al. 2017)."""

    solves = True

    def odds(self, standings: Standings) -> Array:
        """The Nash mixture."""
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
    """The name to keep for a schedule that the user gave. Its code is approved."""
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
