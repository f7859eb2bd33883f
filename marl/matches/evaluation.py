"""The greedy return of a run's own policies."""

import os
from dataclasses import dataclass
from statistics import fmean

from marl.env.spec import inspect_env
from marl.matches.conditions import Conditions, Games, PlayOptions
from marl.matches.episodes import Cast, own_cast, play_episodes
from marl.matches.players import find_player, load
from marl.matches.scoring import mean_interval
from marl.policies.entrant import CONSOLE, Entrant
from marl.policies.lineup import Lineup
from marl.settings import Share
from marl.store import code


@dataclass(frozen=True)
class Return:
    """An agent's mean unclipped return, with a 95% interval unless there was just one episode."""

    mean: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Evaluation:
    """How a run's policies do in the seats that they were trained in."""

    episodes: int
    mean_steps: float
    returns: dict[str, Return]
    """By agent."""
    reward_per_step: dict[str, Return] | None
    """By agent, if the env never ended an episode, so that each was stopped after `max_steps`."""


class _Options(PlayOptions):
    episodes: Games
    epsilon: Share


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int | str = 20,
    seed: int = 0,
    epsilon: float = 0.0,
    max_steps: int | str | None = None,
    workers: int | None = None,
    trust: bool = False,
) -> Evaluation:
    """Play a run's policies greedily, beside the fixed players that it was trained with.

    `epsilon` is the chance of a random action on each turn. The other arguments are as in `marl.match`.
    """
    options = _Options.of(episodes=episodes, seed=seed, epsilon=epsilon, max_steps=max_steps, workers=workers)
    with code.trusting(trust):
        lineup = load(run)
        game = inspect_env(lineup.env, lineup.pipeline.wrappers)
        conditions = Conditions(
            game, lineup.pipeline, options.seed, options.workers, options.max_steps, epsilon=options.epsilon
        )
        return evaluate_lineup(conditions, lineup, options.episodes)


def evaluate_lineup(conditions: Conditions, lineup: Lineup, episodes: int) -> Evaluation:
    """Evaluate policies that are already loaded."""
    return evaluate_cast(conditions, own_cast(Entrant("the run", lineup), find_player), episodes)


def evaluate_cast(conditions: Conditions, cast: Cast, episodes: int) -> Evaluation:
    """Each agent's return when a cast plays. The console's is not known."""
    played = play_episodes(conditions, cast, episodes)
    is_endless = all(episode.stopped for episode in played)
    steps = fmean(episode.steps for episode in played)
    returns, rates = {}, {}
    by_agent = zip(*(episode.returns for episode in played), strict=True)
    for agent, entrant, values in zip(conditions.game.agents, cast, by_agent, strict=True):
        if entrant.name != CONSOLE:
            returns[agent] = Return(fmean(values), mean_interval(values))
            rates[agent] = Return(fmean(values) / steps, mean_interval([value / steps for value in values]))
    return Evaluation(len(played), steps, returns, rates if is_endless else None)
