"""What is known about an env before it is played, and how to build copies of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from marl.env.catalog import make_env
from marl.env.description import Description, with_groups
from marl.env.family import Family
from marl.env.games import ACTING, AgentStep, Game, game_of
from marl.env.settings import EnvSettings
from marl.env.wrappers import without_waste
from marl.errors import MarlError, UnfitEnvError
from marl.pipeline.observation_spec import ObservationSpec
from marl.pipeline.settings import PipelineSettings
from marl.pipeline.team_observation_spec import observation_spec_of
from marl.processes.signals import waiting_for
from marl.spaces.codec import ActionCodec
from marl.spaces.seat_spaces import AgentSpaces, TeamSpaces, find_mask


@dataclass(frozen=True)
class GameSpec:
    """An env's agents and traits."""

    env: EnvSettings
    wrappers: list[dict[str, Any]]
    agent_spaces: dict[str, AgentSpaces]
    """The spaces of the env's own agents."""
    turn_based: bool
    family: Family
    is_board_game: bool
    """Whether the turns are real, and not a parallel env's moves taken one by one."""
    frame_skippers: int
    """How many of the env and its wrappers skip frames by themselves."""
    needs_seeds: bool
    """Whether every reset needs a seed. Users' envs and wrappers often start a new generator in each."""
    description: Description
    step_seconds: float = field(default=0.0, compare=False)
    """The median time of an env step in random play, which decides how many workers are worth starting."""
    draws_globally: bool = False
    """Whether the env draws from Python's or numpy's global generator, so that each copy needs its own."""
    truncates_for_good: bool = False
    """Whether the env reports the end of a game as a truncation, which is then learned as a termination."""
    is_openspiel: bool = False
    """Whether the env is one of OpenSpiel's games with no wrappers, whose whole tree can be walked."""
    notes: list[str] = field(default_factory=list, compare=False)
    """Remarks on what the env does that is unusual and does no harm."""
    minutes: float = field(default=0.0, compare=False)
    """The budget of the run that the env is probed for, which bounds the probe of a slow env; 0 for none."""
    teams: dict[str, list[str]] = field(default_factory=dict)
    """The agents of each team, who win and lose together."""
    team_spaces: dict[str, TeamSpaces] = field(default_factory=dict)
    """The teams that are played as one seat."""

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """The numbers of the agents in each seat. A team sits where its first agent would."""
        numbers = {agent: number for number, agent in enumerate(self.agent_spaces)}
        seats = {team: [numbers[agent] for agent in self.teams[team]] for team in self.team_spaces}
        taken = {number for members in seats.values() for number in members}
        seats |= {agent: [number] for agent, number in numbers.items() if number not in taken}
        return dict(sorted(seats.items(), key=lambda seat: seat[1]))

    @cached_property
    def seats(self) -> dict[str, AgentSpaces | TeamSpaces]:
        """The seats of one copy: its teams, and the agents that are in none."""
        return {name: self.team_spaces.get(name) or self.agent_spaces[name] for name in self.members}

    @property
    def has_pictures(self) -> bool:
        """Whether any agent observes a picture."""
        return any(leaf.kind == "picture" for own in self.agent_spaces.values() for leaf in own.leaves)

    @property
    def agents(self) -> list[str]:
        """The names of the seats."""
        return list(self.seats)

    @property
    def leaders(self) -> list[int]:
        """The first agent of each seat."""
        return [members[0] for members in self.members.values()]

    @cached_property
    def sides(self) -> list[int]:
        """For each of the env's agents, the first agent of its side. A team of the mapping is a side of its own."""
        teams = [team for team in self.teams.values() if len(team) > 1]
        return with_groups(self.description.sides, list(self.agent_spaces), teams)

    @property
    def is_contest(self) -> bool:
        """Whether a game has a winner among two or more sides."""
        return self.description.kind == "contest" and len(set(self.sides)) > 1

    def _seeds(self, seed: int) -> Iterator[int | None]:
        """The seeds that reset one copy in random play, episode after episode."""
        rng = np.random.default_rng(seed)
        yield seed
        while True:
            yield int(rng.integers(1, 2**31)) if self.needs_seeds else None

    @property
    def stepping(self) -> str:
        """How the env is stepped, in words."""
        return "Atari fast path" if self.family.has_fast_path else "turn-based" if self.turn_based else "parallel"

    def console_agents(self) -> list[str]:
        """The agents that the game's own computer player stands in for: all but the first."""
        if not self.family.has_console:
            raise MarlError(
                f"there is no `console` player for {self.env.id}. It needs a PettingZoo Atari game on the fast path "
                "whose cartridge has a one-player mode with the same rules."
            )
        return list(self.agent_spaces)[1:]

    def check(self, pipeline: PipelineSettings) -> None:
        """Refuse frame skip and sticky actions where they would silently spoil the game."""
        if self.frame_skippers + (pipeline.frame_skip > 1) > 1:
            raise UnfitEnvError(
                f"frame skip is applied twice to {self.env.id}. "
                "Keep just one of the env's own, a wrapper's, and pipeline.frame_skip."
            )
        repeats = {
            "frame_skip": pipeline.frame_skip > 1,
            "sticky_actions": pipeline.sticky_actions,
            "noop_starts": pipeline.noop_starts,
        }
        for key, is_on in repeats.items():
            if is_on and self.turn_based:
                raise UnfitEnvError(f"pipeline.{key} would repeat moves in a turn-based game. Leave it out.")
        if pipeline.life_ends_return and not self.family.has_lives:
            raise MarlError(f"pipeline.life_ends_return is for Atari games, and {self.env.id} is not one.")
        if self.is_board_game and self.frame_skippers:
            raise UnfitEnvError("a frame skip wrapper would repeat moves in a turn-based game. Leave it out.")

    def views(self, pipeline: PipelineSettings) -> list[ObservationSpec]:
        """Each seat's observation spec under `pipeline`. Seats with equal spaces share one."""
        if pipeline.life_ends_return and self.team_spaces:
            raise MarlError("pipeline.life_ends_return is for single agents, and cannot be used with mapping.teams.")
        if (
            self.turn_based
            and pipeline.frame_stack > 1
            and any(team.decentralized and len(team.members) > 1 for team in self.team_spaces.values())
        ):
            raise MarlError("in a turn-based game, members of a decentralized team need a pipeline.frame_stack of 1.")
        pipeline.check_keys(self.agent_spaces.values())
        leaves = [leaf for spaces in self.agent_spaces.values() for leaf in pipeline.leaves_of(spaces)]
        leaves += [leaf for spaces in self.team_spaces.values() for leaf in spaces.state]
        if (asked := pipeline.picture_steps()) and not any(leaf.kind == "picture" for leaf in leaves):
            has = next(iter(self.agent_spaces.values())).describe()
            raise MarlError(f"pipeline.{asked[0]} works on uint8 pictures, and this env has: {has}.")
        teams = list(self.members.values())
        distinct = {
            own: observation_spec_of(own, pipeline, len(self.agent_spaces), teams) for own in set(self.seats.values())
        }
        return [distinct[spaces] for spaces in self.seats.values()]

    def random_play(self, copy: Game, seed: int = 1) -> Iterator[list[AgentStep]]:
        """The agent steps of endless random legal play in one copy of this env."""
        return random_play(self.env.id, copy, list(self.agent_spaces.values()), self._seeds(seed))

    def new_game(self, pipeline: PipelineSettings, *, gray: bool = False, console: bool = False) -> Game:
        """A new copy of the env. `gray` says that nobody needs its screen in colour."""
        if self.family.has_fast_path:
            return self.family.new_game(pipeline, gray=gray, console=console)
        return game_of(without_waste(make_env(self.env, self.wrappers)), pipeline, self.agent_spaces)


def random_play(
    env_id: str, game: Game, spaces: Sequence[AgentSpaces], seeds: Iterator[int | None]
) -> Iterator[list[AgentStep]]:
    """The agent steps of endless random legal play, episode after episode. The actions do not depend on `seeds`."""
    rng, codec_of = np.random.default_rng(0), cache(lambda seat: ActionCodec(spaces[seat].actions))
    seen: list[AgentStep] = []
    while True:
        actions: list[Any] = [None] * len(spaces)
        acting = [step for step in seen if step.status == ACTING]
        for step in acting:
            actions[step.seat] = _random_legal(codec_of(step.seat), find_mask(step.observation, step.info), rng)
        with waiting_for(f"the env {env_id}"):
            seen = game.step(actions) if acting else game.reset(next(seeds))
        yield seen


def _random_legal(codec: ActionCodec, mask: Any, rng: np.random.Generator) -> Any:
    if not codec.is_index:
        return codec.decode(codec.draw(codec.legal(mask), rng))
    legal = np.flatnonzero(codec.legal(mask))
    return codec.decode(int(legal[rng.integers(len(legal))]))
