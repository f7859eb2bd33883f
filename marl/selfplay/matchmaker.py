"""Seats learners, fixed players and snapshots for each training episode."""

from collections import defaultdict, deque
from collections.abc import Callable
from collections.abc import Mapping as Named
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from marl.arrays import derive_seed
from marl.env.spec import GameSpec
from marl.matches.scoring import Played
from marl.policies.mapping import Mapping
from marl.policies.player_spec import PlayerSpec
from marl.policies.policy import Policy, RandomPolicy
from marl.selfplay.pool import Pool
from marl.selfplay.settings import SelfPlaySettings
from marl.vector.sub_env import Episode

_USUAL_SCORE_RATE = 0.01
_RETURNS_KEPT = 1000


def exploiter_of(name: str) -> str:
    """The name of a policy's exploiter, or of its snapshot."""
    return f"{name}-exploiter"


@dataclass(frozen=True)
class _Matchup:
    episode: int
    names: list[str]
    challenger: int | None = None
    """The one side that stays with the learner, against `rival`, or that goes to an exploiter if there is none."""
    rival: PlayerSpec | None = None


class TrainingMatchmaker:
    """Assigns the mapping's policy to each seat. Against a snapshot, one side stays live, in rotation."""

    def __init__(
        self,
        game: GameSpec,
        mapping: Mapping,
        learners: Named[str, Policy],
        fixed: Named[str, PlayerSpec],
        pool: Pool,
        settings: SelfPlaySettings,
        seed: int,
    ) -> None:
        """`fixed` has the mapping's fixed players, and any `settings.opponent`."""
        self._game, self._mapping, self._pool, self._settings = game, mapping, pool, settings
        self._learners, self._fixed, self._seed = learners, fixed, seed
        self._seats = [(name, derive_seed(seed, "fixed", name)) for name in game.seats]
        self._sides = [game.sides[leader] for leader in game.leaders]
        self._agents, self._members = list(game.agent_spaces), list(game.members.values())
        self._is_even_contest = game.is_contest and len(set(game.seats.values())) == 1
        self._rng = np.random.default_rng(derive_seed(seed, "sampling"))
        """The generator of all snapshots and fixed players that sample their actions."""
        self.longest_episode = 0
        """The most env steps of any episode that ended by the env's own rules."""
        self.recent_returns: deque[list[float]] = deque(maxlen=_RETURNS_KEPT)
        self._matchups: dict[int, _Matchup] = {}
        self._usual_scores: dict[str, float] = {}
        self._figures: dict[str, list[float]] = defaultdict(list)
        self.episodes = self._challenges = 0
        self.number_of: Callable[[int], int] = int
        """An episode's number, from how many came before it here. Rollout workers share the numbers out."""
        # A player that does not fit is refused here, before training starts.
        pairs = [*mapping.pairs, *((seat, settings.opponent) for seat in game.seats)]
        players = [
            fixed[name].policy(game, seat, dict(self._seats)[seat], self._rng) for seat, name in pairs if name in fixed
        ]
        self._randoms = [policy for policy in dict.fromkeys(players) if isinstance(policy, RandomPolicy)]

    def assign(self, copy: int) -> list[Policy | None]:
        """The policies for the next episode."""
        matchup = _Matchup(number := self.number_of(self.episodes), self._mapping.names(number))
        self.episodes += 1
        sides = sorted({side for side, name in zip(self._sides, matchup.names, strict=True) if name in self._learners})
        if len(sides) > 1:
            matchup = self._challenge(matchup, sides[self._challenges % len(sides)])
            self._challenges += matchup.challenger is not None
        self._matchups[copy] = matchup
        return self.seated(copy)

    def seated(self, copy: int) -> list[Policy | None]:
        """The policies of the episode that `copy` is playing."""
        matchup = self._matchups[copy]
        policies: list[Policy | None] = []
        drawn: dict[int, PlayerSpec] = {}
        for (seat, seed), side, name in zip(self._seats, self._sides, matchup.names, strict=True):
            player = self._fixed.get(name) if name not in self._learners else None
            if not player and matchup.rival and side != matchup.challenger:
                player = matchup.rival if self._settings.opponent else matchup.rival.playing(name)
            if not player:
                is_exploiter = side == matchup.challenger and not matchup.rival
                policies.append(self._learners[exploiter_of(name) if is_exploiter else name])
                continue
            if player.lineup and player.lineup.mixture:
                rng = np.random.default_rng([self._seed, matchup.episode, len(drawn)])
                player = drawn.setdefault(id(player), player.drawn(rng))
            policies.append(player.policy(self._game, seat, seed, self._rng))
        return policies

    def record_episode(self, episode: Episode) -> None:
        """Enter an episode in the pool's results and in the figures."""
        matchup = self._matchups[episode.copy]
        self._figures["episode_steps"].append(episode.steps)
        if not episode.is_cut:
            self.longest_episode = max(self.longest_episode, episode.steps)
            self.recent_returns.append(episode.returns)
        for side, name, members in zip(self._sides, matchup.names, self._members, strict=True):
            if name in self._learners and (side == matchup.challenger) == bool(matchup.rival):
                episode.learning.extend(members)
                for agent in members:
                    self._figures[f"return/{self._agents[agent]}"].append(episode.returns[agent])
        if matchup.challenger is not None:
            policy = self._policy_of(matchup, matchup.challenger)
            played = Played(episode, (matchup.challenger,))
            if self._game.is_contest:
                self._figures["pool/score" if matchup.rival else "exploiter/score"].append(played.lead)
            if matchup.rival:
                self._pool.record(policy, matchup.rival.name, self._points(played, policy))

    def metrics(self) -> dict[str, float]:
        """Means over the episodes since the last call. Returns are those of live policies only."""
        means = {name: fmean(values) for name, values in self._figures.items()}
        self._figures.clear()
        return means

    @property
    def rivals_in_play(self) -> set[str]:
        """The names of the opponents that are in the middle of an episode."""
        return {matchup.rival.name for matchup in self._matchups.values() if matchup.rival}

    def state(self) -> dict[str, Any]:
        """Who is playing, and all that decides who plays next."""
        matchups = [[copy, *self.matchup_state(copy)] for copy in self._matchups]
        randoms = [policy.rng.bit_generator.state for policy in self._randoms]
        draws = {"randoms": randoms, "sampling": self._rng.bit_generator.state}
        return {"matchups": matchups, "challenges": self._challenges, "usual_scores": self._usual_scores} | draws

    def restore(self, state: dict[str, Any], read_snapshot: Callable[[str], PlayerSpec | None]) -> None:
        """Restore who is playing. The live policies stand in for a snapshot that has been deleted."""
        self._challenges, self._usual_scores = state["challenges"], state["usual_scores"]
        self._rng.bit_generator.state = state["sampling"] or self._rng.bit_generator.state
        for policy, rng in zip(self._randoms, state["randoms"], strict=True):
            policy.rng.bit_generator.state = rng
        for copy, *note in state["matchups"]:
            self.restore_matchup(copy, note, read_snapshot)

    def matchup_state(self, copy: int) -> list[Any]:
        """The matchup that `copy` is playing, as plain values."""
        matchup = self._matchups[copy]
        return [matchup.episode, matchup.challenger, matchup.rival and matchup.rival.name]

    def restore_matchup(self, copy: int, note: list[Any], read_snapshot: Callable[[str], PlayerSpec | None]) -> None:
        """Set the matchup that `copy` is playing, from what `matchup_state` gave."""
        episode, challenger, name = note
        rival = name and (self._fixed[opponent] if (opponent := self._settings.opponent) else read_snapshot(name))
        side = None if challenger is None or (name and not rival) else self._game.sides[challenger]
        self._matchups[copy] = _Matchup(episode, self._mapping.names(episode), side, rival)

    def _challenge(self, matchup: _Matchup, side: int) -> _Matchup:
        pool, settings = self._pool, self._settings
        if settings.opponent:
            return _Matchup(matchup.episode, matchup.names, side, self._fixed[settings.opponent])
        if pool.schedule and pool.schedule.has_exploiters and pool.rng.random() < settings.exploiter_share:
            return _Matchup(matchup.episode, matchup.names, side)
        rival = pool.draw(self._policy_of(matchup, side), side)
        return _Matchup(matchup.episode, matchup.names, side, rival) if rival else matchup

    def _policy_of(self, matchup: _Matchup, side: int) -> str:
        seats = zip(self._sides, matchup.names, strict=True)
        return next(name for its_side, name in seats if its_side == side and name in self._learners)

    def _points(self, played: Played, policy: str) -> float:
        """Outside a contest of like roles, a game counts as won if the policy earned more than it usually does."""
        if self._is_even_contest:
            return played.lead
        score = played.episode.scores[played.own[0]]
        usual = self._usual_scores.setdefault(policy, score)
        self._usual_scores[policy] += _USUAL_SCORE_RATE * (score - usual)
        return (1 + float(np.sign(score - usual))) / 2
