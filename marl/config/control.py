"""How agents are controlled, where the user does not say: by which algorithm, in which teams, with which actions."""

from math import prod
from typing import Any

from marl.env.spec import GameSpec
from marl.errors import fold
from marl.learners.base import Learner
from marl.policies.mapping import MappingSettings
from marl.probing.probe import Probe
from marl.probing.teams import Overview, spell_teams
from marl.settings import parse
from marl.spaces.action_tree import CONTINUOUS
from marl.spaces.codec import MOST_ACTIONS

LARGEST_DEFAULT_JOINT = 512
_BINS = 5


def default_algorithm(game: GameSpec, probe: Probe, given: dict[str, Any]) -> str:
    """PPO for continuous actions; otherwise DQN, on branches if joint actions are many."""
    teams = spell_teams(game, parse(MappingSettings, given.get("mapping", {}), "mapping").teams)
    bins = given["pipeline"].get("bins")
    if not bins and _has_continuous(game):
        return "mappo" if teams else "ppo"
    seats = [*teams.values(), *([agent] for agent in game.agent_spaces)]
    dimensions = [
        [size or bins for agent in seat for size in game.agent_spaces[agent].actions.dimensions] for seat in seats
    ]
    # A mask may forbid combinations, which only a joint action can respect.
    limit = MOST_ACTIONS if probe.has_masks and not teams else LARGEST_DEFAULT_JOINT
    if "actions" in given["pipeline"]:
        is_branched = given["pipeline"]["actions"] == "branches"
    else:
        is_branched = any(len(own) > 1 and prod(own) > limit for own in dimensions)
    return "branching" if is_branched else "central-dqn" if teams else "dqn"


def default_actions(game: GameSpec, probe: Probe, algorithm: type[Learner]) -> dict[str, Any]:
    """The pipeline's settings for actions."""
    keeps_masks_whole = probe.has_masks and "joint" in algorithm.forms[1:]
    needs_bins = _has_continuous(game) and not algorithm.takes_continuous
    return {"actions": "auto" if keeps_masks_whole else algorithm.forms[0], "bins": _BINS * needs_bins}


def default_teams(
    game: GameSpec, algorithm: type[Learner], given: dict[str, Any], is_asked_for: bool
) -> dict[str, Any]:
    """The `given` mapping settings, with the teams written out. A team learner that `is_asked_for` forms its own."""
    mapping = parse(MappingSettings, given, "mapping")
    teams, fixed = spell_teams(game, mapping.teams), set(map(fold, mapping.fixed))
    teamed = {agent for members in teams.values() for agent in members}
    free = [agent for agent in game.agent_spaces if agent not in teamed and fold(agent) not in fixed]
    if "teams" not in given and is_asked_for and algorithm.teams != "if given":
        if game.description.has_rivals:  # In one team, their rewards would cancel out.
            sides = [[agent for agent in side if agent in free] for side in game.description.groups(game.agents)]
            teams = {members[0]: members for members in sides if len(members) > 1}
            free = [members[0] for members in sides if len(members) == 1]
        elif len(free) > 1:
            teams, free = {"team": free}, []
    if algorithm.teams == "decentralized":
        teams |= {agent: [agent] for agent in free}
    sees = mapping.team_sees
    if algorithm.reads_state and "team_sees" not in given:
        overview = Overview.of(game)
        # A picture of the whole env is slow to draw and to read.
        is_useful = overview.state and all(leaf.kind != "picture" for leaf in overview.state)
        sees = "both" if is_useful and not overview.state_is_observations else "observations"
    return given | {"teams": teams, "team_sees": sees}


def _has_continuous(game: GameSpec) -> bool:
    return any(CONTINUOUS in spaces.actions.dimensions for spaces in game.agent_spaces.values())
