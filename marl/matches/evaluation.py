"""`marl eval`: the returns of a run's policies in the seats that they were trained in."""

import os
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from marl.assignments import Assignments
from marl.env.catalog import EnvName
from marl.env.spec import GameSpec
from marl.matches import tidy
from marl.matches.conditions import Conditions, Games, PlayOptions, conditions_for
from marl.matches.episodes import own_cast, play_episodes, saving
from marl.matches.pairings import Cast
from marl.matches.players import PlayerName, find_player, load, name_player
from marl.matches.scoring import Return
from marl.policies.lineup import Lineup
from marl.policies.player_spec import CONSOLE, PlayerSpec
from marl.settings import Share
from marl.store import code
from marl.vector.sub_env import Episode


@dataclass(frozen=True)
class Evaluation:
    """How a run's policies do in the seats that they were trained in."""

    env: str
    env_kwargs: dict[str, Any]
    episodes: int
    capped: int
    """Episodes that were cut off after `max_steps`, whose returns are only those so far."""
    mean_steps: float
    returns: dict[str, Return]
    """Each agent's mean return."""
    reward_per_step: dict[str, Return] | None
    """Each agent's mean reward for a step, if every episode was cut off, as in an env that never ends."""
    info: dict[str, dict[str, Return]]
    """Each metric from the env's `info`, by its name and then by agent."""
    team_return: Return | None
    """The sum of all agents' returns, as papers give it, in a cooperative game of several."""

    @classmethod
    def of(cls, game: GameSpec, cast: Cast, played: Sequence[Episode]) -> Evaluation:
        """Summarize the episodes that a cast has played. The console's results are left out."""
        capped, steps = sum(episode.stopped for episode in played), fmean(episode.steps for episode in played)
        returns, rates, info = {}, {}, defaultdict[str, dict[str, Return]](dict)
        for place, (agent, player) in enumerate(zip(game.agents, cast, strict=True)):
            if player.name != CONSOLE:
                values = [episode.returns[place] for episode in played]
                returns[agent], rates[agent] = Return.of(values), Return.of([value / steps for value in values])
                for name, figure in tidy.summarized(episode.info.get(place, {}) for episode in played).items():
                    info[name][agent] = figure
        rates_if_endless = rates if capped == len(played) else None
        is_team = game.description.kind == "cooperative" and len(game.agent_spaces) > 1
        total = Return.of([sum(episode.returns) for episode in played]) if is_team else None
        figures = returns, rates_if_endless, dict(info), total
        return cls(game.env.id, game.env.kwargs, len(played), capped, steps, *figures)

    def mean_info(self, left_out: Container[str]) -> dict[str, float]:
        """Each metric from `info`, as the mean over the agents that are not `left_out`."""
        return {
            name: fmean(means)
            for name, by_agent in self.info.items()
            if (means := [figure.mean for agent, figure in by_agent.items() if agent not in left_out])
        }


class _Options(PlayOptions):
    episodes: Games
    epsilon: Share


def evaluate(
    run: str | os.PathLike[str] | Lineup,
    *,
    env: EnvName | None = None,
    episodes: int | str = 20,
    seed: int = 0,
    epsilon: float = 0.0,
    max_steps: int | str | None = None,
    sample: bool | None = None,
    set: Assignments = (),  # noqa: A002 - the name of the flag
    workers: int | None = None,
    csv: str | os.PathLike[str] | None = None,
    save_episodes: str | os.PathLike[str] | None = None,
    trust: bool = False,
) -> Evaluation:
    """Play a run's policies, beside the fixed players that it was trained with.

    `epsilon` is the chance of a random action on each turn. The other arguments are as in `marl.match`.
    """
    options = _Options.of(
        episodes=episodes, seed=seed, epsilon=epsilon, max_steps=max_steps, sample=sample, set=set, workers=workers
    )
    table = tidy.csv_path(csv)
    with code.trusting(trust):
        player = player_of(run) if isinstance(run, Lineup) else PlayerSpec(os.fspath(run), load(run))
        assert player.lineup
        options = options.model_copy(update={"sticky_actions": player.lineup.pipeline.sticky_actions})
        conditions = replace(conditions_for([player], env, options), epsilon=options.epsilon)
        cast = own_cast(conditions.game, player, find_player)
        with saving(conditions, save_episodes) as recorded:
            played = play_episodes(recorded, cast, options.episodes)
    if table:
        tidy.write_rows(table, tidy.episode_rows(conditions.game, ((own, [p.name for p in cast]) for own in played)))
    return Evaluation.of(conditions.game, cast, played)


def player_of(given: PlayerName | Lineup, name: str = "the lineup") -> PlayerSpec:
    """The player that a user gave. A lineup is copied, and plays as its file would, under `name`."""
    return PlayerSpec(name, Lineup.of(given.state())) if isinstance(given, Lineup) else find_player(name_player(given))


def evaluate_cast(conditions: Conditions, cast: Cast, episodes: int) -> Evaluation:
    """Each agent's results when a cast plays."""
    return Evaluation.of(conditions.game, cast, play_episodes(conditions, cast, episodes))
