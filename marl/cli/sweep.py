"""`marl sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import marl
from marl.cli import arguments, common

if TYPE_CHECKING:
    from marl.arena.sweeps.sweep import Sweep


def sweep(
    context: typer.Context,
    target: common.Target,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="A setting, and the values to try. May be repeated.")
    ] = None,
    seeds: Annotated[str | None, typer.Option(metavar="N|A,B", help="How many, by default 3, or which.")] = None,
    out: Annotated[Path | None, typer.Option(help="The sweep's folder. Name it again to resume.")] = None,
    parallel: Annotated[int | None, typer.Option(help="Runs at a time. By default, one for each core.")] = None,
    games: Annotated[str | None, typer.Option(metavar="N", help="For each run's figures: 100, or 10 in Atari.")] = None,
    rank: Annotated[str | None, typer.Option(metavar="FIGURE", help="What to rank by, such as a key of info.")] = None,
    ascending: Annotated[bool, typer.Option("--ascending", help="Rank the lowest first.")] = False,
    algo: common.Algo = None,
    selfplay: common.SelfPlay = None,
    steps: common.Steps = None,
    minutes: Annotated[float | None, typer.Option(help="Wall time for each run.")] = None,
    env: common.PresetEnv = None,
    init: common.Init = None,
    config: common.ConfigFile = None,
    assignments: common.Assignments = None,
    device: common.Device = None,
    workers: common.Workers = None,
    ray: common.Ray = None,
    sample: common.Sample = None,
    data: common.Data = None,
    stop_at: common.StopAt = None,
    callbacks: common.Callbacks = None,
    wandb: common.Wandb = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Train a grid of settings and seeds, and compare them with intervals over the seeds."""
    common.report(lambda: marl.sweep(grid=grid or (), **arguments(context, "grid")), _describe, as_json)


def _describe(result: Sweep) -> str:
    lines = []
    for standing in result.standings:
        lines.append(f"{standing.label} ({len(standing.runs)} finished)")
        for name, figure in standing.figures.items():
            lines.append(f"  {name:30} {common.with_interval(figure)}")
    return "\n".join([*lines, *result.notes, f"report.html, results.json and the CSV tables are in {result.path}."])
