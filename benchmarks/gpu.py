"""Both targets for an H100 with 16 cores.

30,000 Pong env steps a second while the Nature network learns from each sample twice, and a self-play policy that beats
`console` within 2 minutes. With `--device cpu`, it only shows that the script runs.
"""

import argparse
import tempfile

import torch
from common import HERE, machine, marl, metrics, show

from marl.processes.resources import usable_cores

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cuda")
parser.add_argument("--minutes", type=float, default=2)
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
options = parser.parse_args()
if options.device == "cuda" and not torch.cuda.is_available():
    parser.error("torch finds no CUDA device")
print(machine(), torch.cuda.get_device_name() if options.device == "cuda" else "and no GPU")

with tempfile.TemporaryDirectory() as home:
    copies = 32 * max(usable_cores() - 1, 1)
    sizes = {"env.copies": copies, "learner.batch_size": 2 * copies, "learner.update_every": copies // 2}
    sizes |= {"learner.replay_steps": 2000 * copies, "evaluation.games": 0}
    flags = [f"--set={key}={value}" for key, value in sizes.items()] + ["--device", options.device]
    run = marl(
        "train", HERE / "same-work/pong-dqn.toml", "--minutes", options.minutes / 4, "--out", f"{home}/speed", *flags
    )
    _, first, *_, last, _ = metrics(run["path"])  # Without the warm-up and the last checkpoint.
    steps, updates = last["step"] - first["step"], last["updates"]["shared"] - first["updates"]["shared"]
    rate, reuse = steps / (last["seconds"] - first["seconds"]), updates * sizes["learner.batch_size"] / (2 * steps)
    print(f"Nature network: {rate:,.0f} env steps/s, each sample trained on {reuse:.2f} times")

    for seed in options.seeds:
        flags = ["--minutes", options.minutes, "--seed", seed, "--device", options.device]
        run = marl("train", "pong", "--out", f"{home}/{seed}", *flags)
        show(f"seed {seed}, {run['step']:,} env steps, against console", marl("match", run["path"], "console"))
