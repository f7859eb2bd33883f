"""The env's own metrics: the numbers in its agents' `info`, reduced over each episode."""

from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import BeforeValidator

from marl.errors import choose

Reduction = Literal["mean", "sum", "last", "min", "max"]
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_MOST_KEYS = 200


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


class _Running:
    __slots__ = ("count", "last", "max", "min", "sum")

    def __init__(self) -> None:
        self.count, self.sum, self.last, self.min, self.max = 0, 0.0, 0.0, inf, -inf

    @property
    def mean(self) -> float:
        return self.sum / self.count


class InfoTally:
    """Follows the numbers in each agent's `info` through one episode, in constant memory."""

    def __init__(self, setting: InfoSetting) -> None:
        self._chosen = setting if isinstance(setting, dict) else None
        self._running: dict[int, dict[Any, _Running]] = defaultdict(dict)
        self._at_reset: dict[int, dict[Any, _Running]] = {}

    def add(self, agent: int, info: Mapping[Any, Any], prefix: str = "") -> None:
        """Take in one step's `info`. NaN and infinity count as missing."""
        by_key = self._running[agent]
        for key, value in info.items():
            if not isinstance(value, _NUMBERS):
                if isinstance(value, dict):
                    self.add(agent, value, f"{prefix}{key}.")
                if not (isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf"):
                    continue
                value = value.item()
            if not -inf < (value := float(value)) < inf:
                continue
            if (running := by_key.get(key := f"{prefix}{key}" if prefix else key)) is None:
                if not (len(by_key) < _MOST_KEYS if self._chosen is None else str(key) in self._chosen):
                    continue
                running = by_key[key] = _Running()
            running.count += 1
            running.sum += value
            running.last = value
            if value < running.min:
                running.min = value
            if value > running.max:
                running.max = value

    def end_reset(self) -> None:
        """Set aside what `reset` gave. Such a value is often a placeholder, so it counts only if no step gives one."""
        self._at_reset, self._running = self._running, defaultdict(dict)

    def metrics(self) -> dict[int, dict[str, float]]:
        """The metrics of each agent that has any. A mean has its key's name, and another is `KEY_REDUCTION`."""
        return {
            agent: {
                str(key) if reduction == "mean" else f"{key}_{reduction}": getattr(running, reduction)
                for key, running in by_key.items()
                for reduction in (self._chosen[str(key)] if self._chosen else ("mean",))
            }
            for agent in sorted(self._at_reset.keys() | self._running.keys())
            if (by_key := self._at_reset.get(agent, {}) | self._running.get(agent, {}))
        }
