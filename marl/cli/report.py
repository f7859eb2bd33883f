"""`marl report`."""

from pathlib import Path
from typing import Annotated

import typer

import marl
from marl.cli import common


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    out: Annotated[Path, typer.Option(help="The HTML file.")] = Path("report.html"),
    games: Annotated[
        str | None,
        typer.Option(metavar="N", help="Games for each pair of rated snapshots: 40, or 2 in Atari. 0 plays nothing."),
    ] = None,
    workers: common.Workers = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Write one HTML page with the runs' curves, ratings, payoffs, clips and settings."""
    common.report(
        lambda: marl.report(runs, out=out, games=games, workers=workers, trust=trust),
        lambda written: "\n".join([*written.notes, f"Wrote {written.path}."]),
        as_json,
    )
