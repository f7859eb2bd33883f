"""Two-player Pong at 84x84 on one core: the bare emulator, our pipeline, and SuperSuit's.

Both pipelines take the maximum of 2 frames, skip 4, turn grey, resize, stack 4 and add an indicator.
Targets: 7 times SuperSuit's rate, and 70% of the emulator's. All three take turns, and each reports its median round.
"""

import numpy as np
import supersuit
from common import machine
from timing import RandomTable, bare_emulator, rates

from marl.env.catalog import make_env
from marl.env.settings import EnvSettings

rng = np.random.default_rng(0)
OURS = {
    "frame_skip": 4,
    "grayscale": True,
    "max_pool": True,
    "resize": [84, 84],
    "frame_stack": 4,
    "perspective": "indicator",
}


def supersuit_pipeline():
    env = supersuit.frame_skip_v0(supersuit.max_observation_v0(make_env(EnvSettings(id="pong"), []), 2), 4)
    env = supersuit.resize_v1(supersuit.color_reduction_v0(env, "full"), 84, 84)
    env = supersuit.agent_indicator_v0(supersuit.frame_stack_v1(env, 4))
    env.reset(seed=1)

    def play():
        env.step({agent: rng.integers(6) for agent in env.agents})
        if not env.agents:
            env.reset()
        return 1

    return play


print(machine())
emulator, ours, theirs = rates(bare_emulator(), RandomTable("pong", OURS).play, supersuit_pipeline())
print(f"env steps/s: emulator {emulator:,.0f}, marl {ours:,.0f}, SuperSuit {theirs:,.0f}")
print(f"marl runs at {ours / emulator:.0%} of the emulator's rate, and {ours / theirs:.1f} times SuperSuit's")
