"""Times marl beside each peer on the same work, in turn, and records each row in results.json and docs/speed.md.

The peers are installed into a venv of their own on the first run. With other `--seconds` or `--rounds`, it only prints.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import results
from common import HERE, machine, peers_python, provenance
from peers.shared import window

import marl

ROWS = {
    "pong-dqn": ("Pong, DQN, Nature network", "Stable-Baselines3 with SuperSuit", "sb3_pong.py dqn", 2.5),
    "pong-ppo": ("Pong, PPO, Nature network", "Stable-Baselines3 with SuperSuit", "sb3_pong.py ppo", 3.5),
    "pong-rainbow": ("Pong, Rainbow, a policy a seat", "RLlib", "rllib_pong.py", 4),
    "connect-four-dqn": ("Connect Four, masked DQN", "Tianshou", "tianshou_connect_four.py", 3),
    "simple-spread-mappo": ("simple_spread, MAPPO", "BenchMARL", "benchmarl_spread.py", 3),
}
SECONDS, ROUNDS = 4, 5


@contextmanager
def theirs(script):
    """A function that measures one window of the peer's training. In between, its process waits."""
    name, *arguments = script.split()
    command, pipe = [peers_python(options.venv), HERE / "peers" / name, *arguments], subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True) as peer,
    ):

        def measure():
            with suppress(BrokenPipeError):  # Then the peer's own error says more.
                os.write(peer.stdin.fileno(), f"{options.seconds}\n".encode())
            for line in peer.stdout:
                if line.startswith('{"rate"'):
                    return json.loads(line)
            errors.seek(0)
            sys.exit(errors.read())

        yield measure


@contextmanager
def ours(name, **learner):
    """The same for marl. Like a peer's, a window reaches from the end of one round of updates to the end of another."""
    with marl.Trainer(HERE / "same-work" / f"{name}.toml", learner=learner) as trainer:

        def advance():
            before = trainer.updates
            while trainer.updates == before:
                trainer.step()
            return trainer.clock.step, sum(trainer.updates.values()) * trainer.config.learner.batch_size

        def measure():
            nonlocal last
            figures, last = window(advance, options.seconds, last)
            return figures

        while (last := advance())[0] < 300:
            pass
        yield measure


def figures_of(name):
    """The machine's speed drifts, so each ratio is taken within a round, and then the median."""
    work, peer, script, target = ROWS[name]
    with theirs(script) as other, ours(name) as usual, ours(name, precision="fp32") as plain:
        rounds = [(other(), usual(), plain()) for _ in range(options.rounds)]
    samples, rates = (
        [round(median(each[side][key] for each in rounds), 1) for side in (0, 1)] for key in ("samples", "rate")
    )
    ratios, fp32_ratios = ([round(each[side]["rate"] / each[0]["rate"], 2) for each in rounds] for side in (1, 2))
    return {
        "work": work,
        "peer": peer,
        "target": target,
        "samples": samples,
        "rates": rates,
        "ratio": median(ratios),
        "range": [min(ratios), max(ratios)],
        "fp32_ratio": median(fp32_ratios),
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", nargs="*", choices=list(ROWS), help="by default all")
parser.add_argument("--seconds", type=float, default=SECONDS, help="the least time that each is measured in a round")
parser.add_argument("--rounds", type=int, default=ROUNDS)
parser.add_argument("--venv", type=Path, default=HERE / "peers" / ".venv")
options = parser.parse_args()
print(machine())
for name in options.rows or ROWS:
    origin, figures = provenance(), figures_of(name)
    print(name, json.dumps(figures), flush=True)
    if (options.seconds, options.rounds) == (SECONDS, ROUNDS):
        section = "peers-with-bf16" if origin["machine"].endswith("with bf16") else "peers-without-bf16"
        results.record(section, name, origin | figures)
