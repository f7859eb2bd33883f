"""The `marl` command."""

import typer

from marl.cli.algos import algos
from marl.cli.check import check
from marl.cli.envs import envs
from marl.cli.evaluate import evaluate
from marl.cli.match import match
from marl.cli.resume import resume
from marl.cli.train import train

app = typer.Typer(
    help="Multi-agent training for PettingZoo.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(train)
app.command()(resume)
app.command("eval")(evaluate)
app.command()(match)
app.command()(check)
app.command()(envs)
app.command()(algos)
