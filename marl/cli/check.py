"""`marl check`."""

from typing import TYPE_CHECKING

import typer

import marl
from marl.cli import common

if TYPE_CHECKING:
    from marl.checks.check import Checkup


def check(
    target: common.Target,
    config: common.ConfigFile = None,
    assignments: common.Assignments = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Say whether an env is fit to train on, and how it would be set up. Exits with 2 if it has faults."""
    checkup = common.report(
        lambda: marl.check(target, config=config, set=assignments or (), trust=trust), _describe, as_json
    )
    raise typer.Exit(2 if checkup.faults else 0)


def _describe(checkup: Checkup) -> str:
    lines = [f"{topic:9}{text}" for topic, text in checkup.setup.items()]
    if checkup.steps_per_second:
        lines.append(f"{'speed':9}{checkup.steps_per_second:,.0f} env steps/s on one core, without learning")
    lines += [f"note: {note}" for note in checkup.notes]
    lines += [f"FAULT: {fault}" for fault in checkup.faults] or ["No faults found."]
    return "\n".join(lines)
