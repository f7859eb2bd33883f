"""Picks how agents are controlled: by which algorithm, in which teams, and with which form of actions."""

from math import prod

from marl.config.cooperation import cooperative_algorithm
from marl.config.draft import Draft
from marl.config.layers import Layer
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


def default_algorithm(draft: Draft, stack: list[Layer], game: GameSpec, probe: Probe) -> str:
    """PPO for continuous actions, what suits some games of allies, and otherwise DQN, branching if actions are many."""
    teams = spell_teams(game, parse(MappingSettings, draft.section("mapping"), "mapping").teams)
    bins = draft["pipeline.bins"]
    if not bins and _has_continuous(game):
        return "mappo" if teams else "ppo"
    if algorithm := cooperative_algorithm(stack, game, probe):
        return algorithm
    seats = [*teams.values(), *([agent] for agent in game.agent_spaces)]
    sizes = [[size or bins for agent in seat for size in game.agent_spaces[agent].actions.dimensions] for seat in seats]
    # A mask may forbid combinations, which only a joint action can respect.
    limit = MOST_ACTIONS if probe.has_masks and not teams else LARGEST_DEFAULT_JOINT
    if draft.is_given("pipeline.actions"):
        is_branched = draft["pipeline.actions"] == "branches"
    else:
        is_branched = any(len(own) > 1 and prod(own) > limit for own in sizes)
    return "branching" if is_branched else "central-dqn" if teams else "dqn"


def pick_actions(draft: Draft, game: GameSpec, probe: Probe, algorithm: type[Learner]) -> None:
    """Pick joint or branched actions, and the bins of continuous ones, to suit the algorithm."""
    form = "auto" if probe.has_masks and "joint" in algorithm.forms[1:] else algorithm.forms[0]  # Keeps masks whole.
    needs_bins = _has_continuous(game) and not algorithm.takes_continuous
    draft.pick({"pipeline": {"actions": form, "bins": _BINS * needs_bins}})


def pick_teams(draft: Draft, game: GameSpec, algorithm: type[Learner]) -> None:
    """Write out the teams and what they observe. A team algorithm that was asked for forms teams if none are given."""
    mapping = parse(MappingSettings, draft.section("mapping"), "mapping")
    teams, fixed = spell_teams(game, mapping.teams), set(map(fold, mapping.fixed))
    teamed = {agent for members in teams.values() for agent in members}
    free = [agent for agent in game.agent_spaces if agent not in teamed and fold(agent) not in fixed]
    is_asked_for = draft.is_given("learner.algo") and algorithm.teams == "together"
    if (is_asked_for or algorithm.teams == "decentralized") and not draft.is_given("mapping.teams"):
        if game.description.has_rivals:  # In one team, their rewards would cancel out.
            sides = [[agent for agent in side if agent in free] for side in game.description.groups(game.agents)]
            teams = {members[0]: members for members in sides if len(members) > 1}
            free = [members[0] for members in sides if len(members) == 1]
        elif len(free) > 1:
            teams, free = {"team": free}, []
    if algorithm.teams == "decentralized":
        teams |= {agent: [agent] for agent in free}
    sees = mapping.team_sees
    if algorithm.reads_state and not draft.is_given("mapping.team_sees"):
        overview = Overview.of(game)
        # A picture of the whole env is slow to draw and to read.
        is_useful = overview.state and all(leaf.kind != "picture" for leaf in overview.state)
        sees = "both" if is_useful and not overview.state_is_observations else "observations"
    draft.spell_out("mapping", {"teams": teams, "team_sees": sees})


def _has_continuous(game: GameSpec) -> bool:
    return any(CONTINUOUS in spaces.actions.dimensions for spaces in game.agent_spaces.values())
