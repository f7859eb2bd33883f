"""Brings what earlier releases saved into today's form, one format at a time."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from marl.errors import fold

type Kind = Literal["config", "policy", "checkpoint", "replay"]
type State = dict[str, Any]

FORMATS: dict[Kind, int] = {"config": 4, "policy": 4, "checkpoint": 4, "replay": 2}
_WEIGHT_NAMES_FROM_3 = {"weight_spread": "weight_std", "bias_spread": "bias_std", "log_spreads": "log_std"}


def upgraded(kind: Kind, state: State, found: int) -> State:
    """What a file of the format `found` holds, as this release would have saved it."""
    for number in range(found, FORMATS[kind]):
        state = _STEPS.get((kind, number), dict)(state)
    return state


def _policy_from_1(state: State) -> State:
    return state | {"agents": list(state["seating"]), "teams": {}, "mixture": []}


def _policy_from_3(state: State) -> State:
    """Format 3 always played greedily, and kept spare seats in any env without `possible_agents`."""
    env = state["env"] | {"spawns": all("#" in agent for agent in state["agents"]), "split_tuples": False}
    newer = {"game": {}, "samples": False, "epsilon": 0.05, "trained_as": {}, "origin": {"folder": "", "digests": {}}}
    policies = {
        name: _with_weights_from_3(own) | {"spaces": _renamed(own["spaces"], apart="decentralized")}
        for name, own in state["policies"].items()
    }
    return _with_inputs_from_3(state) | newer | {"env": env, "policies": policies}


def _config_from_2(value: Any) -> Any:
    """In format 2, `pretrained:pong` was the policy whose pipeline those runs share."""
    if isinstance(value, dict):
        return {key: _config_from_2(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_config_from_2(item) for item in value]
    return "pretrained:pong-0.2" if isinstance(value, str) and fold(value) == "pretrained:pong" else value


def _config_from_3(table: State) -> State:
    """As a policy of that format. Only a user's env can lack `possible_agents`."""
    env = table.get("env", {})
    is_users = any(mark in str(env.get("id")) for mark in (":", ".py"))
    return (
        {"sample": False}
        | _with_inputs_from_3(table)
        | {"env": {"spawns": is_users, "split_tuples": not is_users} | env}
    )


def _with_inputs_from_3(state: State) -> State:
    """Format 3 had another rule for the channel axis, and never rescaled features."""
    older: dict[str, State] = {"pipeline": {"channels": "square"}, "network": {"rescale": False}}
    return state | {section: values | state.get(section, {}) for section, values in older.items()}


def _checkpoint_from_1(state: State) -> State:
    """Format 1 had no experience, and one pool for all policies."""
    results = [[str(step), points, games] for step, points, games in state["pool"]["results"]]
    pool = state["pool"] | {"results": dict.fromkeys(state["learners"], results), "drawn": {}, "payoffs": []}
    learners = {name: {"noise": {}, "reward_rate": [0.0, 0]} | own for name, own in state["learners"].items()}
    newer = {"experience": None, "pieces": [], "progress": 0.0, "periods": [len(results), ""], "snapshots": []}
    return state | newer | {"pool": pool, "learners": learners}


def _checkpoint_from_2(state: State) -> State:
    experience = state["experience"]
    return state | {"experience": experience and experience | {"settings": _config_from_2(experience["settings"])}}


def _checkpoint_from_3(state: State) -> State:
    """Format 3 had no opponents that sample. Its earliest files lack the budget, and batches that were drawn ahead."""
    if experience := state["experience"]:
        matchmaker = _renamed(experience["dealer"], deals="matchups") | {"sampling": None}
        experience = _renamed(experience | {"dealer": matchmaker}, dealer="matchmaker", streams="buffer")
    learners: State = {
        name: {"drawn": []} | _with_weights_from_3(own) | ({"optimizer": own["descent"]} if "descent" in own else {})
        for name, own in state["learners"].items()
    }
    pieces = [_renamed(piece, streams="buffer") for piece in state["pieces"]]
    newer = {"learners": learners, "longest_episode": 0, "experience": experience, "pieces": pieces}
    return _with_columns_from_3({"budget": None} | state | newer)


def _with_columns_from_3(state: State) -> State:
    """PPO and the bootstrapped ensemble kept their per-step and per-seat values in their own states."""
    columns, seat_states = {}, {}
    for name, own in state["learners"].items():
        if "rollout" in own and "optimizer" in own:
            own["fresh"], own["steps_left"], columns[f"{name}/log_probs"] = own["rollout"]
        if own.keys() >= {"head_masks", "seat_heads"}:
            columns[f"{name}/head_masks"], seat_states[f"{name}/head"] = own["head_masks"], own["seat_heads"]
    if not (experience := state["experience"]):
        return state
    if columns:
        seats = len(experience["buffer"]["now"])
        whole_rings = np.array([[0], [len(next(iter(columns.values()))) // seats]]).repeat(seats, axis=1)
        no_frames = {"frame_spans": np.zeros((2, 1), np.int64), "frames": np.zeros((0, 1), np.uint8)}
        state["pieces"][-1]["inline"] = [columns | no_frames | {"step_spans": whole_rings}]
    return state | {"experience": experience | {"seat_states": seat_states}}


def _replay_from_1(piece: State) -> State:
    return _renamed(piece, strays="exploratory", moment_spans="step_spans")


def _with_weights_from_3(state: State) -> State:
    return state | {
        key: {
            ".".join(_WEIGHT_NAMES_FROM_3.get(part, part) for part in name.split(".")): weight
            for name, weight in state[key].items()
        }
        for key in state.keys() & {"weights", "target"}
        if isinstance(state[key], dict)
    }


def _renamed(state: State, **names: str) -> State:
    return {names.get(key, key): value for key, value in state.items()}


_STEPS: dict[tuple[Kind, int], Callable[[State], State]] = {
    ("config", 2): _config_from_2,
    ("config", 3): _config_from_3,
    ("policy", 1): _policy_from_1,
    ("policy", 3): _policy_from_3,
    ("checkpoint", 1): _checkpoint_from_1,
    ("checkpoint", 2): _checkpoint_from_2,
    ("checkpoint", 3): _checkpoint_from_3,
    ("replay", 1): _replay_from_1,
}
