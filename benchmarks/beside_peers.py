"""Times marl beside each peer on the same work, in turn, and writes the table in docs/speed.md.

The peers are installed into a venv of their own on the first run. Name rows to time only those, and write nothing.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from common import HERE, machine, peers_python
from peers.shared import window

import marl

ROWS = {
    "pong-dqn": ("Pong, DQN, Nature network", "Stable-Baselines3 with SuperSuit", "sb3_pong.py dqn", 2.5),
    "pong-ppo": ("Pong, PPO, Nature network", "Stable-Baselines3 with SuperSuit", "sb3_pong.py ppo", 3.5),
    "pong-rainbow": ("Pong, Rainbow, a policy a seat", "RLlib", "rllib_pong.py", 4),
    "connect-four-dqn": ("Connect Four, masked DQN", "Tianshou", "tianshou_connect_four.py", 3),
    "simple-spread-mappo": ("simple_spread, MAPPO", "BenchMARL", "benchmarl_spread.py", 3),
}
HEADER = """\
| Same work | Peer | Samples a step | Peer's steps/s | marl's | Ratio | Its range | With bf16 off | Target |
|---|---|---|---|---|---|---|---|---|
"""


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


def row_of(name):
    """The machine's speed drifts, so each ratio is taken within a round, and then the median."""
    work, peer, script, target = ROWS[name]
    with theirs(script) as other, ours(name) as usual, ours(name, precision="fp32") as plain:
        rounds = [(other(), usual(), plain()) for _ in range(options.rounds)]
    samples, rates = (
        between.join(f"{median(each[side][key] for each in rounds):,.0f}" for side in (0, 1))
        for key, between in (("samples", ", "), ("rate", " | "))
    )
    ratios, plain_ratios = ([each[side]["rate"] / each[0]["rate"] for each in rounds] for side in (1, 2))
    figures = f"{median(ratios):.1f} | {min(ratios):.1f} to {max(ratios):.1f} | {median(plain_ratios):.1f}"
    return f"| {work} | {peer} | {samples} | {rates} | {figures} | {target} |\n"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}")
parser.add_argument("--seconds", type=float, default=4, help="the least time that each is measured for in a round")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--venv", type=Path, default=HERE / "peers" / ".venv")
options, table = parser.parse_args(), HEADER
print(machine())
for name in options.rows or ROWS:
    table += (row := row_of(name))
    print(row, end="", flush=True)
if not options.rows:
    page = HERE.parent / "docs" / "speed.md"
    page.write_text(re.sub(r"(?m)^\| Same work.*\n(\|.*\n)*", table, page.read_text()))
