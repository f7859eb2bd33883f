"""The `marl` command."""

from typing import Annotated

import typer

import marl
from marl.cli.check import check
from marl.cli.evaluate import evaluate
from marl.cli.exploit import exploit
from marl.cli.export import export
from marl.cli.lists import algos, envs
from marl.cli.match import match
from marl.cli.play import play
from marl.cli.report import report
from marl.cli.sweep import sweep
from marl.cli.tournament import tournament
from marl.cli.train import TakesSettings, resume, train
from marl.processes.resources import collect_garbage_less_often

app = typer.Typer(
    help="Multi-agent training for PettingZoo.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"marl {marl.__version__}")
        raise typer.Exit


@app.callback()
def _spare_the_collector(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Collect garbage less often, since importing torch makes many objects that live for good."""
    collect_garbage_less_often()


app.command(cls=TakesSettings)(train)
app.command()(resume)
app.command("eval")(evaluate)
for command in (sweep, match, tournament, exploit, play, report, export, check, envs, algos):
    app.command()(command)
