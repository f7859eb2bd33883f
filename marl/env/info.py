"""The env's own metrics: the numbers in its agents' `info`, reduced over each episode."""

from collections import defaultdict
from collections.abc import Mapping
from math import inf, isfinite
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import BeforeValidator

from marl.errors import choose

Reduction = Literal["mean", "sum", "last", "min", "max"]
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_MOST_KEYS, _MOST_WAITING = 200, 1000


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


class _Running(list[Any]):
    """The reductions of one key. New values wait in the list, since appending is all that a step can afford."""

    seen, sum, last, min, max = 0, 0.0, 0.0, inf, -inf

    @property
    def mean(self) -> float:
        return self.sum / self.seen

    def reduce(self) -> int:
        """Take in the values that wait, of which NaN and infinity count as missing. Returns how many there are."""
        if values := [*filter(isfinite, map(float, self))]:
            self.seen, self.sum, self.last = self.seen + len(values), self.sum + sum(values), values[-1]
            self.min, self.max = min(self.min, *values), max(self.max, *values)
        self.clear()
        return self.seen


class InfoTally:
    """Follows the numbers in each agent's `info` through one episode, in bounded memory."""

    def __init__(self, setting: InfoSetting) -> None:
        self._chosen = setting if isinstance(setting, dict) else None
        self._running: dict[int, dict[Any, _Running]] = defaultdict(dict)
        self._at_reset: dict[int, dict[Any, _Running]] = {}

    def add(self, agent: int, info: Mapping[Any, Any]) -> None:
        """Take in one step's `info`."""
        by_key = self._running[agent]
        for key, value in info.items():
            if isinstance(value, _NUMBERS):
                if (running := by_key.get(key)) is None:
                    if not (len(by_key) < _MOST_KEYS if self._chosen is None else str(key) in self._chosen):
                        continue
                    running = by_key[key] = _Running()
                running.append(value)
                if len(running) > _MOST_WAITING:
                    running.reduce()
            elif isinstance(value, dict):
                self.add(agent, {f"{key}.{inner}": own for inner, own in value.items()})
            elif isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf":
                self.add(agent, {key: value.item()})

    def end_reset(self) -> None:
        """Set aside what `reset` gave. Such a value is often a placeholder, so it counts only if no step gives one."""
        self._at_reset, self._running = self._running, defaultdict(dict)

    def metrics(self) -> dict[int, dict[str, float]]:
        """The metrics of each agent that has any. A mean has its key's name, and another is `KEY_REDUCTION`."""
        metrics: dict[int, dict[str, float]] = {}
        for agent, by_key in (*self._at_reset.items(), *self._running.items()):
            for key, running in by_key.items():
                if running.reduce():
                    for reduction in self._chosen[str(key)] if self._chosen else ("mean",):
                        name = str(key) if reduction == "mean" else f"{key}_{reduction}"
                        metrics.setdefault(agent, {})[name] = getattr(running, reduction)
        return metrics
