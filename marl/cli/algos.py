"""`marl algos`."""

from marl.cli import common


def algos(as_json: common.Json = False) -> None:
    """List the algorithms that --algo can name."""
    from marl.learners.registry import list_algorithms

    common.report(
        list_algorithms,
        lambda listed: "\n".join(f"{name:11} {summary}" for name, summary in listed.algorithms.items()),
        as_json,
    )
