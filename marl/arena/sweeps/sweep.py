"""`sweep`: sets up the runs of a grid, has them trained, and writes how they compare."""

import json
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from math import inf
from pathlib import Path
from typing import Any

from pydantic import PositiveInt
from rich.console import Console

from marl.arena.report import noting, write_page
from marl.arena.sweeps.comparison import Figure, judge, round_robin_scores
from marl.arena.sweeps.grid import Grid, Point, read_grid
from marl.arena.sweeps.runs import Job, train_all
from marl.arena.sweeps.tables import write_tables
from marl.assignments import by_key
from marl.compute.hardware import best_device, is_cuda
from marl.config.feasibility import feasible_spec
from marl.config.layers import Target
from marl.config.packing import bundle_of
from marl.config.resolve import resolve
from marl.config.settings import Config, dotted
from marl.config.setup import memory_needed
from marl.errors import MarlError, choose, fold
from marl.matches.conditions import Games
from marl.matches.players import short_names
from marl.matches.tidy import Row
from marl.processes.ray_cluster import connected
from marl.processes.resources import usable_cores
from marl.processes.worker import reusing_workers
from marl.runs.run import is_complete, name_of
from marl.settings import Settings, parse
from marl.store import code
from marl.store.files import sole_writer, write_atomically, write_csv
from marl.store.run_folder import RunFolder, claim
from marl.training.checkpoints import Saved

FORMAT = 1
_MACHINE = ("workers", "threads", "device", "learner.precision")
_NEW_IN_FORMAT_4 = (
    "sample",
    "env.spawns",
    "env.split_tuples",
    "game.kind",
    "game.sides",
    "evaluation.max_steps",
    "pipeline.channels",
    "network.rescale",
)


@dataclass(frozen=True)
class Standing:
    """The results of one grid point, over its seeds."""

    label: str
    runs: list[Path]
    """The folders of the point's runs that finished."""
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Sweep:
    """A finished sweep. Its folder holds the runs, report.html, results.json and tables as CSV."""

    path: Path
    standings: list[Standing]
    """The grid points, ranked by their first metric, or the one that was asked for, with the best first."""
    notes: list[str]
    """Runs that failed, and what could not be evaluated."""


class _Options(Settings):
    parallel: PositiveInt | None
    games: Games | None


def sweep(
    target: Target,
    grid: Grid = (),
    *,
    seeds: int | str | Iterable[int] | None = None,
    out: str | os.PathLike[str] | None = None,
    parallel: int | None = None,
    games: int | str | None = None,
    rank: str | None = None,
    ascending: bool = False,
    ray: str | None = None,
    set: Iterable[str] | Mapping[str, Any] = (),  # noqa: A002 - the name of the flag
    trust: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Sweep:
    """Train every combination of a grid with every seed, and compare them.

    Args:
        target: See `marl.train`, also for `set`, `trust`, `quiet` and `**settings`. The budget applies to each run.
        grid: Values by dotted key, as `{"learner.n_step": [1, 3]}` or `["learner.n_step=1,3"]`.
        seeds: The number of seeds, by default 3, or a list of them.
        out: The sweep's folder; by default a new one in `runs/`. If it holds a sweep, only what is missing is trained.
        parallel: Runs that share the cores. By default, one for each core, as memory allows, or one on a GPU.
        games: Games or episodes behind each figure of a run: by default 100, or 10 in Atari.
        rank: The figure to rank by, such as a key of the env's `info`. By default, the first.
        ascending: Rank the lowest first.
        ray: Train each run on a node, with Ray's CPUs in place of `parallel`. The values are as in `marl.train`.
    """
    options, (points, chosen) = parse(_Options, {"parallel": parallel, "games": games}), read_grid(grid, seeds)
    if settings.get("seed") is not None:
        raise MarlError("a sweep takes seeds, and not one seed.")
    fixed, notes = by_key(set), list[str]()
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
    with code.trusting(trust), connected(ray) as cluster_cpus:
        has_gpu = is_cuda(fold(settings.get("device") or best_device()))
        cores = max(usable_cores() // (options.parallel or (1 if has_gpu else usable_cores())), 1)
        prepared = [_prepare(target, point, cores, fixed, settings) for point in points]
        folder, _ = claim(out, f"{name_of(target)}-sweep", "sweep", {"format": FORMAT})
        with sole_writer(folder, "swept"):
            paths = [{seed: folder / point.folder(seed) for seed in chosen} for point in points]
            runs = {  # Seed by seed, so that a sweep that is cut short has tried every point.
                own[seed]: replace(job, config=job.config.model_copy(update={"seed": seed}))
                for seed in chosen
                for own, job in zip(paths, prepared, strict=True)
            }
            finished = [path for path, job in runs.items() if path.exists() and _is_finished(path, job.config)]
            console.print(f"{len(runs) - len(finished)} runs to train. To resume, add: --out {folder}")
            began = time.monotonic()
            for path, error in train_all({p: runs[p] for p in runs if p not in finished}, options.parallel, bool(ray)):
                notes += [f"{path.name} failed: {error}"] if error else []
                finished += [] if error else [path]
                console.print(f"{time.monotonic() - began:6,.0f} s  {path.name} {'failed' if error else 'is finished'}")
            if not finished:
                raise MarlError(f"every run failed. {notes[0]}")
            judged = [path for path in runs if path in finished]
            with reusing_workers():
                figures, episodes = _judge(judged, options.games, cluster_cpus, notes)
            standings = [_standing(point, own, figures) for point, own in zip(points, paths, strict=True)]
            labels = {own[seed]: (point, seed) for point, own in zip(points, paths, strict=True) for seed in own}
            write_tables(folder, {path: labels[path] for path in labels if path in figures}, figures, episodes)
            return _save(Sweep(folder, _ranked(standings, rank, ascending, notes), notes))


def _prepare(target: Target, point: Point, cores: int, fixed: dict[str, Any], settings: dict[str, Any]) -> Job:
    """Resolve and check the settings of a grid point, so that a bad one is refused before any is trained."""
    flags = {key: value for key, value in point.settings.items() if key in ("algo", "env", "config")}
    assignments = fixed | {key: value for key, value in point.settings.items() if key not in flags}
    try:
        config, game = resolve(target, set=assignments, cores=cores, grows=False, **settings | flags)
        config.to_toml()
        spec, _, players = feasible_spec(config, game)
    except MarlError as error:
        raise MarlError(f"with {point.label}: {error}" if point.settings else str(error)) from None
    return Job(config, bundle_of(config, players, is_whole_run=True), memory_needed(config, spec))


def _is_finished(path: Path, config: Config) -> bool:
    run = RunFolder.open(path)
    then, now = dotted(run.settings()), dotted(config.model_dump(mode="json"))
    ignored: tuple[str, ...] = _MACHINE if then.get("game.sides") else (*_MACHINE, *_NEW_IN_FORMAT_4)
    ignored += tuple(f"policies.{name}.learner.precision" for name in config.policies)
    for key in (key for key in then if key not in ignored and then[key] != now.get(key)):
        raise MarlError(
            f"{path} was set up with {key} = {then[key]!r}, and not {now.get(key)!r}. Choose another --out."
        )
    saved = Saved.latest(run)
    return bool(saved and is_complete(saved, config))


def _judge(
    paths: list[Path], games: int | None, cluster_cpus: int | None, notes: list[str]
) -> tuple[dict[Path, dict[str, float]], dict[Path, list[Row]]]:
    """Each run's figures, and the tidy rows of the episodes behind them."""
    episodes = {}
    figures: dict[Path, dict[str, float]] = {path: {} for path in paths}
    with noting(notes, "games between the runs"):
        for path, score in round_robin_scores(paths, games, cluster_cpus).items():
            figures[path]["score against the other runs"] = score
    opponents = {path: RunFolder(path).settings()["evaluation"]["opponents"] for path in paths}
    labels = short_names(name for names in opponents.values() for name in names)
    for path in paths:
        with noting(notes, f"figures of {path.name}"):
            own, episodes[path] = judge(path, {name: labels[name] for name in opponents[path]}, games, notes)
            figures[path] |= own
    return figures, episodes


def _standing(point: Point, paths: dict[int, Path], figures: dict[Path, dict[str, float]]) -> Standing:
    by_seed = {seed: figures[path] for seed, path in paths.items() if path in figures}
    names = dict.fromkeys(name for own in by_seed.values() for name in own)
    summed = {name: Figure.of({seed: own[name] for seed, own in by_seed.items() if name in own}) for name in names}
    return Standing(point.label, [paths[seed] for seed in by_seed], summed)


def _ranked(standings: list[Standing], rank: str | None, ascending: bool, notes: list[str]) -> list[Standing]:
    """The standings in order, each with the figure that decides it first."""
    names = {name.removeprefix("info/"): name for standing in standings for name in standing.figures}
    first, sign = next(iter(names.values()), ""), -1
    with noting(notes, f"ranking by {rank}"):
        first = names[choose("figure", rank.removeprefix("info/"), names)] if rank else first
        sign = 1 if ascending else -1
    ranked = sorted(standings, key=lambda own: sign * own.figures[first].mean if first in own.figures else inf)
    return [
        replace(own, figures=dict(sorted(own.figures.items(), key=lambda item: item[0] != first))) for own in ranked
    ]


def _save(result: Sweep) -> Sweep:
    write_atomically(result.path / "results.json", json.dumps(asdict(result), default=str, indent=1).encode())
    rows = (
        [standing.label, name, figure.mean, *(figure.interval or ("", "")), len(figure.by_seed)]
        for standing in result.standings
        for name, figure in standing.figures.items()
    )
    write_csv(result.path / "results.csv", [["settings", "figure", "mean", "low", "high", "seeds"], *rows])
    groups = {standing.label: standing.runs for standing in result.standings if standing.runs}
    write_page(result.path / "report.html", groups, result.notes, standings=result.standings)
    return result
