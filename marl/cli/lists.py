"""`marl envs` and `marl algos`."""

import textwrap
from typing import TYPE_CHECKING

from marl.cli import common

if TYPE_CHECKING:
    from marl.config.targets import Targets


def envs(as_json: common.Json = False) -> None:
    """List the presets and the families of envs, with the extra that installs each."""
    from marl.config.targets import list_targets

    common.report(list_targets, _describe, as_json)


def algos(as_json: common.Json = False) -> None:
    """List the algorithms that --algo can name."""
    from marl.learners.registry import list_algorithms

    common.report(
        list_algorithms,
        lambda listed: "\n".join(f"{name:11} {summary}" for name, summary in listed.algorithms.items()),
        as_json,
    )


def _describe(targets: Targets) -> str:
    lines = []
    for group, names in {"presets": targets.presets, **targets.installed}.items():
        text = ", ".join(names) + " and more" * (group in targets.abridged)
        text += f" (extra '{group}')" * (group in targets.extras)
        lines += textwrap.wrap(f"{group:11}{text}", 100, subsequent_indent=" " * 11, break_on_hyphens=False)
    lines += [f"{extra:11}not installed: pip install '.[{extra}]'" for extra in targets.missing_extras]
    return "\n".join(lines)
