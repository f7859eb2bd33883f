"""Reads the cases in benchmarks/*.toml, and says whether figures meet a case's targets."""

import shlex
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Case:
    """What to train, how to judge it, and what it should reach. Files are named from the root of the repository."""

    name: str
    about: str
    table: str
    """The table of docs/results.md that shows it."""
    judge: dict
    """The `name` of a function in judges.py, and that function's options."""
    env: str = ""
    """The target of `marl train`."""
    player: str = ""
    """A player to judge as it is, in place of training on `env`."""
    flags: str = ""
    """More flags of `marl train`."""
    variants: dict[str, str] = field(default_factory=dict)
    """Further flags by label. Each variant is trained on every seed."""
    minutes: float | None = None
    steps: str | None = None
    """With neither `minutes` nor `steps`, marl picks the budget."""
    seeds: list[int] = field(default_factory=lambda: [0])
    at_least: dict[str, float] = field(default_factory=dict)
    at_most: dict[str, float] = field(default_factory=dict)
    """The targets: bounds by the name of a figure, which every run must keep."""
    published: str = ""
    """A published figure for the same task, and its source."""

    @property
    def budget_flags(self):
        budget = {"--minutes": self.minutes, "--steps": self.steps}
        return [word for flag, value in budget.items() if value is not None for word in (flag, str(value))]

    def train_flags(self, variant=""):
        return [*shlex.split(self.flags), *shlex.split(self.variants.get(variant, "")), *self.budget_flags]

    @property
    def recipe(self):
        """All that decides the figures, besides the code. Results of another recipe no longer describe this case."""
        command = shlex.join([self.env or self.player, *self.train_flags()])
        return {"command": command, "variants": self.variants, "seeds": self.seeds, "judge": self.judge}

    @property
    def targeted(self):
        """The names of the figures that have a target."""
        return list(self.at_least | self.at_most)

    def meets(self, name, value):
        """Whether one figure keeps its bounds. A figure of None, such as that of an unsolved task, does not."""
        return value is not None and self.at_least.get(name, value) <= value <= self.at_most.get(name, value)

    def is_met(self, runs):
        """Whether every run meets every target, or None if the case has no target."""
        if not self.targeted:
            return None
        return all(self.meets(name, run["figures"].get(name)) for run in runs for name in self.targeted)


def read_cases():
    tables = tomllib.loads("".join(file.read_text() for file in sorted(ROOT.glob("benchmarks/*.toml"))))
    return {name: Case(name, **table) for name, table in tables.items()}


def located(name):
    """An env's or a player's name that is right in any working directory."""
    return str(ROOT / name) if name.partition(":")[0].endswith(".py") else name
