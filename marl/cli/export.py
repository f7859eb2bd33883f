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
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Write a policy as an ONNX model that gives its actions."""
    common.report(lambda: marl.export(player, out=out, agent=agent, sample=sample, trust=trust), _describe, as_json)


def _describe(written: Export) -> str:
    inputs = (f"  {name}: {shape}" for name, shape in written.inputs.items())
    verb = "draws" if written.samples else "gives"
    return "\n".join([f"Wrote {written.path}, the policy of {written.seat}. It {verb} `action` from:", *inputs])
