"""Puts an env's agents into teams, as the settings ask."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from marl.env.description import spell_groups
from marl.env.games import ACTING, Game
from marl.env.generators import GlobalGenerators
from marl.env.spec import GameSpec
from marl.errors import MarlError, playing
from marl.pipeline.settings import PipelineSettings
from marl.probing.pace import paced
from marl.spaces.seat_spaces import Leaf, TeamSpaces, find_leaves

type TeamSees = Literal["observations", "state", "both"]
_STEPS = 20


@dataclass(frozen=True)
class Overview:
    """What an env offers a team."""

    state: tuple[Leaf, ...]
    """The leaves of the env's `state()`; empty if it has none."""
    state_is_observations: bool
    """Whether the state is just all observations end to end."""
    shares_picture: bool
    """Whether all agents are handed one and the same picture."""

    @classmethod
    def of(cls, game: GameSpec) -> Overview:
        """The overview that a few steps of random play give."""
        agents = list(game.agent_spaces.values())
        shares = len(set(agents)) == 1 and [(leaf.kind, leaf.path) for leaf in agents[0].leaves] == [("picture", ())]
        if game.family.has_fast_path:
            return cls((), False, True)
        leaves: tuple[Leaf, ...] = ()
        repeats, most_seen = True, 0
        with playing(game.env.id), GlobalGenerators(1), closing(game.new_game(PipelineSettings())) as copy:
            for agent_steps in paced(game.random_play(copy), _STEPS, game.env.id, game.minutes):
                seen = [step.observation for step in agent_steps if step.status == ACTING]
                shares, most_seen = shares and all(own is seen[0] for own in seen), max(most_seen, len(seen))
                with suppress(NotImplementedError, AttributeError):
                    if seen and (repeats or not leaves):
                        state = copy.env_state()
                        leaves = leaves or tuple(find_leaves(_state_space(copy, state)))
                        arrays = [own.ravel() for own in seen if isinstance(own, np.ndarray)]
                        repeats = len(arrays) == len(agents) and np.array_equal(np.concatenate(arrays), state)
        return cls(leaves, repeats, shares and most_seen > 1)


def _state_space(game: Game, state: Any) -> spaces.Space[Any]:
    declared = getattr(getattr(game, "env", None), "state_space", None)
    if isinstance(declared, spaces.Space):
        return declared
    array = np.asarray(state)
    if state is None or array.dtype == object:
        raise NotImplementedError
    is_bytes = array.dtype == np.uint8
    return spaces.Box(0, 255, array.shape, np.uint8) if is_bytes else spaces.Box(-np.inf, np.inf, array.shape)


def spell_teams(game: GameSpec, teams: dict[str, list[str]]) -> dict[str, list[str]]:
    """The teams with their agents spelled as the env does, and patterns such as `piston_*` written out."""
    groups = spell_groups({f"mapping.teams.{team}": names for team, names in teams.items()}, list(game.agent_spaces))
    spelled = dict(zip(teams, groups.values(), strict=True))
    for team, members in spelled.items():
        if team in game.agent_spaces and team not in members:
            raise MarlError(f"mapping.teams.{team} has the name of an agent who is not in it.")
    return spelled


def form_teams(game: GameSpec, teams: dict[str, list[str]], sees: TeamSees, decentralized: bool) -> GameSpec:
    """`game` with a seat for each team."""
    if not teams:
        return game
    teams, overview = spell_teams(game, teams), Overview.of(game)
    if sees != "observations" and not overview.state:
        raise MarlError(f"mapping.team_sees is '{sees}', but {game.env.id} has no state(). Use 'observations'.")
    if decentralized and sees == "state":
        raise MarlError("members of a decentralized team need their own observations. Set mapping.team_sees to 'both'.")
    team_spaces = {
        team: TeamSpaces(
            members=tuple(game.agent_spaces[agent] for agent in agents),
            sees_members=sees != "state",
            state=() if sees == "observations" else overview.state,
            share_frame=overview.shares_picture,
            decentralized=decentralized,
        )
        for team, agents in teams.items()
    }
    return replace(game, teams=teams, team_spaces=team_spaces)
