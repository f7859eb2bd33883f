"""Behaviour cloning of 200k env steps of `pretrained:pong` playing itself. Target: the clone beats `console`."""

import tempfile
from pathlib import Path

from common import machine, marl, show

print(machine())
with tempfile.TemporaryDirectory() as folder:
    games, out = Path(folder, "games"), Path(folder, "clone")
    marl("eval", "pretrained:pong", "--episodes", 100, "--max-steps", 2000, "--save-episodes", games)
    megabytes = sum(file.stat().st_size for file in games.iterdir()) / 1e6
    run = marl("train", "--data", games, "--steps", "20k", "--set", "evaluation.games=0", "--out", out)
    print(f"{megabytes:.0f} MB recorded; {run['step']:,} updates in {run['seconds']:.0f} s")
    show("against console", marl("match", out, "console", "--games", 20))
