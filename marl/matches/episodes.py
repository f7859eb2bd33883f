"""Plays a number of episodes with a fixed cast."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, NonNegativeInt

from marl.arrays import derive_seed
from marl.env.copies import Episode, Plan
from marl.env.forks import usable_cores
from marl.env.settings import PipelineSettings
from marl.env.spec import GameSpec
from marl.env.vector import VectorEnv
from marl.env.view import View
from marl.errors import MarlError
from marl.networks.hardware import use_threads
from marl.policies.entrants import CONSOLE, Entrant
from marl.policies.table import FixedDealer, Table
from marl.replay.streams import Streams
from marl.settings import Count, PositiveCount, Settings, parse

MOST_STEPS = 27_000
"""The default cap on an episode: half an hour of Atari at a frame skip of 4."""
_MOST_COPIES = 32
_MOST_ATARI_COPIES = 16  # Each takes a tenth of a second to load its ROM.


class PlayOptions(Settings):
    """The options that matches and evaluations share."""

    seed: Count = 0
    max_steps: PositiveCount = MOST_STEPS
    workers: NonNegativeInt = Field(default_factory=usable_cores)

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Validate options. None stands for the default."""
        return parse(cls, {key: value for key, value in given.items() if value is not None})


@dataclass(frozen=True)
class Conditions:
    """What all episodes of a match or an evaluation have in common."""

    game: GameSpec
    pipeline: PipelineSettings
    """Gives the frame skip and sticky actions. Each trained player still sees through its own pipeline."""
    seed: int
    workers: int = 0
    max_steps: int = MOST_STEPS
    random_steps: int = 0
    epsilon: float = 0.0


def play_episodes(conditions: Conditions, cast: list[Entrant], count: int) -> list[Episode]:
    """Play `count` episodes with one entrant in each agent's seat."""
    game = conditions.game
    seats = list(zip(game.agents, cast, strict=True))
    dealer = FixedDealer([entrant.policy(game, agent, derive_seed(conditions.seed, agent)) for agent, entrant in seats])
    plan = Plan(
        game,
        conditions.pipeline,
        _views(conditions, cast),
        copies=min(count, _MOST_ATARI_COPIES if game.cartridge else _MOST_COPIES),
        seed=conditions.seed,
        episode_steps=conditions.max_steps,
        episodes=count,
        refereed=True,
        console=any(entrant.name == CONSOLE for entrant in cast),
        keeps_raw=any(entrant.is_scripted for entrant in cast),
    )
    with ExitStack() as undo, closing(VectorEnv(plan, conditions.workers)) as vector:
        use_threads(1, undo)
        table = Table(vector, Streams(plan.views, plan.sources), dealer, conditions.random_steps, conditions.epsilon)
        while not table.is_over:
            table.start_step()
            table.finish_step()
    return dealer.episodes


def _views(conditions: Conditions, cast: list[Entrant]) -> list[View]:
    game, views = conditions.game, conditions.game.views(conditions.pipeline)
    for seat, entrant in enumerate(cast):
        if not entrant.lineup:
            continue
        for key in ("frame_skip", "wrappers"):
            own, here = getattr(entrant.lineup.pipeline, key), getattr(conditions.pipeline, key)
            if own != here:
                raise MarlError(f"{entrant.name} was trained with pipeline.{key} = {own}, and this game has {here}.")
        views[seat] = entrant.network(game, game.agents[seat]).view
    return views
