"""Trains briefly on every PettingZoo env, saves, loads, and plays legally. Writes docs/supported-envs.md."""

import sys
import tempfile
from pathlib import Path

from common import HERE

from marl.env.catalog import pettingzoo_ids
from marl.env.settings import EnvSettings
from marl.probing.inspection import inspect_env

sys.path.append(str(HERE.parent / "tests"))
from legal_play import train_and_play

INTRODUCTION = """# Supported envs

`python benchmarks/all_envs.py` writes this table. For each env it trains DQN for 120 env steps, saves and loads the
policy, and plays up to about 100 actions in the env's own plain loop, checking each against the space and the mask.
That shows that the env runs; [results.md](results.md) has the envs that were shown to learn.

| Env | Agents | Stepped as | First agent's spaces | `console` | Result |
|---|---|---|---|---|---|
"""

rows = []
for env_id in sorted(pettingzoo_ids()):
    game = inspect_env(EnvSettings(id=env_id), [])
    with tempfile.TemporaryDirectory() as out:
        run, played = train_and_play(env_id, Path(out))
    assert all(run.updates.values())
    spaces, console = game.seats[game.agents[0]].describe(), "yes" if game.has_console else ""
    rows.append(f"| {env_id} | {len(game.agents)} | {game.kind} | {spaces} | {console} | {played} legal actions |")
    print(rows[-1], flush=True)
(HERE.parent / "docs" / "supported-envs.md").write_text(INTRODUCTION + "\n".join(rows) + "\n")
