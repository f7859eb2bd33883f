"""A sweep's tidy tables, in which each row starts with the values of the grid and the seed of its run."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from marl.arena.sweeps.grid import Point
from marl.matches import tidy
from marl.store.files import write_csv
from marl.store.run_folder import RunFolder


def write_tables(
    folder: Path,
    runs: Mapping[Path, tuple[Point, int]],
    figures: Mapping[Path, Mapping[str, float]],
    episodes: Mapping[Path, Sequence[tidy.Row]],
) -> None:
    """Write seeds.csv, episodes.csv and curves.csv. `runs` has the point and the seed of each finished run."""
    keys = next(iter(runs.values()))[0].names
    tables = {
        "seeds": (("metric", "value"), lambda path: figures[path].items()),
        "episodes": (("opponent", *tidy.COLUMNS), lambda path: episodes.get(path, ())),
        "curves": (("step", "metric", "value"), _curves),
    }
    for name, (columns, rows_of) in tables.items():
        rows = [(*_cells(point), seed, *row) for path, (point, seed) in runs.items() for row in rows_of(path)]
        write_csv(folder / f"{name}.csv", [(*keys, "seed", *columns), *rows], digits=None)


def _cells(point: Point) -> list[Any]:
    """Numbers stay numbers, since a negative one would be escaped as text."""
    return [value if type(value) in (int, float) else point.names[key] for key, value in point.settings.items()]


def _curves(path: Path) -> Iterator[tidy.Row]:
    for record in RunFolder(path).records():
        for key in (key for key in record if key not in ("step", "eval/step", "updates")):
            yield int(record["eval/step" if key.startswith("eval/") else "step"]), key, record[key]
