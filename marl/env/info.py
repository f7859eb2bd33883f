"""The env's own metrics: the numbers in its agents' `info`, reduced over each episode."""

from collections.abc import Mapping
from math import isfinite
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import BeforeValidator

from marl.errors import choose

Reduction = Literal["mean", "sum", "last", "min", "max"]
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_MOST_KEYS, _LONGEST_LIST = 200, 1000


def _spelled(given: Any) -> Any:
    """A key or a list of keys stands for their means, and a nested table for dotted keys."""
    if isinstance(given, str | list | tuple):
        return {key: ["mean"] for key in ([given] if isinstance(given, str) else given)}
    if not isinstance(given, Mapping):
        return given
    spelled: dict[str, Any] = {}
    for key, value in given.items():
        if isinstance(value, Mapping):
            spelled |= {f"{key}.{inner}": own for inner, own in _spelled(value).items()}
        else:
            names = value if isinstance(value, list | tuple) else [value]
            spelled[key] = [choose(f"reduction of '{key}'", str(name), get_args(Reduction)) for name in names]
    return spelled


InfoSetting = Annotated[bool | dict[str, list[Reduction]], BeforeValidator(_spelled)]


class InfoTally:
    """Follows the numbers in each agent's `info` through one episode, in bounded memory.

    A step only appends to plain lists, since anything more shows in the speed of a fast env.
    """

    __slots__ = ("_at_reset", "_chosen", "_dropped", "_values")

    def __init__(self, setting: InfoSetting) -> None:
        self._chosen = setting if isinstance(setting, dict) else None
        self._values: dict[int, dict[Any, list[float]]] = {}
        self._at_reset: dict[int, dict[Any, list[float]]] = {}
        self._dropped: dict[tuple[int, Any], tuple[int, float]] = {}
        """The count and the sum of the values that a long list has been rid of."""

    def add(self, agent: int, info: Mapping[Any, Any]) -> None:
        """Take in one step's `info`. NaN and infinity count as missing."""
        by_key = self._values.get(agent) or self._values.setdefault(agent, {})
        for key, value in info.items():
            if isinstance(value, _NUMBERS):
                if not isfinite(value):
                    continue
                if values := by_key.get(key):
                    values.append(float(value))
                    if len(values) > _LONGEST_LIST:
                        self._shorten(agent, key, values)
                elif len(by_key) < _MOST_KEYS if self._chosen is None else str(key) in self._chosen:
                    by_key[key] = [float(value)]
            elif isinstance(value, dict):
                self.add(agent, {f"{key}.{inner}": own for inner, own in value.items()})
            elif isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf":
                self.add(agent, {key: value.item()})

    def end_reset(self) -> None:
        """Set aside what `reset` gave. Such a value is often a placeholder, so it counts only if no step gives one."""
        self._at_reset, self._values = self._values, {}

    def metrics(self) -> dict[int, dict[str, float]]:
        """The metrics of each agent that has any. A mean has its key's name, and another is `KEY_REDUCTION`."""
        metrics: dict[int, dict[str, float]] = {}
        for agent in self._at_reset | self._values:
            for key, values in (self._at_reset.get(agent, {}) | self._values.get(agent, {})).items():
                own, (count, total) = metrics.setdefault(agent, {}), self._dropped.get((agent, key), (0, 0.0))
                total += sum(values)
                for reduction in self._chosen[str(key)] if self._chosen else ("mean",):
                    if reduction == "mean":
                        own[str(key)] = total / (count + len(values))
                    else:
                        others = {"sum": total, "last": values[-1], "min": min(values), "max": max(values)}
                        own[f"{key}_{reduction}"] = others[reduction]
        return metrics

    def _shorten(self, agent: int, key: Any, values: list[float]) -> None:
        """Keep only the extremes and the last value."""
        kept, (count, total) = [min(values), max(values), values[-1]], self._dropped.get((agent, key), (0, 0.0))
        self._dropped[agent, key] = count + len(values) - len(kept), total + sum(values) - sum(kept)
        values[:] = kept
