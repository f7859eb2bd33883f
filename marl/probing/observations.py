"""Compares an observation with its space."""

from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.arrays import Array
from marl.errors import brief
from marl.spaces.seat_spaces import AgentSpaces, Leaf

_LARGEST_UNIT_VALUE = 100
"""Values of a space within ±1 reach the network unscaled, so one beyond this size spoils learning."""


def compare(observation: Any, agent_spaces: AgentSpaces, space: Any) -> tuple[str | None, str | None]:
    """The fault that keeps `observation` from being learned from, and a remark on a harmless misfit; None for none."""
    try:
        misfit = agent_spaces.misfit(observation)
    except ValueError:
        misfit = "its rows differ in length"
    if misfit:
        return f"is not in its space {brief(space)}: {misfit}. Make the two agree", None
    remark = None
    for leaf in agent_spaces.leaves:
        value, own_space = np.asarray(leaf.pick(observation)), reduce(getitem, leaf.path, space)
        if fault := _fault_of(value, leaf, own_space):
            return fault, None
        if isinstance(own_space, spaces.Box) and not remark:
            cast = value.astype(own_space.dtype) if np.issubdtype(own_space.dtype, np.floating) else value
            remark = _outside(cast, own_space.low, own_space.high, own_space)
    return None, remark


def _fault_of(value: Array, leaf: Leaf, space: Any) -> str | None:
    if value.dtype.kind not in "biuf":
        return f"is not in its space {brief(space)}: it holds something other than numbers. Make the two agree"
    if not np.isfinite(value).all():
        return "holds NaN or infinity. Return finite numbers"
    stored = np.dtype(int if leaf.kind == "categories" else leaf.dtype)
    if stored.kind != "f" and (lost := value[value.astype(stored) != value]).size:
        return (
            f"has the type {value.dtype} where its space {brief(space)} has {space.dtype}, which cannot hold "
            f"{lost[0]:g}. Return {space.dtype} values, or declare a Box of float32"
        )
    if leaf.kind == "categories":
        starts = np.array(leaf.starts)
        outside = _outside(value.ravel(), starts, starts + leaf.sizes - 1, space)
    else:
        outside = _outside(value, -_LARGEST_UNIT_VALUE, _LARGEST_UNIT_VALUE, space) if leaf.is_unit else None
    return outside and f"{outside}. Widen the space, or keep the observation inside it"


def _outside(value: Array, low: Any, high: Any, space: Any) -> str | None:
    is_outside = (value < low) | (value > high)
    if not is_outside.any():
        return None
    return f"has the value {np.broadcast_to(value, is_outside.shape)[is_outside][0]}, outside its space {brief(space)}"
