"""Writes settings.md from the settings models."""

import inspect
import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from marl.config.settings import Config, RunSettings
from marl.learners.alphazero import AlphaZeroSettings
from marl.learners.apo import APOSettings
from marl.learners.base import LearnerSettings
from marl.learners.bc import BCSettings
from marl.learners.bootstrap import BootstrapSettings
from marl.learners.cql import CQLSettings
from marl.learners.dqn import DQNSettings
from marl.learners.mmd import MMDSettings
from marl.learners.ppo import PPOSettings
from marl.learners.pqn import PQNSettings
from marl.learners.q_learner import QSettings
from marl.learners.rainbow import RainbowSettings
from marl.learners.team_dqn import VDNSettings
from marl.settings import Settings

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings

`make docs` writes this page from the settings models.

Give a setting as `--set section.key=value`, in a TOML file, or from Python as `section={"key": value}`. Counts can be
written as `200k`, `1.5M` or `1e6`. Letter case, and `-` for `_`, do not matter.

Later layers win: the defaults below, those picked for the env and the budget ([envs.md](envs.md#what-is-picked)), the
preset or TOML target, a recipe beside the env's file, `--config`, flags, and `--set`. In a file, `[learner.NAME]`
applies only to that algorithm and those derived from it, and paths start from the file's folder. A run's `config.toml`
has every value that it used.

Each value has one of four sources. `marl train` at its start and `marl check` list the settings from the first three,
and `marl check --json` has those lists in `setup`.

| Source | The value is from |
|---|---|
| `user` | The target, a TOML file, a recipe, a flag or `--set` |
| `preset` | A preset, or the saved player of `--init` or `selfplay.opponent`, which wins over the preset |
| `picked` | The env, budget and machine. On [more cores](scaling.md#more-cores), a preset's sizes are picked anew. |
| `default` | The tables below |

Time is counted in **env steps**: one decision of every acting seat in one env copy, after frame skip.
"""
LEARNERS = {
    "all algorithms": LearnerSettings,
    "the Q-learners": QSettings,
    "the Q-learners but pqn": DQNSettings,
    "rainbow": RainbowSettings,
    "bootstrap": BootstrapSettings,
    "pqn": PQNSettings,
    "vdn and qmix": VDNSettings,
    "ppo, mappo, apo and mmd": PPOSettings,
    "apo": APOSettings,
    "mmd": MMDSettings,
    "alphazero": AlphaZeroSettings,
    "bc": BCSettings,
    "cql": CQLSettings,
}


def table(title, model, prefix):
    lines = [f"\n## {title}\n", inspect.getdoc(model), "", "| Setting | Default | Meaning |", "|---|---|---|"]
    sections = ""
    for name in (name for name in inspect.get_annotations(model) if name in model.model_fields):
        field = model.model_fields[name]
        if isinstance(field.default, Settings):
            sections += table(f"{prefix}{name}", field.annotation, f"{prefix}{name}.")
            continue
        meaning = " ".join((field.description or "").split())
        if get_origin(field.annotation) is Literal:
            meaning += f" One of {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
        default = "" if field.is_required() else f"`{json.dumps(field.default)}`"
        lines.append(f"| `{prefix}{name}` | {default} | {meaning} |")
    return "\n".join(lines) + "\n" + sections


def page():
    text = INTRODUCTION + table("The run", RunSettings, "")
    for section in (name for name in Config.model_fields if name not in RunSettings.model_fields):
        if section == "learner":
            text += "".join(table(f"learner: {users}", model, "learner.") for users, model in LEARNERS.items())
        else:
            text += table(section, Config.model_fields[section].annotation, f"{section}.")
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
