"""Trains briefly on each family's envs, saves, loads, and plays legally. Writes docs/supported-envs.md."""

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

OTHERS = {
    "magent2/adversarial_pursuit-v4": {"map_size": 12},
    "magent2/battle-v4": {"map_size": 16},
    "magent2/combined_arms-v6": {"map_size": 16},
    "magent2/tiger_deer-v4": {"map_size": 12},
    "openspiel:goofspiel": {},
    "openspiel:kuhn_poker": {},
    "openspiel:leduc_poker": {},
    "openspiel:tic_tac_toe": {},
    "lbforaging:Foraging-8x8-2p-2f-coop-v3": {},
    "rware:rware-tiny-2ag-v2": {},
    "highway_env:intersection-multi-agent-v2": {},
    "minigrid:MiniGrid-Empty-5x5-v0": {},
}


def row(env_id, kwargs):
    game = inspect_env(EnvSettings(id=env_id, kwargs=kwargs), [])
    with tempfile.TemporaryDirectory() as out:
        run, played = train_and_play(env_id, Path(out), kwargs=kwargs)
    assert all(run.updates.values())
    spaces, console = game.seats[game.agents[0]].describe(), "yes" if game.family.has_console else ""
    cells = [game.env.describe(), len(game.agents), game.stepping, spaces, console, f"{played} legal actions"]
    print(line := f"| {' | '.join(map(str, cells))} |", flush=True)
    return line


if __name__ == "__main__":
    rows = [row(*env) for env in ({env_id: {} for env_id in sorted(pettingzoo_ids())} | OTHERS).items()]
    (HERE.parent / "docs" / "supported-envs.md").write_text(INTRODUCTION + "\n".join(rows) + "\n")
