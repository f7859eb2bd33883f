"""Evaluates the final policies of a sweep's runs, and summarizes each grid point over its seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from marl.matches import scoring, tidy
from marl.matches.best import is_rated, varied_games
from marl.matches.conditions import Conditions, PlayOptions, conditions_for
from marl.matches.episodes import own_cast, play_episodes
from marl.matches.evaluation import Evaluation
from marl.matches.match import play_match
from marl.matches.players import find_player
from marl.matches.ray_round_robin import round_robin_on_ray
from marl.matches.round_robin import round_robin, totals
from marl.policies.player_spec import PlayerSpec

_OWN = "run"
_GAMES, _LONG_GAMES = 100, 10
_ENDLESS_EPISODES = 2  # If these are cut off, they are long enough to measure a reward rate.


@dataclass(frozen=True)
class Figure:
    """A mean over seeds, with Student's 95% interval unless there was just one."""

    mean: float
    interval: tuple[float, float] | None
    by_seed: dict[int, float]

    @classmethod
    def of(cls, by_seed: dict[int, float]) -> Figure:
        """Summarize one metric, given its value for each seed."""
        return cls(fmean(by_seed.values()), scoring.mean_interval([*by_seed.values()]), by_seed)


def judge(
    path: Path, opponents: dict[str, str], games: int | None, notes: list[str]
) -> tuple[dict[str, float], list[tidy.Row]]:
    """A run's final metrics, on fixed seeds: against `opponents` (labels by name), or with none its own return.

    With them come the tidy rows of the episodes, each after the label of its opponent.
    """
    player = find_player(str(path))
    assert player.lineup
    conditions, figures, rows = conditions_for([player], None, PlayOptions.of()), {}, list[tidy.Row]()
    game, count, fixed = conditions.game, games or _default_games(conditions), player.lineup.fixed
    matches = {name: play_match(conditions, player, find_player(own), count) for own, name in opponents.items()}
    for name, played in matches.items():
        rows += [(name, *row) for row in tidy.match_rows(game, played, _OWN, name)]
        if game.is_contest:
            figures[f"margin against {name}"] = fmean(own.margin for own in played)
            figures[f"score against {name}"] = fmean(own.result for own in played)
        else:
            figures[f"return with {name}"] = fmean(own.returns[0] for own in played)
    played = [own for one_match in matches.values() for own in one_match]
    figures |= {f"info/{name}": figure.mean for name, figure in tidy.player_info(played).items()}
    capped = sum(own.episode.is_cut for own in played)
    if not opponents:
        cast = own_cast(game, player, find_player)
        episodes = play_episodes(conditions, cast, min(count, _ENDLESS_EPISODES))
        if not all(episode.stopped for episode in episodes) and count > len(episodes):
            episodes = play_episodes(conditions, cast, count)
        evaluation, names = Evaluation.of(game, cast, episodes), [fixed.get(agent, _OWN) for agent in game.agents]
        rows += [("", *row) for row in tidy.episode_rows(game, ((episode, names) for episode in episodes))]
        trained = [agent for agent in evaluation.returns if agent not in fixed]
        for name, by_agent in (("return", evaluation.returns), ("reward a step", evaluation.reward_per_step)):
            figures |= {name: fmean(by_agent[agent].mean for agent in trained)} if by_agent else {}
        figures |= {f"info/{name}": mean for name, mean in evaluation.mean_info(fixed).items()}
        capped = evaluation.capped
    if capped:
        notes.append(f"{capped} games of {path.name} were cut off after {conditions.max_steps:,} env steps.")
    return figures, rows


def round_robin_scores(paths: Sequence[Path], games: int | None, cluster_cpus: int | None) -> Mapping[Path, float]:
    """In a contest, each run's score in a round robin of them all. Strong runs would all tie against `random`."""
    players: list[PlayerSpec] = [find_player(str(path)) for path in paths]
    lineups = [player.lineup for player in players if player.lineup]
    if len(paths) < 2 or all(lineup.game.kind in ("cooperative", "mixed") for lineup in lineups):
        return {}
    conditions = conditions_for(players, None, PlayOptions.of(workers=cluster_cpus))
    if not all(is_rated(conditions, lineup) for lineup in lineups):
        return {}
    each = 2 * -(-(games or _default_games(conditions)) // (2 * len(paths) - 2))
    outcomes = varied_games(conditions, players, each, round_robin_on_ray if cluster_cpus else round_robin)
    points, played = totals(outcomes, len(paths))
    return dict(zip(paths, (points.sum(axis=1) / played.sum(axis=1)).tolist(), strict=True))


def _default_games(conditions: Conditions) -> int:
    return _LONG_GAMES if conditions.game.family.has_long_games else _GAMES
