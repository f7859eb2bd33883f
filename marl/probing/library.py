"""The facts of library envs, which hold under any wrappers, also where the env comes from a user's file."""

import re
from typing import Any

from marl.env.adapters import Adapter
from marl.env.description import Description, Information, Kind, sides_by
from marl.env.wrappers import without_checks
from marl.spaces.seat_spaces import AgentSpaces

KNOWN = "a known env"
_EACH, _ROLES, _NOT_ADVERSARIES, _ARMIES, _FAMILIES = ".*", "", "adversary|eve|$", "red|blue", "[a-z]+"
# A pattern of the env class's module; its kind; and a pattern whose match in an agent's name tells its side.
_FACTS: list[tuple[str, Kind, str]] = [
    (r"pettingzoo\.classic\.hanabi", "cooperative", _ROLES),
    (r"pettingzoo\.classic\.(chess|connect_four|go|tictactoe|rps|rlcard_envs)\.", "contest", _EACH),
    (r"pettingzoo\.(butterfly|sisl)\.", "cooperative", _ROLES),
    (r"mpe2\.simple_(adversary|crypto|push|tag|world_comm)\.", "mixed", _NOT_ADVERSARIES),
    (r"mpe2\.(collect_treasure|simple_(formation|line|reference|speaker_listener|spread))\.", "cooperative", _ROLES),
    (r"magent2\.environments\.(battle|battlefield|combined_arms)\b", "contest", _ARMIES),
    (r"lbforaging\.|rware\.", "cooperative", _ROLES),
    (r"magent2\.environments\.gather\b", "mixed", _EACH),
    (r"magent2\.environments\.(adversarial_pursuit|tiger_deer)\b", "mixed", _FAMILIES),
]
_LIBRARIES = ("pettingzoo.", "mpe2.", "magent2.", "gymnasium.", "ale_py.", "marl.")
_PERFECT_INFORMATION = r"pettingzoo\.classic\.(chess|connect_four|go|tictactoe)\."


def known_description(env: Any, agents: dict[str, AgentSpaces]) -> Description | None:
    """The description of a library env; None for any other."""
    module = type(env.unwrapped).__module__
    if module == "marl.env.openspiel":
        return env.unwrapped.description()
    for pattern, kind, side_pattern in _FACTS:
        if re.match(pattern, module):
            matches = [re.search(side_pattern, name) for name in agents]
            sides = sides_by(match and match[0] for match in matches) if side_pattern else roles(agents)
            has_own_rewards = _pays_each_alone(module, env.unwrapped)
            return Description(kind, sides, kind != "cooperative", KNOWN, has_own_rewards=has_own_rewards)
    return None


def _pays_each_alone(module: str, core: Any) -> bool:
    if module.startswith("lbforaging."):
        return not core.force_coop
    return core.reward_type.name != "GLOBAL" if module.startswith("rware.") else "knights_archers_zombies" in module


def known_information(env: Any) -> Information:
    """What the players of a turn-based library env can see. A wrapper of the user's own may hide more."""
    module = type(env.unwrapped).__module__
    if module == "marl.env.openspiel":
        known: Information = env.unwrapped.information()
    elif re.match(r"pettingzoo\.classic\.", module):
        known = "perfect" if re.match(_PERFECT_INFORMATION, module) else "hidden"
    else:
        return "unsure"
    is_bare = without_checks(env) is env.unwrapped or is_openspiel(env)
    return known if is_bare or known == "hidden" else "unsure"


def roles(agents: dict[str, AgentSpaces]) -> list[int]:
    """Where agents' spaces differ, the sides in which those with equal ones are together. Otherwise each is alone."""
    return sides_by(agents.values() if len(set(agents.values())) > 1 else agents)


def is_library(env: Any) -> bool:
    """Whether the env is from a library whose envs are known to keep to the API."""
    return type(env.unwrapped).__module__.startswith(_LIBRARIES)


def is_openspiel(env: Any) -> bool:
    """Whether the env is one of OpenSpiel's games, with no wrappers."""
    return isinstance(env, Adapter) and type(env.env).__module__ == "marl.env.openspiel"


def forgets_its_seed(env: Any) -> bool:
    """Whether a library env starts a new, unseeded generator in each `reset` that is given no seed."""
    return type(env.unwrapped).__module__.startswith(("pettingzoo.classic.hanabi", "shimmy."))


def truncates_for_good(env: Any) -> bool:
    """Whether a library env's truncation is the end of the game, with nothing after it to be valued.

    Shimmy counts the deals of OpenSpiel's games as moves, and so cuts every well-played game just before its end.
    """
    return type(env.unwrapped).__module__.startswith(("pettingzoo.classic.hanabi", "shimmy.openspiel"))
