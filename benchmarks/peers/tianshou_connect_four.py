"""Tianshou's masked DQN on Connect Four, sized as in its tic-tac-toe tutorial, with a learner in each seat."""

import logging

from pettingzoo.classic import connect_four_v3
from shared import measure
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.multiagent.marl import MultiAgentOffPolicyAlgorithm
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.utils.net.common import Net
from tianshou.utils.torch_utils import policy_within_training_step

COPIES, BATCH = 10, 128  # A batch is split between the two seats' learners.
logging.disable()  # It would warn about its statistics on every step.


def new_env():
    return PettingZooEnv(connect_four_v3.env())


def new_learner(env):
    network = Net(state_shape=(6, 7, 2), action_shape=7, hidden_sizes=[128] * 4)
    policy = DiscreteQLearningPolicy(model=network, action_space=env.action_space, eps_training=0.1)
    return DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-4), n_step_return_horizon=3, target_update_freq=320)


env = new_env()
algorithm = MultiAgentOffPolicyAlgorithm(algorithms=[new_learner(env), new_learner(env)], env=env)
replay = VectorReplayBuffer(20_000, COPIES)
collector = Collector(algorithm, DummyVectorEnv([new_env] * COPIES), replay, exploration_noise=True)
collector.reset()
collector.collect(n_step=200)


def advance():
    with policy_within_training_step(algorithm.policy):
        for _ in range(50):
            collector.collect(n_step=COPIES)
            algorithm.update(replay, BATCH)
    return collector.collect_step, collector.collect_step // COPIES * BATCH


measure(advance)
