"""Brings what earlier releases saved into today's form."""

from typing import Any

from marl.errors import fold


def upgraded_settings(table: dict[str, Any]) -> dict[str, Any]:
    """A run's whole settings. Before format 3, `pretrained:pong` was a policy that sees as those runs do."""
    return table if "corners" in table.get("pipeline", {}) else _with_earlier_pong(table)


def upgraded_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint of any format."""
    if "experience" not in state:
        return _from_format_1(state)
    experience = state["experience"]
    return state | {"experience": experience and experience | {"settings": upgraded_settings(experience["settings"])}}


def _with_earlier_pong(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_earlier_pong(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_earlier_pong(item) for item in value]
    return "pretrained:pong-0.2" if isinstance(value, str) and fold(value) == "pretrained:pong" else value


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """It had no experience, and one pool for all policies."""
    results = [[str(step), points, games] for step, points, games in state["pool"]["results"]]
    pool = state["pool"] | {"results": dict.fromkeys(state["learners"], results), "drawn": {}, "payoffs": []}
    learners = {name: {"noise": {}, "reward_rate": [0.0, 0]} | own for name, own in state["learners"].items()}
    newer = {
        "experience": None,
        "pieces": [],
        "progress": 0.0,
        "periods": [len(results), ""],
        "snapshots": [],
        "snapshot_files": [],
    }
    return state | newer | {"pool": pool, "learners": learners}
