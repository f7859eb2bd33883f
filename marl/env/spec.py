"""What is known about an env before it is played, and how to build copies of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import gymnasium
import numpy as np

from marl.env.atari import AtariGame, Cartridge
from marl.env.catalog import find_env, make_env
from marl.env.games import ACTING, Game, ParallelGame, Sighting, TurnGame, game_of
from marl.env.roster import family_of
from marl.env.settings import EnvSettings, PipelineSettings
from marl.env.spaces import ActionCodec, AgentSpaces, find_mask
from marl.env.view import View
from marl.errors import MarlError, user_code

_STEPS_TO_FIND_SEATS = 1000


@dataclass(frozen=True)
class GameSpec:
    """An env's agents and traits."""

    env: EnvSettings
    wrappers: list[dict[str, Any]]
    seats: dict[str, AgentSpaces]
    turn_based: bool
    cartridge: Cartridge | None
    inner_frame_skip: bool
    """Whether the env or one of its wrappers skips frames by itself."""

    @property
    def agents(self) -> list[str]:
        """The names of the seats of one copy."""
        return list(self.seats)

    @property
    def is_fast(self) -> bool:
        """Whether copies take the Atari fast path."""
        return self.env.fast_path and self.env.id.startswith("atari/") and not self.wrappers

    @property
    def console(self) -> tuple[int, int] | None:
        """`Cartridge.console`, where the cartridge's own computer player can be played against."""
        return self.cartridge.console if self.is_fast and self.cartridge else None

    def console_agent(self) -> str:
        """The agent that the cartridge's own computer player stands in for."""
        if not self.console:
            raise MarlError(
                f"there is no `console` player for {self.env.id}. It needs a PettingZoo Atari game on the fast path "
                "whose cartridge has a one-player mode with the same rules."
            )
        return self.agents[1 - self.console[1]]

    def check(self, pipeline: PipelineSettings) -> None:
        """Refuse a pipeline that would repeat moves where they must not be."""
        if self.inner_frame_skip and pipeline.frame_skip > 1:
            raise MarlError(
                f"frame skip would be applied twice: {self.env.id} skips frames, so pipeline.frame_skip must be 1."
            )
        if self.turn_based and (pipeline.frame_skip > 1 or pipeline.sticky_actions):
            key = "frame_skip" if pipeline.frame_skip > 1 else "sticky_actions"
            raise MarlError(f"pipeline.{key} would repeat moves in a turn-based game. Leave it out.")

    def views(self, pipeline: PipelineSettings) -> list[View]:
        """Each agent's view through `pipeline`. Agents with equal spaces have the same one."""
        distinct = {spaces: View(spaces, pipeline, len(self.seats)) for spaces in set(self.seats.values())}
        return [distinct[spaces] for spaces in self.seats.values()]

    def new_game(self, pipeline: PipelineSettings, *, gray: bool = False, console: bool = False) -> Game:
        """One copy. With `gray`, nobody needs its screen in colour."""
        if self.is_fast and self.cartridge:
            return AtariGame(self.cartridge, pipeline, gray=gray, console=console)
        return game_of(make_env(self.env, self.wrappers), pipeline, self.seats)


def inspect_env(settings: EnvSettings, wrappers: list[dict[str, Any]]) -> GameSpec:
    """Build the env once and read its spec."""
    settings = settings.model_copy(update={"id": find_env(settings.id)})
    env = make_env(settings, wrappers)
    with user_code(f"the env {settings.id}"):
        game = game_of(env, PipelineSettings(), seats=None)
        seats = (
            _find_spawned_seats(game)
            if game.roster.spawns
            else dict(zip(game.roster.names, game.roster.spaces, strict=True))
        )
        spec = GameSpec(
            settings, wrappers, seats, isinstance(game, TurnGame), Cartridge.inside(env), _skips_frames(env)
        )
        game.close()
    return spec


def _find_spawned_seats(game: ParallelGame | TurnGame) -> dict[str, AgentSpaces]:
    """Four times the seats that random play needs, since agents that have learned live longer."""
    for _ in islice(random_play(game, game.roster.spaces, seed=1), _STEPS_TO_FIND_SEATS):
        pass
    kinds = [(family_of(name), spaces) for name, spaces in zip(game.roster.names, game.roster.spaces, strict=True)]
    seats: dict[str, AgentSpaces] = {}
    for family, spaces in kinds * 4:
        seats[f"{family}#{sum(family_of(name) == family for name in seats)}"] = spaces
    return seats


def _skips_frames(env: Any) -> bool:
    if getattr(env.unwrapped, "_frameskip", 1) != 1:
        return True
    while env is not None:
        name = type(env).__name__.lower().replace("_", "")
        if "frameskip" in name or isinstance(
            env, gymnasium.wrappers.AtariPreprocessing | gymnasium.wrappers.MaxAndSkipObservation
        ):
            return True
        env = vars(env).get("env") or vars(env).get("aec_env")
    return False


def random_play(game: Game, spaces: Sequence[AgentSpaces], seed: int) -> Iterator[list[Sighting]]:
    """The sightings of endless random legal play, episode after episode."""
    rng = np.random.default_rng(seed)
    seen = game.reset(seed)
    while True:
        yield seen
        actions = [0] * len(spaces)
        acting = [sighting for sighting in seen if sighting[1] == ACTING]
        for seat, _, _, observation, _, info in acting:
            actions[seat] = _random_legal(spaces[seat].actions, find_mask(observation, info), rng)
        seen = game.step(actions) if acting else game.reset(None)


def _random_legal(actions: ActionCodec, mask: Any, rng: np.random.Generator) -> int:
    legal = np.flatnonzero(actions.legal(mask))
    return int(legal[rng.integers(len(legal))])
