"""The rollout workers of a run, as Ray actors. One that is lost is replaced."""

import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from marl.arrays import derive_seed
from marl.config.packing import bundle_of
from marl.config.settings import Config
from marl.errors import MarlError
from marl.learners.base import Clock
from marl.policies.player_spec import PlayerSpec
from marl.processes.ray_jobs import ATTEMPTS, lost
from marl.rollouts.fragment import Briefing, Fragment
from marl.training.policy_set import PolicySet
from marl.training.rollout_worker import Post, RolloutWorker
from marl.vector.vector_env import split_evenly


@dataclass
class _Hand:
    actor: Any
    post: Post
    node: Any
    """The promise of its node's id."""
    snapshots: set[str] = field(default_factory=set)
    """Those that it has."""
    answer: Any = None


class WorkerGroup:
    """All workers play a fragment at the same time, with the same weights, so no result depends on who is faster."""

    def __init__(self, config: Config, policy_set: PolicySet, seats: int, began: int) -> None:
        """`seats` are those of one copy, and `began` is the env step of this launch."""
        self._policy_set, self._settings = policy_set, config.model_dump(mode="json")
        self._bundle = ray.put(bundle_of(config, policy_set.fixed, is_whole_run=False))
        shares = split_evenly(range(config.env.copies), config.workers)
        cpus = int(ray.available_resources().get("CPU", 0) >= len(shares))  # None at all, rather than wait for ever.
        self._hands = []
        for number, copies in enumerate(shares):
            rounds = range(policy_set.matchmaker.episodes + number * seats, sys.maxsize, len(shares) * seats)
            post = Post(copies, rounds, 0, derive_seed(config.seed, "rollouts", began, number))
            self._hands.append(self._hire(post, cpus))
        self.snapshots: dict[str, PlayerSpec] = {}
        """Those that the fragment under way may seat."""
        self.losses, self.seconds_waited = 0, 0.0

    def order(self, steps: int, clock: Clock) -> None:
        """Have the next fragment played, with the weights and the pool as they are now."""
        learners = {name: learner.briefing() for name, learner in self._policy_set.learners.items()}
        self._briefing = ray.put(Briefing(steps, clock, learners, self._policy_set.pool.state()))
        self.snapshots = self._policy_set.pool.snapshots
        for hand in self._hands:
            self._ask(hand)

    def collect(self) -> Fragment:
        """Wait for the fragment that was ordered."""
        start, parts = time.perf_counter(), dict[int, Fragment]()
        for attempt in range(1, ATTEMPTS + 1):
            for number in [number for number in range(len(self._hands)) if number not in parts]:
                try:
                    parts[number] = self._answer(self._hands[number])
                except ray.exceptions.RayError as error:
                    if attempt == ATTEMPTS:
                        raise lost(error) from None
                    self.losses += attempt == 1
                    self._hands[number] = self._stand_in(self._hands[number])
                    self._ask(self._hands[number])
        self.seconds_waited += time.perf_counter() - start
        return Fragment.join([parts[number] for number in sorted(parts)])

    def close(self) -> None:
        """End the workers."""
        for hand in self._hands:
            ray.kill(hand.actor)

    def _hire(self, post: Post, cpus: float, place: Any = "SPREAD") -> _Hand:
        remote: Any = ray.remote(num_cpus=cpus, scheduling_strategy=place)(RolloutWorker)
        actor = remote.remote(self._bundle, self._settings, post)
        return _Hand(actor, post, actor.node.remote())

    def _stand_in(self, hand: _Hand) -> _Hand:
        """On the same node if that is still there. It asks for no CPU, since there may be none left to wait for."""
        ray.kill(hand.actor)
        post = replace(hand.post, seed=derive_seed(hand.post.seed, "stand-in"))
        with suppress(ray.exceptions.RayError):
            return self._hire(post, 0, NodeAffinitySchedulingStrategy(ray.get(hand.node), soft=True))
        return self._hire(post, 0)

    def _ask(self, hand: _Hand) -> None:
        states = {
            name: snapshot.lineup.state() if snapshot.lineup and name not in hand.snapshots else None
            for name, snapshot in self.snapshots.items()
        }
        hand.answer, hand.snapshots = hand.actor.play.remote(self._briefing, states), {*states}

    def _answer(self, hand: _Hand) -> Fragment:
        answer: Fragment | MarlError = ray.get(hand.answer)
        if isinstance(answer, MarlError):
            raise answer
        hand.post = replace(hand.post, episodes=hand.post.episodes + len(answer.matchups))
        return answer
