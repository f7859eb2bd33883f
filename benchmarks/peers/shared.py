"""What the peers' scripts share. Each is given the seconds to measure for, and prints one JSON line last."""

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


def measure(advance):
    """`advance` trains a while, and gives the env steps and the samples trained on so far. The first warms up."""
    first, start = advance(), time.perf_counter()
    last = advance()
    while time.perf_counter() - start < float(sys.argv[1]):
        last = advance()
    steps, samples = (after - before for before, after in zip(first, last, strict=True))
    print(json.dumps({"rate": steps / (time.perf_counter() - start), "samples": samples / steps}))
