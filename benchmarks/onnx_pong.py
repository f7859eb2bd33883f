"""An exported model against Pong's console, without marl. Target: it wins 90% of the games.

marl export pretrained:pong --out pong.onnx
python benchmarks/onnx_pong.py pong.onnx
"""

import argparse
import json
import sys
import time
from pathlib import Path

import ale_py
import numpy as np
import onnxruntime
from pettingzoo.atari.base_atari_env import ParallelAtariEnv

ONE_PLAYER_MODE, STICKY_ACTIONS = 2, 0.25


def play(model, seed, frames):
    """The model's points less the console's in one game, and the seconds that each call of the model took."""
    about = json.loads(model.get_modelmeta().custom_metadata_map["marl"])
    roms = Path(ale_py.__file__).parent
    env = ParallelAtariEnv("pong", 1, ONE_PLAYER_MODE, max_cycles=frames, auto_rom_install_path=roms)
    (agent,), rng = env.possible_agents, np.random.default_rng(seed)
    screen = previous = env.reset(seed=seed)[0][agent]
    state = {name: np.full(own["shape"], own["start"], own["dtype"]) for name, own in about["state"].items()}
    mask, held, margin, seconds = np.ones(about["inputs"]["action_mask"]["shape"], np.int8), 0, 0, []
    while env.agents:
        seen = {"observation": screen, "action_mask": mask} | (
            {"previous": previous} if about["needs_previous"] else {}
        )
        start = time.process_time()
        outputs = dict(zip(about["outputs"], model.run(None, seen | state), strict=True))
        seconds.append(time.process_time() - start)
        state = {name: outputs[own["next"]] for name, own in about["state"].items()}
        for _ in range(about["frame_skip"]):
            if env.agents:
                held = held if rng.random() < STICKY_ACTIONS else int(outputs["action"])
                observations, rewards, *_ = env.step({agent: held})
                previous, screen, margin = screen, observations[agent], margin + int(rewards[agent])
    return margin, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--games", type=int, default=10)
    parser.add_argument("--frames", type=int, default=100_000, help="The frames after which a game is cut.")
    options, one_thread = parser.parse_args(), onnxruntime.SessionOptions()
    one_thread.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(options.model, one_thread)
    margins, seconds = zip(*(play(model, seed, options.frames) for seed in range(options.games)), strict=True)
    assert not {"marl", "torch"} & set(sys.modules)
    wins, milliseconds = sum(margin > 0 for margin in margins), 1000 * np.concatenate(seconds).mean()
    print(json.dumps({"wins": wins, "margins": margins, "milliseconds_a_call": round(milliseconds, 2)}))
    sys.exit(wins < 0.9 * options.games)


if __name__ == "__main__":
    main()
