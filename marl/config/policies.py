"""Resolves the settings of policies that each have their own learner and network."""

from collections.abc import Callable
from copy import deepcopy

from marl.config import layers
from marl.config.draft import Draft
from marl.config.layers import Layer
from marl.env.spec import GameSpec
from marl.errors import MarlError, choose, fold
from marl.learners.registry import load_algorithm
from marl.policies.mapping import Mapping, MappingSettings
from marl.settings import parse


def own_algorithms(stack: list[Layer]) -> dict[str, str]:
    """The algorithm of each policy that names its own. One that the user gave to all wins over a saved player's."""
    algorithms: dict[str, str] = {}
    for source in ("preset", "user"):
        tables = [table for its_source, table in stack if its_source == source]
        if any("algo" in table.get("learner", {}) for table in tables):
            algorithms.clear()
        policies = (item for table in tables for item in table.get("policies", {}).items())
        algorithms |= {fold(name): own["learner"]["algo"] for name, own in policies if "algo" in own["learner"]}
    return algorithms


def leading_algorithm(draft: Draft, game: GameSpec, algorithms: dict[str, str]) -> str | None:
    """The policy's algorithm that stands for the run, if no policy is left to a default or it decides the teams."""
    mapping = parse(MappingSettings, draft.section("mapping"), "mapping")
    groups = [members for name, members in mapping.groups.items() if fold(name) in algorithms]
    covered = {*algorithms, *map(fold, mapping.fixed), *(fold(agent) for members in groups for agent in members)}
    is_covered = covered.issuperset(map(fold, mapping.policies or game.agents))
    for_teams = (algo for algo in algorithms.values() if load_algorithm(algo).teams != "if given")
    return next(for_teams, next(iter(algorithms.values()), None) if is_covered else None)


def policy_drafts(draft: Draft, stack: list[Layer], game: GameSpec, algorithms: dict[str, str]) -> dict[str, Draft]:
    """If any policy has settings of its own, a draft for each, with all that was given for its learner and network.

    An agent that is named as a policy gets one of its own in `draft`.
    """
    if not (named := list(draft.section("policies"))):
        return {}
    mapping = parse(MappingSettings, draft.section("mapping"), "mapping")
    taken = {fold(name) for group, members in mapping.groups.items() for name in (group, *members)}
    alone = [seat for seat in game.seats if fold(seat) in {*map(fold, named)} - taken]
    if alone and not mapping.function and mapping.mode != "per-agent":
        draft.spell_out("mapping", {"groups": mapping.groups | {seat: [seat] for seat in alone}})
    policies = Mapping(parse(MappingSettings, draft.section("mapping"), "mapping"), game).policies
    free = [] if mapping.function else [seat for seat in game.seats if fold(seat) not in taken]
    for name in named:
        choose("policy", name, dict.fromkeys([*policies, *free]))
    draft.drop("policies", *named)
    drafts, in_use = {}, [draft["learner.algo"], *algorithms.values()]
    for name in policies:
        own = drafts[name] = deepcopy(draft)
        algo = algorithms.get(fold(name), draft["learner.algo"])
        own.drop("learner", *own.section("learner").keys() - {"algo"})
        if fold(name) in algorithms:
            own.override("user", {"learner": {"algo": algo}})
        for source, table in stack:
            tables = [mine for given, mine in table.get("policies", {}).items() if fold(given) == fold(name)]
            for part, others in [(table, in_use), *((mine, []) for mine in tables)]:
                learner = layers.learner_section(part.get("learner", {}), algo, others)
                own.override(source, {"learner": learner, "network": part.get("network", {})})
    return drafts


def pick_policies(draft: Draft, drafts: dict[str, Draft], pick: Callable[[Draft], None]) -> None:
    """Have the rest of each policy's draft picked, and write its learner and network into `draft`."""
    for name, own in drafts.items():
        try:
            pick(own)
        except MarlError as error:
            raise MarlError(f"for the policy '{name}': {error}") from None
        draft.override("picked", {"policies": {name: {key: own.section(key) for key in ("learner", "network")}}})
        kept = (key for key in own.sources if key.startswith(("learner.", "network.")))
        draft.sources |= {f"policies.{name}.{key}": own.sources[key] for key in kept}
