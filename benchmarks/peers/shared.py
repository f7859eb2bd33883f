"""What the peers' scripts share."""

import json
import sys
import time
from pathlib import Path


def pong_game(console=False):
    """Pong for two, or for one against the cartridge's own player."""
    import ale_py
    from pettingzoo.atari import pong_v3
    from pettingzoo.atari.base_atari_env import ParallelAtariEnv

    roms = Path(ale_py.__file__).parent
    if console:
        return ParallelAtariEnv(game="pong", num_players=1, mode_num=2, auto_rom_install_path=roms)
    return pong_v3.parallel_env(auto_rom_install_path=roms)


def atari_pipeline(env):
    """SuperSuit's usual one. It has no agent indicator, whose channels would cost the peer more."""
    import supersuit

    env = supersuit.frame_skip_v0(supersuit.max_observation_v0(env, 2), 4)
    env = supersuit.resize_v1(supersuit.color_reduction_v0(env, "full"), 84, 84)
    return supersuit.frame_stack_v1(supersuit.clip_reward_v0(env), 4)


def pong():
    return atari_pipeline(pong_game())


def window(advance, seconds, first):
    """`advance` trains a while, and gives the env steps and the samples trained on so far. `first` was its last."""
    start, last = time.perf_counter(), advance()
    while time.perf_counter() - start < seconds:
        last = advance()
    steps, samples = (after - before for before, after in zip(first, last, strict=True))
    return {"rate": steps / (time.perf_counter() - start), "samples": samples / steps}, last


def measure(advance):
    """Warm up, and then answer each number of seconds on stdin with the JSON line of a window that long."""
    last = advance()
    for seconds in sys.stdin:
        figures, last = window(advance, float(seconds), last)
        print(json.dumps(figures), flush=True)
