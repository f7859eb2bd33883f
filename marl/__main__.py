"""`python -m marl`."""

import sys

if not sys.flags.safe_path:
    del sys.path[0]  # As with the `marl` command, a file in the current folder does not stand in for a library.

from marl.cli.app import app

app(prog_name="marl")
