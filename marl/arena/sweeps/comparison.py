"""Judges the final policies of a sweep's runs, and sums each point up over its seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from marl.cluster.round_robin import round_robin_on_ray
from marl.matches import scoring
from marl.matches.best import varied_games
from marl.matches.conditions import Conditions, PlayOptions, conditions_for
from marl.matches.evaluation import evaluate_lineup
from marl.matches.match import play_match
from marl.matches.players import find_player
from marl.matches.round_robin import round_robin, totals
from marl.policies.entrant import Entrant
from marl.store.files import read_toml
from marl.store.run_folder import RunFolder

_GAMES, _ATARI_GAMES = 100, 10


@dataclass(frozen=True)
class Figure:
    """A mean over seeds, with Student's 95% interval unless there was just one."""

    mean: float
    interval: tuple[float, float] | None
    by_seed: dict[int, float]

    @classmethod
    def of(cls, by_seed: dict[int, float]) -> Figure:
        """Sum up the seeds."""
        return cls(fmean(by_seed.values()), scoring.mean_interval([*by_seed.values()]), by_seed)


def judge(path: Path, games: int | None) -> dict[str, float]:
    """A run's margins and scores against its evaluation's opponents, or else its return, on the same seeds."""
    entrant, evaluation = find_player(str(path)), read_toml(RunFolder(path).config)["evaluation"]
    assert entrant.lineup
    conditions, figures = conditions_for([entrant], None, PlayOptions.of()), {}
    count = games or _usual_games(conditions)
    for opponent in evaluation["opponents"]:
        played = play_match(conditions, entrant, find_player(opponent), count)
        figures[f"margin against {Path(opponent).name}"] = fmean(scoring.margin(*game) for game in played)
        figures[f"score against {Path(opponent).name}"] = fmean(scoring.result(*game) for game in played)
    if figures:
        return figures
    limit = conditions.max_steps if conditions.game.is_atari else evaluation["max_steps"]
    own = evaluate_lineup(replace(conditions, max_steps=limit), entrant.lineup, count)
    by_name = {"return": own.returns} | ({"reward a step": own.reward_per_step} if own.reward_per_step else {})
    fixed = entrant.lineup.fixed
    return {name: fmean(each[agent].mean for agent in each if agent not in fixed) for name, each in by_name.items()}


def meet(paths: Sequence[Path], options: PlayOptions, games: int | None, on_ray: bool) -> Mapping[Path, float]:
    """In a contest, each run's score in a round robin of them all. Strong runs would all tie against `random`."""
    entrants: list[Entrant] = [find_player(str(path)) for path in paths]
    if len(paths) < 2 or not all(entrant.lineup and entrant.lineup.is_contest for entrant in entrants):
        return {}
    conditions = conditions_for(entrants, None, options)
    each = 2 * -(-(games or _usual_games(conditions)) // (2 * len(paths) - 2))
    outcomes = varied_games(conditions, entrants, each, round_robin_on_ray if on_ray else round_robin)
    points, played = totals(outcomes, len(paths))
    return dict(zip(paths, (points.sum(axis=1) / played.sum(axis=1)).tolist(), strict=True))


def _usual_games(conditions: Conditions) -> int:
    return _ATARI_GAMES if conditions.game.is_atari else _GAMES
