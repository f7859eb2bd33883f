"""`marl check`."""

from typing import TYPE_CHECKING, Any

import typer

import marl
from marl.cli import common
from marl.cli.train import with_train_flags

if TYPE_CHECKING:
    from marl.checks.check import Checkup


@with_train_flags
def check(as_json: bool, out: str | None, **flags: Any) -> None:
    """Say whether an env is fit to train on, and how `marl train` would set it up with the same flags.

    Writes no run, so --out has no effect. Exits with 2 if the env has faults.
    """
    checkup = common.report(lambda: marl.check(**flags), _describe, as_json)
    raise typer.Exit(2 if checkup.faults else 0)


def _describe(checkup: Checkup) -> str:
    from marl.runs.display import topics_text

    lines = topics_text(checkup.setup).splitlines()
    if checkup.steps_per_second:
        lines.append(f"{'speed':9}{checkup.steps_per_second:,.0f} env steps/s on one core, without learning")
    lines += [f"note: {note}" for note in checkup.notes]
    lines += [f"FAULT: {fault}" for fault in checkup.faults] or ["No faults found."]
    return "\n".join(lines)
