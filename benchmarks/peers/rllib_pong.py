"""RLlib's Rainbow on two-player Pong, with a policy for each seat."""

import os
from unittest.mock import patch

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Despite its name, this keeps Ray on loopback everywhere.

import numpy as np
import ray
import supersuit
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import register_env
from shared import measure, pong

SEATS = ("first_0", "second_0")

with patch("ray._private.node.Node.start_api_server"):  # It would ask cloud metadata services where it is running.
    ray.init(include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
register_env(
    "pong", lambda _: ParallelPettingZooEnv(supersuit.normalize_obs_v0(supersuit.dtype_v0(pong(), np.float32)))
)
replay = {"type": "MultiAgentPrioritizedEpisodeReplayBuffer", "capacity": 5000, "alpha": 0.5, "beta": 0.4}
network = DefaultModelConfig(
    conv_filters=[[32, 8, 4, "valid"], [64, 4, 2, "valid"], [64, 3, 1, "valid"]], head_fcnet_hiddens=[512]
)
algorithm = (
    DQNConfig()
    .environment("pong")
    .env_runners(num_env_runners=0, rollout_fragment_length=4)
    .multi_agent(policies=set(SEATS), policy_mapping_fn=lambda agent, *_, **__: agent)
    .rl_module(model_config=network)
    .training(
        train_batch_size_per_learner=32,
        num_steps_sampled_before_learning_starts=200,
        replay_buffer_config=replay,
        target_network_update_freq=8000,
        double_q=True,
        dueling=True,
        noisy=True,
        n_step=3,
        num_atoms=51,
    )
    .reporting(min_sample_timesteps_per_iteration=240, min_time_s_per_iteration=0)
    .build_algo()
)


def advance():
    result = algorithm.train()
    trained = sum(result["learners"][seat]["num_module_steps_trained_lifetime"] for seat in SEATS)
    return result["env_runners"]["num_env_steps_sampled_lifetime"], trained


measure(advance)
ray.shutdown()
