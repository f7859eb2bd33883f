"""Evaluation during training, and the choice between sampling and greedy play at its end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isclose, sqrt
from statistics import fmean, variance

from marl.arrays import derive_seed
from marl.matches.conditions import Conditions
from marl.matches.episodes import own_cast, play_episodes
from marl.matches.evaluation import evaluate_cast
from marl.matches.exploitability import exact_exploitability
from marl.matches.match import play_match
from marl.matches.tidy import player_info
from marl.policies.player_spec import PlayerSpec
from marl.vector.sub_env import Episode

_FIRST_EPISODES, _MOST_EPISODES = 8, 256
_SIGNIFICANT = 2.5  # In standard errors.
_LONGEST_HORIZON = 1000
_MOST_HISTORIES = 30_000  # A tree of this size is walked in under a second.


def measure_strength(
    conditions: Conditions, run: PlayerSpec, opponents: Sequence[str], games: int, find: Callable[[str], PlayerSpec]
) -> dict[str, float]:
    """Metrics for the logs: in a contest the score and margin against each opponent, and otherwise the return."""
    assert run.lineup
    figures = {"eval/step": float(run.lineup.step)}
    if (exploitability := exact_exploitability(conditions.game, run, _MOST_HISTORIES)) is not None:
        figures["eval/exploitability"] = exploitability
    matches = {name: play_match(replace(conditions, epsilon=0), run, find(name), games) for name in opponents}
    played = [game for own in matches.values() for game in own]
    if not opponents:
        own = evaluate_cast(conditions, own_cast(conditions.game, run, find), games)
        trained = [agent for agent in own.returns if agent not in run.lineup.fixed]
        figures["eval/return"] = fmean(own.returns[agent].mean for agent in trained)
        if own.reward_per_step:
            figures["eval/reward_per_step"] = fmean(own.reward_per_step[agent].mean for agent in trained)
        figures |= {f"eval/info/{name}": mean for name, mean in own.mean_info(run.lineup.fixed).items()}
        return figures | {"eval/capped": own.capped / games}
    figures |= {f"eval/info/{name}": figure.mean for name, figure in player_info(played).items()}
    if not conditions.game.is_contest:
        figures["eval/return"] = fmean(game.returns[0] for game in played)
    for name, own_games in matches.items() if conditions.game.is_contest else ():
        figures[f"eval/score/{name}"] = fmean(game.lead for game in own_games)
        figures[f"eval/margin/{name}"] = fmean(game.margin for game in own_games)
    return figures | {"eval/capped": fmean(game.episode.is_cut for game in played)}


def should_sample(
    conditions: Conditions, run: PlayerSpec, find: Callable[[str], PlayerSpec], budget: int, discount: float
) -> bool:
    """Whether a run's policies should sample their actions. Both ways play the same episodes, in about `budget` steps.

    Among rivals nothing is played: a distribution is sampled, since a pure strategy could be exploited, unless the
    game is known to hide nothing. A Q-learner samples only where its epsilon is shown to help.
    """
    assert run.lineup
    game, is_stochastic = conditions.game, any(own.is_stochastic for own in run.lineup.networks.values())
    if game.description.has_rivals and len(set(game.sides)) > 1:
        return is_stochastic and game.description.information != "perfect"
    if not (is_stochastic or run.lineup.epsilon) or budget < 2 * _FIRST_EPISODES:
        return is_stochastic
    cast, max_steps = own_cast(game, run, find), max(min(conditions.max_steps, budget // (2 * _FIRST_EPISODES)), 1)
    own = [agent for agent, player in enumerate(cast) if player is run]
    played: dict[bool, list[Episode]] = {True: [], False: []}
    count, is_cut = _FIRST_EPISODES, False
    while True:
        spent = 0
        for sample, so_far in played.items():
            seed = derive_seed(conditions.seed, len(so_far))
            episodes = play_episodes(replace(conditions, seed=seed, max_steps=max_steps, sample=sample), cast, count)
            so_far += episodes
            spent, is_cut = spent + sum(e.steps for e in episodes), is_cut or any(e.is_cut for e in episodes)
        returns = _comparable_returns(played, own, discount)
        gain = fmean(returns[True]) - fmean(returns[False])
        threshold = _SIGNIFICANT * sqrt(sum(map(variance, returns.values())) / len(returns[True]))
        budget, cost_of_next, count = budget - spent, spent * len(returns[True]) // count, len(returns[True])
        # A few episodes that all end alike have no variance, and say nothing of rare failures.
        is_clear = abs(gain) > threshold and not isclose(*map(fmean, returns.values()), rel_tol=1e-6)
        if is_clear or cost_of_next > budget or 2 * count > _MOST_EPISODES:
            if not is_stochastic:
                return gain > threshold
            # Greedy play may get stuck after the point where episodes were cut off, so there it needs a clear lead.
            return gain >= -threshold if is_cut else gain > 0


def _comparable_returns(played: dict[bool, list[Episode]], own: list[int], discount: float) -> dict[bool, list[float]]:
    """Each episode's mean return of the `own` agents.

    To a learner a time limit is not the end, so ending early for a little more is no gain. Where an agent was truncated
    in only some episodes, those are credited with its last reward for each step of the discount's horizon.
    """
    horizon, episodes = discount / max(1 - discount, 1 / _LONGEST_HORIZON), [*played[True], *played[False]]
    steps = {agent: horizon * any(agent not in one.cut_rewards for one in episodes) for agent in own}
    return {
        sample: [fmean(one.returns[a] + steps[a] * one.cut_rewards.get(a, 0) for a in own) for one in some]
        for sample, some in played.items()
    }
