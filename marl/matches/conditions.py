"""The env, pipeline and options under which players meet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt

from marl.assignments import as_tables, merged
from marl.env.catalog import EnvName, read_env
from marl.env.description import GameSettings
from marl.env.settings import EnvSettings
from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.pipeline.settings import PipelineSettings
from marl.policies.lineup import Lineup
from marl.policies.player_spec import PlayerSpec
from marl.probing.default_pipeline import default_pipeline
from marl.probing.inspection import inspect_env
from marl.recordings.files import RecordingWriter
from marl.search.proof import require_searchable
from marl.settings import Count, PositiveCount, Settings, parse, respell

MOST_STEPS = 27_000
"""The default cap on an episode: half an hour of Atari at a frame skip of 4."""
SHORT_GAME = 1000
"""The lowest cap on an episode that is played only to follow training progress."""
Games = Annotated[PositiveCount, Field(le=10**7)]


class PlayOptions(Settings):
    """The options that all ways of playing games share."""

    seed: Count = 0
    max_steps: PositiveCount = MOST_STEPS
    workers: NonNegativeInt | None = None
    sticky_actions: float | None = Field(None, ge=0, lt=1)
    openings: NonNegativeInt = 0
    sample: bool | None = None
    set: Any = ()

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Validate options. None stands for the default."""
        return parse(cls, {key: value for key, value in given.items() if value is not None})


@dataclass(frozen=True)
class Conditions:
    """What all episodes of a match or an evaluation have in common."""

    game: GameSpec
    """The game, with a seat for each of the env's agents. `Seating` merges the seats of a player that is a team."""
    pipeline: PipelineSettings
    """The source of frame skip and sticky actions. Each trained player still observes through its own pipeline."""
    seed: int
    workers: int | None = 0
    """The number of env workers; None for one a core, if the games take long enough to repay starting them."""
    max_steps: int = MOST_STEPS
    random_steps: int = 0
    epsilon: float = 0.0
    sample: bool | None = None
    """Whether trained players sample their actions; None to follow each one's policy file."""
    recording: RecordingWriter | None = None
    """Where the episodes are saved, if they are."""


class _Changes(Settings):
    """What `--set` can change where nothing is trained."""

    env: EnvSettings
    game: GameSettings = GameSettings()


def conditions_for(
    players: Sequence[PlayerSpec], env: EnvName | EnvSettings | None, options: PlayOptions
) -> Conditions:
    """The conditions for a game in `env`, or else in the env that the trained players agree on, in any order."""
    trained = {player.name: player.lineup for player in players if player.lineup}
    trained = dict(sorted(trained.items(), key=lambda item: _precedence(item[1])))
    lineups = list(trained.values())
    base = env if isinstance(env, EnvSettings) else EnvSettings(**read_env(env)) if env else _agreed_env(trained)
    envs = [base, *(own.env for own in lineups if own.env.id == base.id)]
    spawns = base.spawns or any(own.env.spawns for own in lineups)
    base = base.model_copy(update={"spawns": spawns, "split_tuples": all(own.split_tuples for own in envs)})
    layers = [respell(_Changes, table) for table in as_tables(options.set)]
    changes = parse(_Changes, reduce(merged, layers, {"env": base.model_dump()}))
    if changes.env.id != base.id:
        raise MarlError("name another env with --env, and not with --set env.id.")
    stored = [own.game for own in lineups if _rules(own.env) == _rules(changes.env) and own.game.sides]
    known = min(stored, key=lambda own: own.kind == "unsure", default=GameSettings())
    given = known.model_copy(update=changes.game.model_dump(exclude_unset=True))
    game = inspect_env(changes.env, lineups[0].pipeline.wrappers if lineups else [], given)
    for teams in (own.teams for own in lineups if own.agents == game.agents):
        if teams and not game.teams and len(set(replace(game, teams=teams).sides)) > 1:
            game = replace(game, teams=teams)
    if searcher := next((player for player in players if player.simulations), None):
        require_searchable(game, searcher.name)
    pipeline = lineups[0].pipeline if lineups else PipelineSettings(**default_pipeline(game, {}))
    stickiness = options.sticky_actions
    if stickiness is None:
        stickiness = (None if game.turn_based else game.family.match_stickiness) or pipeline.sticky_actions
    pipeline = pipeline.model_copy(update={"sticky_actions": stickiness})
    return Conditions(
        game, pipeline, options.seed, options.workers, options.max_steps, options.openings, sample=options.sample
    )


def _precedence(lineup: Lineup) -> tuple[Any, ...]:
    """A sort key that decides whose pipeline and env are used where trained players differ."""
    return lineup.pipeline.frame_skip, lineup.env.describe(), lineup.pipeline.describe()


def _agreed_env(trained: dict[str, Lineup]) -> EnvSettings:
    if not (trained := {name: lineup for name, lineup in trained.items() if lineup.env.id}):
        raise MarlError("no player was trained on an env, so name one with --env.")
    first, lineup = next(iter(trained.items()))
    for name, other in trained.items():
        if _rules(lineup.env) != _rules(other.env):
            raise MarlError(
                f"{first} plays {lineup.env.describe()}, and {name} plays {other.env.describe()}. "
                "Choose with --env, and give its arguments with --set env.kwargs.NAME=VALUE."
            )
    return lineup.env.model_copy(update={"fast_path": True})


def _rules(env: EnvSettings) -> str:
    """A description of an env and its arguments, leaving out the episode length."""
    return env.model_copy(update={"kwargs": {k: v for k, v in env.kwargs.items() if k != "max_cycles"}}).describe()
