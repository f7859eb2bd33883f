"""The command line. Each command parses, calls the library and prints; heavy imports wait until it runs."""

from typing import Any

import typer


def arguments(context: typer.Context, *but: str) -> dict[str, Any]:
    """A command's options, except those in `but`, as keyword arguments for the library's function of that name."""
    left_out = ("assignments", "as_json", *but)
    given = {name: value for name, value in context.params.items() if name not in left_out and value not in ((), [])}
    return given | {"set": context.params["assignments"] or ()}
