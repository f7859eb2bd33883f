"""What the peers' scripts share. Each is given the seconds to measure for, and prints one JSON line last."""

import json
import sys
import time
from pathlib import Path

SECONDS = float(sys.argv[1])


def pong():
    """SuperSuit's usual Atari pipeline. It has no agent indicator, whose channels would cost the peer more."""
    import ale_py
    import supersuit
    from pettingzoo.atari import pong_v3

    env = pong_v3.parallel_env(auto_rom_install_path=Path(ale_py.__file__).parent)
    env = supersuit.frame_skip_v0(supersuit.max_observation_v0(env, 2), 4)
    env = supersuit.resize_v1(supersuit.color_reduction_v0(env, "full"), 84, 84)
    return supersuit.frame_stack_v1(supersuit.clip_reward_v0(env), 4)


def measure(advance):
    """`advance` trains a while, and gives the env steps and the samples trained on so far. The first warms up."""
    first, start = advance(), time.perf_counter()
    last = advance()
    while time.perf_counter() - start < SECONDS:
        last = advance()
    steps, samples = (after - before for before, after in zip(first, last, strict=True))
    print(json.dumps({"rate": steps / (time.perf_counter() - start), "samples": samples / steps}))
