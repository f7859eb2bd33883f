"""Times marl beside each peer on the same work, in turn, and writes the table in docs/speed.md.

The peers are installed into a venv of their own on the first run. Name rows to time only those, and write nothing.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path

from common import HERE, machine, peers_python

import marl

ROWS = {
    "pong-dqn": ("Pong, DQN, Nature network", "Stable-Baselines3 with SuperSuit", "sb3_pong.py dqn", 2.5),
    "pong-ppo": ("Pong, PPO, Nature network", "Stable-Baselines3 with SuperSuit", "sb3_pong.py ppo", 3.5),
    "pong-rainbow": ("Pong, Rainbow, a policy a seat", "RLlib", "rllib_pong.py", 4),
    "connect-four-dqn": ("Connect Four, masked DQN", "Tianshou", "tianshou_connect_four.py", 3),
    "simple-spread-mappo": ("simple_spread, MAPPO", "BenchMARL", "benchmarl_spread.py", 3),
}
HEADER = """| Same work | Peer | Samples a step | Peer's steps/s | marl's | Ratio | With bf16 off | Target |
|---|---|---|---|---|---|---|---|
"""


def theirs(python, script, seconds):
    name, *arguments = script.split()
    done = subprocess.run([python, HERE / "peers" / name, str(seconds), *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads([line for line in done.stdout.splitlines() if line.startswith('{"rate"')][-1])


def ours(name, seconds, **learner):
    """As the peers are measured: from the end of one round of updates to the end of another, after a warm-up."""
    with marl.Trainer(HERE / "same-work" / f"{name}.toml", learner=learner) as trainer:

        def advance():
            before = trainer.updates
            while trainer.updates == before:
                trainer.step()
            return trainer.clock.step, sum(trainer.updates.values()) * trainer.config.learner.batch_size

        while (first := advance())[0] < 300:
            pass
        start, last = time.perf_counter(), advance()
        while time.perf_counter() - start < seconds:
            last = advance()
        steps = last[0] - first[0]
        return {"rate": steps / (time.perf_counter() - start), "samples": (last[1] - first[1]) / steps}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}")
parser.add_argument("--seconds", type=float, default=10, help="the least time that each is measured for")
parser.add_argument("--venv", type=Path, default=HERE / "peers" / ".venv")
options = parser.parse_args()
python, table = peers_python(options.venv), HEADER
print(machine())
for name in options.rows or ROWS:
    work, peer, script, target = ROWS[name]
    other, usual = theirs(python, script, options.seconds), ours(name, options.seconds)
    plain = ours(name, options.seconds, precision="fp32")
    samples, rates = (
        f"{other[key]:,.0f}{between}{usual[key]:,.0f}" for key, between in (("samples", ", "), ("rate", " | "))
    )
    ratios = " | ".join(f"{own['rate'] / other['rate']:.1f}" for own in (usual, plain))
    table += (row := f"| {work} | {peer} | {samples} | {rates} | {ratios} | {target} |\n")
    print(row, end="", flush=True)
if not options.rows:
    page = HERE.parent / "docs" / "speed.md"
    page.write_text(re.sub(r"(?m)^\| Same work.*\n(\|.*\n)*", table, page.read_text()))
