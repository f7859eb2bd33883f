"""`marl resume`."""

from pathlib import Path
from typing import Annotated

import typer

import marl
from marl.cli import common
from marl.cli.train import report_run


def resume(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    steps: Annotated[str | None, typer.Option(metavar="N", help="The new budget, counting steps already made.")] = None,
    minutes: common.Minutes = None,
    device: common.Device = None,
    workers: common.Workers = None,
    ray: common.Ray = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Go on with a run, for the rest of its budget or for a new one."""
    report_run(
        lambda: marl.resume(
            run,
            steps=steps,
            minutes=minutes,
            device=device,
            workers=workers,
            ray=ray,
            trust=trust,
            launched=common.LAUNCHED,
        ),
        as_json,
    )
