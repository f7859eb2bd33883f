"""Stable-Baselines3 on two-player Pong, as in PettingZoo's tutorial. The argument is dqn or ppo."""

import sys

import supersuit
from shared import measure, pong
from stable_baselines3 import DQN, PPO


def games(count):
    return supersuit.concat_vec_envs_v1(
        supersuit.pettingzoo_env_to_vec_env_v1(pong()), count, num_cpus=1, base_class="stable_baselines3"
    )


if sys.argv[1] == "dqn":
    model = DQN("CnnPolicy", games(2), buffer_size=20_000, learning_starts=400, batch_size=32, train_freq=1)
    agent_steps, samples_per_update = 600, 32
else:
    model = PPO("CnnPolicy", games(8), n_steps=128, n_epochs=4, batch_size=512)
    agent_steps = samples_per_update = 16 * 128  # PPO counts its epochs as updates.


def advance():
    model.learn(agent_steps, reset_num_timesteps=False)
    return model.num_timesteps // 2, model._n_updates * samples_per_update


measure(advance)
