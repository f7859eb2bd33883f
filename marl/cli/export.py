"""`marl export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import marl
from marl.cli import common

if TYPE_CHECKING:
    from marl.arena.export import Export


def export(
    player: Annotated[str, typer.Argument(metavar="PLAYER", help="A run folder, RUN@STEP or a policy file.")],
    out: Annotated[Path | None, typer.Option(help="The ONNX file. By default, policy.onnx.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent or team whose policy to export.")] = None,
    sample: common.Sample = None,
    pipeline: Annotated[
        bool, typer.Option(help="Take raw observations. Without it, the model takes batches of `player.inputs()`.")
    ] = True,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Write a policy as an ONNX model that gives its actions."""
    common.report(
        lambda: marl.export(player, out=out, agent=agent, sample=sample, pipeline=pipeline, trust=trust),
        _describe,
        as_json,
    )


def _describe(written: Export) -> str:
    inputs, outputs = (
        [f"  {name}: {shape}" for name, shape in own.items()] for own in (written.inputs, written.outputs)
    )
    style = "draws its actions" if written.samples else "is greedy"
    heading = f"Wrote {written.path}, the policy of {written.seat}, which {style}. It takes:"
    return "\n".join([heading, *inputs, "and gives:", *outputs])
