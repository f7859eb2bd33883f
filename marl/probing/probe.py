"""A short spell of random play, to learn what the spaces do not tell."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from marl.arrays import Array
from marl.env.games import ACTING
from marl.env.generators import GlobalGenerators
from marl.env.spec import GameSpec
from marl.errors import UnfitEnvError, playing
from marl.pipeline.settings import PipelineSettings
from marl.probing.pace import paced
from marl.spaces.seat_spaces import find_mask

_STEPS = 400


@dataclass(frozen=True)
class Probe:
    """What random play showed. It is seeded and counted in steps, so any env but a slow one gives the same."""

    returns: Array
    """The returns as [episodes, agents], with the unfinished episode last."""
    rewards: Array
    """Every reward other than zero."""
    episode_steps: float
    turns: int
    """How many actions were taken, by all agents."""
    acting_seats: float
    """The mean number of agents that act in an env step."""
    has_masks: bool
    has_time_limit: bool = False
    """Whether most episodes lasted exactly as long as the longest."""


def probe_env(game: GameSpec, pipeline: PipelineSettings) -> Probe:
    """Play at random. An observation that does not have the form of its space is an error."""
    spaces, agents = list(game.agent_spaces.values()), list(game.agent_spaces)
    returns, rewards, played, turns, has_masks = [np.zeros(len(agents))], [], 0, 0, False
    ends = [0]
    with playing(game.env.id), GlobalGenerators(1), closing(game.new_game(pipeline)) as copy:
        for seen in paced(game.random_play(copy), _STEPS, game.env.id, game.minutes):
            played += 1
            for seat, status, reward, observation, _, info in seen:
                if status == ACTING and (fault := spaces[seat].misfit(observation)):
                    raise UnfitEnvError(f"for '{agents[seat]}', {fault}.")
                returns[-1][seat] += reward
                rewards.append(float(reward))
                has_masks |= find_mask(observation, info) is not None
            acting = sum(step.status == ACTING for step in seen)
            turns += acting
            if not acting:
                returns.append(np.zeros(len(agents)))
                ends.append(played)
    steps = max(played - len(returns) + 1, 1)
    earned = np.array([reward for reward in rewards if reward and np.isfinite(reward)])
    lengths = np.diff(ends)
    has_time_limit = bool(len(lengths) > 1 and np.median(lengths) == lengths.max())
    return Probe(np.nan_to_num(returns), earned, steps / len(returns), turns, turns / steps, has_masks, has_time_limit)
