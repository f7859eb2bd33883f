"""What passes between the trainer and its rollout workers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from marl.arrays import Array
from marl.vector.sub_env import Episode

if TYPE_CHECKING:
    from marl.learners.base import Clock


@dataclass(frozen=True)
class Briefing:
    """How things stand for the fragments that are to be played."""

    steps: int
    """Of each copy."""
    clock: Clock
    """At their first step."""
    learners: dict[str, dict[str, Any]]
    pool: dict[str, Any]


@dataclass
class Fragment:
    """Some steps of some env copies. Tick 0 opens the first episodes of a new worker, and each later tick is a step.

    A table has a column `when`, and is in the order of that. Few long arrays cost far less to send than many short.
    """

    tables: dict[str, dict[str, Array]]
    episodes: list[tuple[int, Episode]] = field(default_factory=list)
    matchups: dict[tuple[int, int], list[Any]] = field(default_factory=dict)
    """By tick and copy."""

    @classmethod
    def join(cls, parts: Sequence[Fragment]) -> Fragment:
        """The parts as one. Rows of the same tick keep the order of their parts."""
        pieces = defaultdict(list)
        for part in parts:
            for name, table in part.tables.items():
                pieces[name].append(table)
        return cls(
            {name: _merged(tables) for name, tables in pieces.items()},
            [episode for part in parts for episode in part.episodes],
            {key: matchup for part in parts for key, matchup in part.matchups.items()},
        )

    def rows(self, name: str, when: int) -> dict[str, Array]:
        """One tick of a table."""
        first, end = self.tables[name]["when"].searchsorted((when, when + 1))
        return {key: column[first:end] for key, column in self.tables[name].items()}

    @property
    def bytes(self) -> int:
        """The size of the tables."""
        return sum(column.nbytes for table in self.tables.values() for column in table.values())


def _merged(tables: list[dict[str, Array]]) -> dict[str, Array]:
    joined = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
    if (np.diff(joined["when"]) >= 0).all():
        return joined
    order = joined["when"].argsort(kind="stable")
    return {key: column[order] for key, column in joined.items()}
