"""Stable-Baselines3's PPO in self-play Pong, and its margin against the console at the minutes that are named.

It has the Atari settings of its own zoo, and what marl has too: sticky actions, and a mirror for the left seat.
Arguments: a folder for its snapshots, the games to judge each on, and the minutes. The last line printed is JSON.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import supersuit
from shared import atari_pipeline, pong_game
from stable_baselines3 import PPO

folder, games, minutes = Path(sys.argv[1]), int(sys.argv[2]), [float(minute) for minute in sys.argv[3:]]


def sticky(env):
    game = env.unwrapped
    game.ale.setFloat(b"repeat_action_probability", 0.25)  # It takes effect when a seeded reset loads the ROM.
    env.reset(seed=1)
    return env


def train():
    def mirrored(screen, _space, agent):
        return screen[:, ::-1] if agent == "second_0" else screen

    env = supersuit.observation_lambda_v0(atari_pipeline(pong_game()), mirrored, lambda space: space)
    copies = supersuit.concat_vec_envs_v1(
        supersuit.pettingzoo_env_to_vec_env_v1(env), 4, num_cpus=1, base_class="stable_baselines3"
    )
    for seed, copy in enumerate(copies.venv.vec_envs, start=1):
        copy.par_env.unwrapped.ale.setFloat(b"repeat_action_probability", 0.25)
        copy.reset(seed=seed)
    start = time.perf_counter()
    model = PPO(
        "CnnPolicy",
        copies,
        n_steps=128,
        n_epochs=4,
        batch_size=256,
        learning_rate=lambda _: 2.5e-4 * max(0.0, 1 - (time.perf_counter() - start) / 60 / minutes[-1]),
        clip_range=0.1,
        ent_coef=0.01,
    )
    for minute in minutes:
        while time.perf_counter() - start < minute * 60:
            model.learn(8 * 128, reset_num_timesteps=False)
        model.save(folder / f"{minute:g}.zip")


def margin(model, env):
    screens, _ = env.reset()
    while env.agents:
        screens, *_ = env.step({"first_0": int(model.predict(screens["first_0"])[0])})
    left, right = env.unwrapped.ale.getRAM()[13:15].astype(int)
    return right - left


if not (folder / f"{minutes[-1]:g}.zip").exists():
    train()
console, curve = atari_pipeline(sticky(pong_game(console=True))), []
for minute in minutes:
    model = PPO.load(folder / f"{minute:g}.zip")
    margins = [margin(model, console) for _ in range(games)]
    curve.append({"minutes": minute, "step": model.num_timesteps // 2, "margin": float(np.mean(margins))})
print(json.dumps(curve))
