"""Everyone who plays in training, set up alike beside the learners and on rollout workers."""

import logging
from dataclasses import replace

import numpy as np

from marl.arrays import derive_seed
from marl.config.settings import Config
from marl.learners.base import Clock, Context, Learner
from marl.learners.registry import load_algorithm
from marl.matches.conditions import MOST_STEPS, SHORT_GAME, Conditions
from marl.policies.lineup import Lineup
from marl.policies.mapping import Mapping
from marl.policies.player_spec import PlayerSpec
from marl.probing.inference import ENOUGH_SAMPLES, infer
from marl.replay.buffer import TrajectoryBuffer
from marl.selfplay.matchmaker import TrainingMatchmaker, exploiter_of
from marl.selfplay.payoffs import PayoffTable
from marl.selfplay.pool import Pool
from marl.training.scheduler import Scheduler
from marl.vector.spec import VectorSpec


class PolicySet:
    """The learners, the pool of their snapshots, and the matchmaker that seats them and the fixed players."""

    def __init__(
        self,
        config: Config,
        spec: VectorSpec,
        mapping: Mapping,
        fixed: dict[str, PlayerSpec],
        buffer: TrajectoryBuffer,
        clock: Clock,
    ) -> None:
        self._config, self._game, self._mapping, self._clock, self.fixed = (config, spec.game, mapping, clock, fixed)
        here = {
            name: PlayerSpec(own.name, own.lineup and own.lineup.frozen().to(config.device))
            for name, own in fixed.items()
        }
        seed, selfplay = config.seed, config.selfplay
        payoffs = PayoffTable(self._conditions(derive_seed(seed, "payoffs"), MOST_STEPS), selfplay.payoff_games)
        self.pool = Pool(selfplay, mapping.policies, len(spec.own_copies), derive_seed(seed, "pool"), payoffs)
        shares = [(name, name, 1.0) for name in mapping.policies]
        if self.pool.schedule and self.pool.schedule.has_exploiters:
            shares += [(exploiter_of(name), name, selfplay.exploiter_share) for name in mapping.policies]
        self.learners: dict[str, Learner] = {}
        self.schedulers: dict[str, Scheduler] = {}
        """The scheduler of each learner that has scheduled settings."""
        for name, policy, share in shares:
            view = buffer.views[spec.game.agents.index(mapping.policies[policy])]
            own, chosen = derive_seed(seed, "learner", name), config.of_policy(policy)
            settings, network = chosen.learner, chosen.network
            context = Context(name, buffer, view, network, clock, spec.copies, config.device, own, share, config.record)
            if settings.schedules:
                scheduler = self.schedulers[name] = Scheduler(settings, clock)
                settings, context = scheduler.settings, replace(context, revision=scheduler.revision)
            self.learners[name] = load_algorithm(settings.algo)(settings, context)
        self.matchmaker = TrainingMatchmaker(
            spec.game, mapping, self.learners, here, self.pool, selfplay, derive_seed(seed, "dealer")
        )

    def follow_schedules(self) -> None:
        """Bring every scheduled setting up to the clock."""
        for scheduler in self.schedulers.values():
            scheduler.update()

    def conditions(self, seed: int) -> Conditions:
        """The conditions of evaluation, whose games may last as long as any has in training."""
        return self._conditions(seed, max(2 * self.matchmaker.longest_episode, SHORT_GAME))

    def learn_kind_of_game(self) -> None:
        """Where random play could not tell what kind of game it is, let the episodes of training tell."""
        game, returns = self._game, np.array(self.matchmaker.recent_returns)
        if game.description.kind != "unsure" or len(returns) < ENOUGH_SAMPLES:
            return
        found = infer(returns, [game.description.sides], game.description.sides, are_episodes=True)
        self._game = replace(game, description=found)
        if found.kind == "contest" and any(
            len({found.sides[own] for own in seat}) > 1 for seat in game.members.values()
        ):
            logging.getLogger("marl").warning(
                "marl: the game turned out to be a contest, and rivals were trained as one team. "
                "Train again with --set game.kind=contest."
            )

    def _conditions(self, seed: int, usual_steps: int) -> Conditions:
        game, config = replace(self._game, team_spaces={}), self._config
        max_steps = config.evaluation.max_steps or (SHORT_GAME if game.family.has_long_games else usual_steps)
        return Conditions(game, config.pipeline, seed, max_steps=max_steps)

    def live_lineup(self) -> Lineup:
        """The policies, which go on changing as training does."""
        config, mapping, game = self._config, self._mapping, self._game
        learners = [self.learners[name] for name in mapping.policies]
        is_stochastic = any(learner.network.is_stochastic for learner in learners)
        epsilon = 0.0 if is_stochastic else learners[0].final_epsilon  # Beside one that samples, a Q-learner is greedy.
        return Lineup(
            config.env,
            config.pipeline,
            config.network,
            config.learner.algo,
            networks={name: self.learners[name].network for name in mapping.policies},
            seating=mapping.seating(),
            fixed=mapping.fixed_seats(),
            step=self._clock.step,
            agents=list(game.agent_spaces),
            teams=game.teams,
            game=game.description.settings(list(game.agent_spaces)),
            samples=is_stochastic if config.sample == "auto" else config.sample,
            epsilon=epsilon,
            trained_as=mapping.trained_as(),
            algos={name: own.learner.algo for name, own in config.policies.items()},
        )

    def start_from(self, source: PlayerSpec) -> None:
        """Give each learner the weights that a trained player has for its seat."""
        for name, seat in self._mapping.policies.items():
            for learner in filter(None, map(self.learners.get, (name, exploiter_of(name)))):
                learner.start_from(source.network(self._game, seat))
