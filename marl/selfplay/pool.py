"""The pools of frozen snapshots: one for each trainable policy, with its own results."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.errors import MarlError, user_code
from marl.policies.player_spec import PlayerSpec
from marl.selfplay.payoffs import PayoffTable
from marl.selfplay.schedules import Standings, load_schedule
from marl.selfplay.settings import SelfPlaySettings

_RESULT_DECAY = 0.95  # The learner keeps changing, so old results fade with each new game.


@dataclass
class Rival:
    """A snapshot, and one policy's recent results against it."""

    snapshot: PlayerSpec
    points: float = 0.0
    games: float = 0.0

    @property
    def step(self) -> int:
        """The env step at which the snapshot was taken."""
        assert self.snapshot.lineup
        return self.snapshot.lineup.step

    @property
    def win_rate(self) -> float:
        """The policy's score, with a prior of one draw so that an unplayed snapshot is at a half."""
        return (self.points + 0.5) / (self.games + 1)


class Pool:
    """The snapshots that each trainable policy may meet, from which its opponents are sampled.

    A draw serves several episodes in a row. Each episode still meets a snapshot with the schedule's odds, but few
    different ones are in play at a time, so acting stays batched however large the pool is.
    """

    def __init__(
        self, settings: SelfPlaySettings, policies: Iterable[str], copies: int, seed: int, payoffs: PayoffTable
    ) -> None:
        self._settings, self.rng = settings, np.random.default_rng(seed)
        self.schedule = load_schedule(settings.schedule)
        self.payoffs = payoffs if self.schedule and self.schedule.solves else None
        self.rivals: dict[str, list[Rival]] = {policy: [] for policy in policies}
        """Each policy's pool, oldest snapshot first."""
        self._latest_share = 0.0 if self.payoffs else settings.latest_share
        self._episodes_per_draw = max(ceil(copies * (1 - self._latest_share) / settings.at_once), 1)
        self._drawn: dict[str, tuple[str, int]] = {}
        """For each policy and side: the snapshot last drawn, and the episodes that it has left to serve."""

    @property
    def snapshots(self) -> dict[str, PlayerSpec]:
        """The snapshots that are in any policy's pool, by name."""
        return {rival.snapshot.name: rival.snapshot for rivals in self.rivals.values() for rival in rivals}

    def add(self, snapshot: PlayerSpec) -> None:
        """Put a snapshot in every pool. From a full one, the snapshot that matters least leaves."""
        for rivals in self.rivals.values():
            rivals.append(Rival(snapshot))
        if self.payoffs:
            self.payoffs.solve(list(self.snapshots.values()))
            self._drawn.clear()
        if full := [rivals for rivals in self.rivals.values() if len(rivals) > self._settings.pool_size]:
            for rivals in full:
                del rivals[self._least_useful(rivals)]
            if self.payoffs:
                self.payoffs.solve(list(self.snapshots.values()))

    def draw(self, policy: str, side: int) -> PlayerSpec | None:
        """The opponent of a policy that plays `side` for an episode; None for the live policies."""
        rivals = self.rivals[policy]
        if not (self.schedule and rivals) or self.rng.random() < self._latest_share:
            return None
        key = f"{policy}/{side if self.payoffs else ''}"
        name, left = self._drawn.get(key, ("", 0))
        rival = self._find(policy, name) if left else None
        if not rival:
            rival, left = rivals[self.rng.choice(len(rivals), p=self._odds(rivals, side))], self._episodes_per_draw
        self._drawn[key] = rival.snapshot.name, left - 1
        return rival.snapshot

    def record(self, policy: str, snapshot: str, points: float) -> None:
        """Add a game in which the policy earned 1, 0.5 or 0."""
        if rival := self._find(policy, snapshot):
            rival.points, rival.games = rival.points * _RESULT_DECAY + points, rival.games * _RESULT_DECAY + 1

    def state(self) -> dict[str, Any]:
        """The results, payoffs and generator, for a checkpoint. The snapshots are policy files in the run folder."""
        results = {
            policy: [[rival.snapshot.name, rival.points, rival.games] for rival in rivals]
            for policy, rivals in self.rivals.items()
        }
        payoffs = self.payoffs.state() if self.payoffs else []
        return {"results": results, "drawn": self._drawn, "payoffs": payoffs, "rng": self.rng.bit_generator.state}

    def restore(self, state: dict[str, Any], read_snapshot: Callable[[str], PlayerSpec | None]) -> None:
        """Restore a checkpoint's `state`, without the snapshots that have been deleted."""
        for policy, results in state["results"].items():
            for name, points, games in results:
                if snapshot := read_snapshot(name):
                    self.rivals[policy].append(Rival(snapshot, points, games))
        self._drawn, self.rng.bit_generator.state = state["drawn"], state["rng"]
        if self.payoffs and self.snapshots:
            self.payoffs.restore(state["payoffs"])
            self.payoffs.solve(list(self.snapshots.values()))

    def follow(self, state: dict[str, Any], snapshots: Mapping[str, PlayerSpec]) -> None:
        """Copy another pool's snapshots and results, but keep this pool's draws and generator."""
        is_outdated = self.payoffs and self.snapshots.keys() != snapshots.keys()
        own = {"drawn": {} if is_outdated else self._drawn, "rng": self.rng.bit_generator.state}
        for rivals in self.rivals.values():
            rivals.clear()
        self.restore(state | own, snapshots.get)

    def _find(self, policy: str, name: str) -> Rival | None:
        return next((rival for rival in self.rivals[policy] if rival.snapshot.name == name), None)

    def _odds(self, rivals: list[Rival], side: int) -> Array:
        assert self.schedule
        steps, win_rates, games = np.array([(rival.step, rival.win_rate, rival.games) for rival in rivals]).T
        names = [rival.snapshot.name for rival in rivals]
        nash = self.payoffs.odds(names, side=not side) if self.payoffs else None
        with user_code(f"the schedule {self._settings.schedule}"):
            odds: Array = np.asarray(self.schedule.odds(Standings(steps.astype(int), win_rates, games, nash)), float)
        if odds.shape != steps.shape or not (np.isfinite(odds).all() and odds.min() >= 0 and odds.any()):
            raise MarlError(
                f"the schedule {self._settings.schedule} gave the odds {odds}. "
                f"It should give {len(rivals)} numbers that are not negative, and not all 0."
            )
        return odds / odds.sum()

    def _least_useful(self, rivals: list[Rival]) -> int:
        """The index of the snapshot to drop, never the newest: by Nash weight, then difficulty and time covered."""
        steps = np.array([0, *(rival.step for rival in rivals)])
        worth = (steps[2:] - steps[:-2]) / steps[-1] * [1 - rival.win_rate for rival in rivals[:-1]]
        for side in (0, 1) if self.payoffs else ():
            assert self.payoffs
            odds = self.payoffs.odds([rival.snapshot.name for rival in rivals[:-1]], side)
            worth += (odds > 0) + odds
        return int(worth.argmin())
