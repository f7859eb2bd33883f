"""The game that some players are to meet in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt

from marl.env.catalog import EnvName, read_env
from marl.env.settings import EnvSettings, PipelineSettings
from marl.env.spec import GameSpec, inspect_env
from marl.env.usual import ATARI_STICKINESS, usual_pipeline
from marl.errors import MarlError
from marl.policies.entrant import Entrant
from marl.settings import Count, PositiveCount, Settings, parse

MOST_STEPS = 27_000
"""The default cap on an episode: half an hour of Atari at a frame skip of 4."""
Games = Annotated[PositiveCount, Field(le=10**7)]


class PlayOptions(Settings):
    """The options that all ways of playing games share."""

    seed: Count = 0
    max_steps: PositiveCount = MOST_STEPS
    workers: NonNegativeInt | None = None
    sticky_actions: float | None = Field(None, ge=0, lt=1)
    openings: NonNegativeInt = 0

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Validate options. None stands for the default."""
        return parse(cls, {key: value for key, value in given.items() if value is not None})


@dataclass(frozen=True)
class Conditions:
    """What all episodes of a match or an evaluation have in common."""

    game: GameSpec
    """With a seat for each of the env's agents. Players who control a team bring their own."""
    pipeline: PipelineSettings
    """Gives the frame skip and sticky actions. Each trained player still sees through its own pipeline."""
    seed: int
    workers: int | None = 0
    """None for one on each core, where the games take long enough to repay starting them."""
    max_steps: int = MOST_STEPS
    random_steps: int = 0
    epsilon: float = 0.0


def conditions_for(entrants: Sequence[Entrant], env: EnvName | None, options: PlayOptions) -> Conditions:
    """The game named by `env`, or else the one that the trained entrants agree on, with their teams as its sides."""
    trained = {entrant.name: entrant.lineup for entrant in entrants if entrant.lineup}
    first, lineup = next(iter(trained.items()), ("", None))
    named = EnvSettings(**read_env(env)) if env else None
    for name, other in trained.items():
        if not named and lineup and _rules(lineup.env) != _rules(other.env):
            raise MarlError(
                f"{first} plays {_rules(lineup.env)}, and {name} plays {_rules(other.env)}. Choose with --env."
            )
    if lineup and (not named or (named.id == lineup.env.id and not named.kwargs)):
        settings = lineup.env.model_copy(update={"fast_path": True})
    elif named:
        settings = named
    else:
        raise MarlError("no player was trained on an env, so name one with --env.")
    game = inspect_env(settings, lineup.pipeline.wrappers if lineup else [])
    for teams in (other.teams for other in trained.values() if other.agents == game.agents):
        if teams and not game.teams and len(set(replace(game, teams=teams).sides)) > 1:
            game = replace(game, teams=teams)
    pipeline = lineup.pipeline if lineup else PipelineSettings(**usual_pipeline(game, {}))
    stickiness = options.sticky_actions
    if stickiness is None:  # Most cartridges ignore the seed, so without this two greedy players replay one game.
        stickiness = ATARI_STICKINESS if game.cartridge and not game.turn_based else pipeline.sticky_actions
    pipeline = pipeline.model_copy(update={"sticky_actions": stickiness})
    return Conditions(game, pipeline, options.seed, options.workers, options.max_steps, options.openings)


def _rules(env: EnvSettings) -> str:
    """An env with its arguments, but for the length of its episodes."""
    return " ".join([env.id, *(f"{key}={value!r}" for key, value in sorted(env.kwargs.items()) if key != "max_cycles")])
