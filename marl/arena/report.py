"""One self-contained HTML page about some runs."""

import base64
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import jinja2
import numpy as np

from marl.arena.charts import Curve, chart
from marl.arena.results import Results
from marl.arena.video import film
from marl.config.settings import dotted
from marl.errors import MarlError
from marl.matches.best import default_games, is_rated, varied_games, whole_policies
from marl.matches.conditions import SHORT_GAME, PlayOptions, conditions_for
from marl.matches.episodes import own_cast
from marl.matches.pairings import pairings
from marl.matches.players import find_player, one_by_one, short_names
from marl.matches.strength import measure_strength
from marl.policies.player_spec import CONSOLE, RANDOM, PlayerSpec
from marl.processes.worker import reusing_workers
from marl.settings import Count
from marl.store import code
from marl.store.files import write_atomically
from marl.store.run_folder import RunFolder

_RATED_PLAYERS = 10
_FEWEST_EVALUATIONS = 5
_CLIP_SECONDS = 20
_MOST_CHARTS_OF_A_KIND, _MOST_AGENTS_CHARTED = 12, 4
_TITLES = {
    "eval/score/": "Score against ",
    "eval/margin/": "Margin against ",
    "eval/return": "Evaluated return",
    "eval/info/": "Evaluated: ",
    "eval/reward_per_step": "Evaluated reward for each step",
    "return": "Return in training",
    "info/": "In training: ",
    "loss": "Loss",
}


@dataclass(frozen=True)
class Report:
    """A written report: its file, and the runs that it covers."""

    path: Path
    runs: list[str]
    notes: list[str]
    """What had to be left out, and why."""


class _Options(PlayOptions):
    games: Count | None = None


@dataclass
class _Run:
    name: str
    folder: RunFolder
    settings: dict[str, Any]
    records: list[dict[str, Any]]
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    """Evaluations of snapshots that were made for this report, in addition to those in `records`."""
    clip: str = ""
    clip_caption: str = ""


def report(
    *runs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] = "report.html",
    games: int | str | None = None,
    workers: int | None = None,
    trust: bool = False,
) -> Report:
    """Write a page with the runs' learning curves, ratings over time, payoff table, clips and settings.

    Args:
        *runs: Run folders, one by one or in a list. Those that differ only in their seed are averaged.
        out: The HTML file.
        games: Games for each pair of rated snapshots: by default 40, or 2 in Atari. With 0, nothing is played.
        workers: Processes that play them. By default, one for each core.
        trust: Import any code that the runs name.
    """
    path, shown, options = Path(out).expanduser(), _read(one_by_one(runs)), _Options.of(games=games, workers=workers)
    notes: list[str] = []
    if path.suffix.lower() not in (".html", ".htm"):
        raise MarlError(f"a report's name should end in .html, and {path} does not.")
    by_env: dict[str, list[_Run]] = defaultdict(list)
    for run in shown:
        by_env[repr([run.settings.get(key) for key in ("env.id", "env.kwargs", "pipeline.frame_skip")])].append(run)
    with code.trusting(trust), reusing_workers():
        contests: list[dict[str, Any]] = []
        for env_runs in by_env.values() if options.games != 0 else ():
            with noting(notes, "ratings"):
                contests += filter(None, [_ratings_section(options, env_runs)])
            for run in env_runs:
                _fill_curves(run, notes)
            for run, *_ in _seed_groups(env_runs).values():
                with noting(notes, f"clip of {run.name}"):
                    _add_clip(options, run)
    _render(path, _seed_groups(shown), contests=contests, notes=notes)
    return Report(path, [run.name for run in shown], notes)


def write_page(path: Path, groups: dict[str, list[Path]], notes: list[str], **parts: Any) -> None:
    """Write a page about named groups of runs that differ only in their seed, with no ratings or clips."""
    shown = {label: _read(runs) for label, runs in groups.items()}
    for run in (run for runs in shown.values() for run in runs):
        _fill_curves(run, notes)
    _render(path, shown, notes=notes, **parts)


def _fill_curves(run: _Run, notes: list[str]) -> None:
    """Evaluate the snapshots of a run whose log has too few evaluations for a curve."""
    settings, logged = run.settings, {record["eval/step"] for record in run.records if "eval/step" in record}
    if len(logged) >= _FEWEST_EVALUATIONS or not settings["evaluation.games"]:
        return
    with noting(notes, f"evaluation of the snapshots of {run.name}"):
        players = [PlayerSpec(run.name, lineup) for lineup in whole_policies(run.folder).values()]
        options = PlayOptions.of(workers=0, sticky_actions=settings["pipeline.sticky_actions"])
        conditions = conditions_for(players[-1:], None, options)
        longest = max(record.get("episode_steps", 0) for record in [{}, *run.records])
        is_long = conditions.game.family.has_long_games
        usual_steps = SHORT_GAME if is_long else max(int(2 * longest), SHORT_GAME)
        conditions = replace(conditions, max_steps=settings["evaluation.max_steps"] or usual_steps)
        for player in _evenly_spaced(players, _FEWEST_EVALUATIONS if is_long else _RATED_PLAYERS):
            if player.lineup and player.lineup.step not in logged:
                opponents, games = settings["evaluation.opponents"], settings["evaluation.games"]
                run.evaluations.append(measure_strength(conditions, player, opponents, games, find_player))


def _evenly_spaced[Item](items: list[Item], count: int) -> list[Item]:
    """At most `count` evenly spaced items, always including the last."""
    return [items[int(place)] for place in np.linspace(len(items) - 1, 0, min(count, len(items))).round()[::-1]]


def _render(path: Path, groups: dict[str, list[_Run]], **parts: Any) -> None:
    runs = [run for group in groups.values() for run in group]
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    settings = [(key, [run.settings.get(key, "") for run in runs]) for key in keys]
    pages = jinja2.Environment(loader=jinja2.PackageLoader("marl.arena", "."), autoescape=True, trim_blocks=True)
    text = pages.get_template("report.html").render(
        runs=runs, curves=_learning_curves(groups), settings=settings, **parts
    )
    write_atomically(path, text.encode(errors="replace"))


def _read(paths: list[Any]) -> list[_Run]:
    """Open the runs, and name each by its folder."""
    if not paths:
        raise MarlError("name one or more run folders.")
    folders = {folder.path.resolve(): folder for folder in (RunFolder.open(Path(path)) for path in paths)}
    names = short_names(folders)
    return [_Run(names[path], run, dotted(run.settings()), list(run.records())) for path, run in folders.items()]


def _seed_groups(runs: list[_Run]) -> dict[str, list[_Run]]:
    groups: dict[str, list[_Run]] = defaultdict(list)
    for run in runs:
        groups[repr({key: value for key, value in run.settings.items() if key not in ("seed", "workers")})].append(run)
    return {", ".join(run.name for run in group): group for group in groups.values()}


def _learning_curves(groups: dict[str, list[_Run]]) -> dict[str, str]:
    charts: dict[str, dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    records = (record for group in groups.values() for run in group for record in run.records + run.evaluations)
    keys = {key for record in records for key in record if key.startswith("eval/score/")}
    opponents = short_names(key.removeprefix("eval/score/") for key in keys)
    for label, group in groups.items():
        for run in group:
            for title, points in _series(run.records + run.evaluations, opponents).items():
                charts[title][label].append(Curve(*np.array(sorted(points)).T).downsampled())
    kinds = ([title for title in charts if title.startswith(start)] for start in _TITLES.values())
    order = [title for titles in kinds for title in titles[:_MOST_CHARTS_OF_A_KIND]]
    return {title: _inline(chart(title, charts[title]), "image/svg+xml") for title in dict.fromkeys(order)}


def _series(records: list[dict[str, Any]], opponents: dict[str, str]) -> dict[str, list[tuple[float, float]]]:
    """The (step, value) points of each chart, by title. Returns and losses are averaged over agents and policies."""
    series = defaultdict(list)
    agents = {key.removeprefix("return/") for record in records for key in record if key.startswith("return/")}
    for record in records:
        by_title = defaultdict(list)
        for key, value in record.items():
            if start := next((start for start in _TITLES if key.startswith(start)), None):
                name = key.removeprefix(start) if start.endswith("/") else ""
                metric, _, agent = name.rpartition("/")
                if start == "info/" and metric and agent in agents:
                    if not 1 < len(agents) <= _MOST_AGENTS_CHARTED:
                        continue
                    name = f"{metric} of {agent}"
                title = _TITLES[start] + (name if "info" in start else opponents.get(name, ""))
                by_title[title, start.startswith("eval/")].append(value)
        for (title, is_evaluation), values in by_title.items():
            series[title].append((record["eval/step" if is_evaluation else "step"], fmean(values)))
    return series


@contextmanager
def noting(notes: list[str], what: str) -> Iterator[None]:
    """Turn a MarlError within the block into a note, so that one part that fails does not lose the whole page."""
    try:
        yield
    except MarlError as error:
        notes.append(f"No {what}: {error}")


def _ratings_section(options: _Options, runs: list[_Run]) -> dict[str, Any] | None:
    """The ratings section of the page. Snapshots of all the runs meet in one round robin, so ratings compare."""
    by_run: dict[str, list[PlayerSpec]] = {}
    for run in runs:
        lineups = _evenly_spaced(list(whole_policies(run.folder).values()), max(_RATED_PLAYERS // len(runs), 2))
        if not lineups[-1].fixed:
            by_run[run.name] = [
                PlayerSpec(run.name if one.mixture else f"{run.name}@{one.step}", one) for one in lineups
            ]
    players = [*(player for snapshots in by_run.values() for player in snapshots), PlayerSpec(RANDOM)]
    if not (by_run and (conditions := conditions_for(players, None, options)).game.is_contest):
        return None
    games = options.games or default_games(conditions)
    results = Results.of(conditions.game, [player.name for player in players], varied_games(conditions, players, games))
    ratings = {rating.player: (rating.elo, rating.interval[1] - rating.elo) for rating in results.ratings}
    curves = {
        name: [Curve(*np.array([(one.lineup.step, *ratings[one.name]) for one in snapshots if one.lineup]).T)]
        for name, snapshots in by_run.items()
    }
    picture = _inline(chart("Elo rating, with its 95% interval", curves), "image/svg+xml")
    return {"env": conditions.game.env.describe(), "games": games, "results": results, "chart": picture}


def _add_clip(options: _Options, run: _Run) -> None:
    player = find_player(str(run.folder.path))
    assert player.lineup
    conditions = conditions_for([player], None, options)
    cast, run.clip_caption = own_cast(conditions.game, player, find_player), run.name
    if is_rated(conditions, player.lineup):
        opponent = PlayerSpec(CONSOLE if conditions.game.family.has_console else RANDOM)
        cast = pairings(conditions.game, player, opponent)[0].cast
        run.clip_caption += f" as {conditions.game.agents[0]}, against {opponent.name}"
    run.clip = _inline(film(conditions, cast, ".mp4", _CLIP_SECONDS), "video/mp4")


def _inline(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
