"""The points of a grid, and their names."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from pydantic import Field

from marl.assignments import read_assignment, split_list
from marl.errors import MarlError, fold
from marl.settings import Count, Settings, parse

type Grid = Mapping[str, Iterable[Any]] | Iterable[str]
_MOST_RUNS, _USUAL_SEEDS, _LONGEST_NAME = 10_000, 3, 150


@dataclass(frozen=True)
class Point:
    """One combination of the grid's values."""

    settings: dict[str, Any]
    """The point's settings, by dotted key."""
    names: dict[str, str]
    """The same settings, as text."""

    @property
    def label(self) -> str:
        """The point in one line."""
        return ", ".join(f"{key}={name}" for key, name in self.names.items()) or "all"

    def folder(self, seed: int) -> str:
        """The name of a run's folder. If the label is unsafe as a file name, a checksum keeps the name unique."""
        safe = re.sub(r"[^\w=,.+-]+", "_", self.label.replace(", ", ","))[:_LONGEST_NAME]
        checksum = "" if safe == self.label.replace(", ", ",") else f"-{zlib.crc32(self.label.encode()):08x}"
        return f"{safe}{checksum},seed={seed}" if self.settings else f"seed={seed}"


class _Seeds(Settings):
    seeds: list[Count] = Field(min_length=1)


def read_grid(grid: Grid, seeds: int | str | Iterable[int] | None) -> tuple[list[Point], list[int]]:
    """The points of a grid, and the seeds. Seeds are given as a count, a list, or a key of the grid."""
    lines = [grid] if isinstance(grid, str) else grid
    pairs = [*grid.items()] if isinstance(grid, Mapping) else [*map(_read_axis, lines)]
    if twice := [key for key, count in Counter(fold(key) for key, _ in pairs).items() if count > 1]:
        raise MarlError(f"the grid has '{twice[0]}' twice. Give all its values at once, as KEY=A,B.")
    axes = {key.strip(): _values(key, values) for key, values in pairs}
    if key := next((key for key in axes if fold(key) == "seed"), None):
        if seeds is not None:
            raise MarlError("give the seeds either in the grid or by --seeds.")
        seeds = [*axes.pop(key).values()]
    chosen = _read_seeds(_USUAL_SEEDS if seeds is None else seeds)
    if (runs := prod(map(len, axes.values())) * len(chosen)) > _MOST_RUNS:
        raise MarlError(f"this grid has {runs:,} runs, and the limit is {_MOST_RUNS:,}.")
    return [_point([*axes], choices) for choices in product(*(values.items() for values in axes.values()))], chosen


def _read_axis(text: str) -> tuple[str, list[Any]]:
    key, equals, values = text.partition("=")
    if not equals:
        raise MarlError(f"--grid takes KEY=A,B, and got '{text}'.")
    return key, [read_assignment(f"{key}={item}")[1] for item in split_list(values)]


def _values(key: str, values: Any) -> dict[str, Any]:
    """The distinct values of one axis, by name. Different functions with the same name are numbered."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not (values := list(values)):
        raise MarlError(f"the grid needs a list of one or more values for '{key}'.")
    named: dict[str, Any] = {}
    for number, value in enumerate(values, start=1):
        if value not in named.values():
            named[f"{_text(value)}-{number}" if _text(value) in named else _text(value)] = value
    return named


def _read_seeds(seeds: int | str | Iterable[int]) -> list[int]:
    if isinstance(seeds, str) and "," in seeds:
        seeds = [seed for seed in seeds.strip(" []").split(",") if seed.strip()]  # type: ignore[misc]
    if isinstance(seeds, int | str):
        seeds = range(min(parse(_Seeds, {"seeds": [seeds]}).seeds[0], _MOST_RUNS + 1))
    return list(dict.fromkeys(parse(_Seeds, {"seeds": list(seeds)}).seeds))


def _point(keys: list[str], choices: tuple[tuple[str, Any], ...]) -> Point:
    chosen = dict(zip(keys, choices, strict=True))
    return Point({key: value for key, (_, value) in chosen.items()}, {key: name for key, (name, _) in chosen.items()})


def _text(value: Any) -> str:
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    return str(value).lower() if isinstance(value, bool) else str(value)
