"""Seats learners, fixed players and snapshots for each training episode."""

from collections import defaultdict
from collections.abc import Mapping as Named
from statistics import fmean

from marl.arrays import derive_seed
from marl.env.copies import Episode
from marl.env.spec import GameSpec
from marl.matches.scoring import lead
from marl.policies.entrants import Entrant
from marl.policies.mapping import Mapping
from marl.policies.policy import Policy
from marl.selfplay.pool import Pool, Snapshot


class TrainingDealer:
    """The mapping names a policy for each seat. Against a snapshot, one side stays live, in rotation."""

    def __init__(
        self,
        game: GameSpec,
        mapping: Mapping,
        learners: Named[str, Policy],
        fixed: Named[str, Entrant],
        pool: Pool,
        seed: int,
    ) -> None:
        self._game, self._agents, self._mapping, self._pool = game, game.agents, mapping, pool
        self._learners, self._fixed, self._seed = learners, fixed, seed
        self._fixed_policies: dict[tuple[str, str], Policy | None] = {}
        self._sides = game.sides
        self._challenges: dict[int, tuple[Snapshot, int]] = {}
        self._live_seats: dict[int, list[int]] = {}
        self._figures: dict[str, list[float]] = defaultdict(list)
        self.episodes = self._challenge_count = 0
        for agent, name in mapping.pairs:  # A player that does not fit is refused before training starts.
            if name in fixed:
                self._fixed_policy(name, agent)

    def deal(self, copy: int) -> list[Policy | None]:
        """The policies for the next episode."""
        names = self._mapping.names(self.episodes)
        self.episodes += 1
        policies = [
            self._learners.get(name) or self._fixed_policy(name, agent)
            for agent, name in zip(self._agents, names, strict=True)
        ]
        live = [seat for seat, name in enumerate(names) if name in self._learners]
        sides = sorted({self._sides[seat] for seat in live})
        if len(sides) > 1 and (snapshot := self._pool.draw()):
            challenger = sides[self._challenge_count % len(sides)]
            self._challenge_count += 1
            self._challenges[copy] = (snapshot, challenger)
            for seat in live:
                if self._sides[seat] != challenger:
                    policies[seat] = snapshot.policies[names[seat]]
            live = [seat for seat in live if self._sides[seat] == challenger]
        self._live_seats[copy] = live
        return policies

    def settle(self, episode: Episode) -> None:
        """Enter an episode in the pool's results and in the figures."""
        self._figures["episode_steps"].append(episode.steps)
        for seat in self._live_seats[episode.copy]:
            self._figures[f"return/{self._agents[seat]}"].append(episode.returns[seat])
        if episode.copy in self._challenges:
            snapshot, challenger = self._challenges.pop(episode.copy)
            snapshot.record(points := lead(episode, challenger))
            self._figures["pool/score"].append(points)

    def metrics(self) -> dict[str, float]:
        """Means over the episodes since the last call. Returns are those of live policies only."""
        means = {name: fmean(values) for name, values in self._figures.items()}
        self._figures.clear()
        return means

    def _fixed_policy(self, name: str, agent: str) -> Policy | None:
        if (name, agent) not in self._fixed_policies:
            seed = derive_seed(self._seed, "fixed", agent)
            self._fixed_policies[name, agent] = self._fixed[name].policy(self._game, agent, seed)
        return self._fixed_policies[name, agent]
