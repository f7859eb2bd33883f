"""Learning from tic-tac-toe between random players. Targets against `random`: cql 0.9, where bc stays near 0.5."""

import tempfile
import time
from pathlib import Path

from common import machine

import marl

print(machine())
with tempfile.TemporaryDirectory() as folder:
    games = Path(folder, "games")
    marl.match("random", "random", env="tictactoe", games="10k", workers=0, save_episodes=games)
    for algo in ("cql", "bc"):
        for seed in range(3):
            start, out = time.process_time(), Path(folder, f"{algo}-{seed}")
            run = marl.train(data=games, algo=algo, steps="5k", seed=seed, evaluation={"games": 0}, out=out, quiet=True)
            spent, score = time.process_time() - start, marl.match(run, "random", games=1000, workers=0).score
            print(
                f"{algo}, seed {seed}: score {score:.3f} after {run.step:,} updates and {spent:.0f} CPU s", flush=True
            )
