"""`python -m marl`."""

from marl.cli.app import app

app(prog_name="marl")
