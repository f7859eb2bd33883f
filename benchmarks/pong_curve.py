"""Plots strength against wall time, for runs of `learn.py pong --out DIR` and for Stable-Baselines3's PPO.

The peer trains for 30 minutes, unless its folder already holds its snapshots.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
from common import HERE, metrics, peers_python, snapshot_steps
from matplotlib.figure import Figure

import marl

PEER_MINUTES = "1", "3", "5", "10", "20", "30"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("runs", nargs="+", type=Path)
parser.add_argument("--peer", type=Path, required=True, help="a folder for the peer's snapshots")
parser.add_argument("--venv", type=Path, default=HERE / "peers" / ".venv")
parser.add_argument("--games", type=int, default=3)
options = parser.parse_args()

figure = Figure(figsize=(7, 3.6), layout="constrained")
axes = figure.subplots()
for number, run in enumerate(options.runs):
    steps, seconds = np.array([(record["step"], record["seconds"]) for record in metrics(run)]).T
    snapshots = snapshot_steps(run)
    players = {step: f"{run}@{step}" for step in (*snapshots[:2], *snapshots[3:-2:4])} | {steps[-1]: run}
    margins = [
        marl.match(player, "console", games=options.games, max_steps=5000).mean_margin for player in players.values()
    ]
    minutes = np.interp([*players], steps, seconds) / 60
    print(
        run, *(f"{minute:.1f} min {margin:+.1f}," for minute, margin in zip(minutes, margins, strict=True)), flush=True
    )
    axes.plot(minutes, margins, ".-", color="C0", label=None if number else f"marl, {len(options.runs)} seeds")

options.peer.mkdir(exist_ok=True)
command = [peers_python(options.venv), HERE / "peers/sb3_pong_learning.py", options.peer, str(options.games)]
print(line := subprocess.check_output([*command, *PEER_MINUTES], text=True).splitlines()[-1])
points = [(point["minutes"], point["margin"]) for point in json.loads(line)]
axes.plot(*zip(*points, strict=True), ".-", color="C1", label="Stable-Baselines3 PPO, 1 seed")
axes.axhline(0, color="grey", linewidth=0.6)
axes.set(xlabel="minutes of self-play on 2 cores", ylabel="mean margin against the console", ylim=(-22, 22))
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, loc="center right")
figure.savefig(HERE.parent / "docs" / "pong-curve.png", dpi=100)
