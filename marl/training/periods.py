"""A run is cut into periods. At the end of each, its policies are frozen and join the pool."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from marl.env.spec import GameSpec
from marl.learners.base import Learner
from marl.networks.network import Network
from marl.policies.lineup import Lineup
from marl.policies.player_spec import PlayerSpec
from marl.selfplay.matchmaker import exploiter_of
from marl.selfplay.pool import Pool
from marl.selfplay.settings import SelfPlaySettings

_GAMES_FOR_A_WIN_RATE = 10


class Periods:
    """Takes the snapshots, and starts the next exploiter or best response where the schedule has those."""

    def __init__(
        self, settings: SelfPlaySettings, pool: Pool, learners: Mapping[str, Learner], live: Callable[[], Lineup]
    ) -> None:
        self._settings, self._pool, self._learners, self._live = settings, pool, learners, live
        self._period = self.taken = 0
        self.newest = ""
        """The name of the last snapshot of the main policies."""

    def start(self, step: int, progress: float) -> None:
        """Begin in the period that holds this step."""
        self._period = int(self._position(step, progress))

    def learning_progress(self, step: int, progress: float) -> float:
        """What the learners' schedules follow: the run, or each period where that trains one best response."""
        restarts = self._pool.payoffs and not self._settings.snapshot_win_rate and progress < 1
        return self._position(step, progress) % 1 if restarts else progress

    def advance(self, step: int, progress: float) -> list[PlayerSpec]:
        """The snapshots that are taken now, if a period has ended."""
        before, self._period = self._period, int(self._position(step, progress))
        if not (self._has_won() if self._settings.snapshot_win_rate and self.newest else self._period > before):
            return []
        live = self._live()
        taken, self.newest = [PlayerSpec(str(step), live.frozen())], str(step)
        self.taken += 1
        if (
            self._pool.schedule
            and self._pool.schedule.has_exploiters
            and not self.taken % self._settings.exploiter_periods
        ):
            networks = {name: self._learners[exploiter_of(name)].network for name in live.networks}
            taken.insert(0, PlayerSpec(exploiter_of(str(step)), replace(live, networks=networks).frozen()))
            for name, network in live.networks.items():
                self._learners[exploiter_of(name)].start_from(network)
        for snapshot in taken:
            self._pool.add(snapshot)
        if self._pool.payoffs:
            for learner in self._learners.values():
                learner.forget()
        return taken

    def _position(self, step: int, progress: float) -> float:
        every = self._settings.snapshot_every
        return step / every if every else progress * self._settings.snapshots

    def _has_won(self) -> bool:
        return any(
            rival.games >= _GAMES_FOR_A_WIN_RATE and rival.win_rate >= self._settings.snapshot_win_rate
            for rivals in self._pool.rivals.values()
            for rival in rivals[-1:]
        )


def nash_lineup(live: Lineup, pool: Pool, game: GameSpec) -> Lineup:
    """The Nash mixture of the pool's payoff table, as one player. Its policies are named POLICY@STEP."""
    assert pool.payoffs
    snapshots = {name: snapshot.lineup for name, snapshot in pool.snapshots.items() if snapshot.lineup}
    networks: dict[str, Network] = {}
    seating, mixture = dict(live.seating), []
    for side in sorted(set(game.sides)):
        seats = [seat for seat, leader in zip(game.seats, game.leaders, strict=True) if game.sides[leader] == side]
        choices = []
        for (name, lineup), odds in zip(snapshots.items(), pool.payoffs.odds(list(snapshots), side), strict=True):
            if odds:
                policies = {seat: str(lineup.seating[seat]) for seat in seats}
                networks |= {f"{policy}@{name}": lineup.networks[policy] for policy in policies.values()}
                choices.append((float(odds), {seat: f"{policy}@{name}" for seat, policy in policies.items()}))
        mixture.append(choices)
        seating |= max(choices, key=lambda choice: choice[0])[1]
    return replace(live, networks=networks, seating=seating, mixture=mixture)
