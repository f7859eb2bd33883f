"""Refuses settings that are each valid, but cannot work together or on this machine."""

from dataclasses import replace
from itertools import pairwise
from math import prod

from marl.compute.hardware import gpu_fault, is_cuda
from marl.config.contests import check_search
from marl.config.goals import Goal
from marl.config.offline import check_offline
from marl.config.settings import Config
from marl.config.setup import fixed_players, memory_needed, stage_game, training_spec
from marl.env.spec import GameSpec
from marl.errors import MarlError, choose
from marl.learners.ppo import MAPPO
from marl.learners.registry import load_algorithm
from marl.matches.conditions import Conditions
from marl.matches.episodes import Seating
from marl.matches.pairings import pairings
from marl.matches.players import find_player, short_names
from marl.networks.attention import entity_inputs
from marl.policies.mapping import Mapping
from marl.policies.player_spec import CONSOLE, RANDOM, PlayerSpec
from marl.processes.resources import usable_memory
from marl.selfplay.schedules import load_schedule
from marl.vector.spec import VectorSpec

_MOST_WORKERS = 1024


def feasible_spec(config: Config, game: GameSpec, step: int = 0) -> tuple[VectorSpec, Mapping, dict[str, PlayerSpec]]:
    """The vector spec from `step` on, the mapping and the fixed players. Raises MarlError before much is allocated."""
    mapping = Mapping(config.mapping, game)
    check_offline(config, game, mapping)
    fixed = fixed_players(config, mapping)
    spec = training_spec(config, game, mapping, fixed, step)
    _check_machine(config, spec, mapping)
    _check_learner(config, spec, mapping)
    check_search(config, game, mapping, fixed)
    _check_selfplay(config, spec, mapping)
    _check_players(config, spec, mapping, fixed)
    for text in filter(None, [config.stop_at, *(stage.until for stage in config.curriculum if stage.has_goal)]):
        run_goal(text, config, game)
    for stage in range(len(config.curriculum)):
        stage_game(config, game, stage)
    return spec, mapping, fixed


def run_goal(text: str, config: Config, game: GameSpec) -> Goal:
    """A goal with its metric as the run names it. One that the run will never measure is refused."""
    goal, opponents = Goal.read(text), config.evaluation.opponents
    if goal.is_evaluated and not config.evaluation.games:
        raise MarlError(f"the goal '{text}' needs evaluation, and evaluation.games is 0.")
    if goal.metric.startswith(("info/", "eval/info/")):
        return goal
    names = {name: name for name in ("return", "episode_steps", *(f"return/{agent}" for agent in game.agent_spaces))}
    if opponents and game.is_contest:
        labels = [*short_names(opponents).items(), *zip(opponents, opponents, strict=True)]
        names |= {
            f"eval/{kind}/{label}": f"eval/{kind}/{name}" for kind in ("score", "margin") for name, label in labels
        }
    else:
        names |= {name: name for name in ("eval/return", "eval/reward_per_step")}
    try:
        return replace(goal, metric=names[choose("metric for a goal", goal.metric, names)])
    except MarlError as error:
        raise MarlError(f"{error} One from the env's info is written as info/NAME.") from None


def _check_machine(config: Config, spec: VectorSpec, mapping: Mapping) -> None:
    if is_cuda(config.device) and (fault := gpu_fault(config.device)):
        raise MarlError(f"the device is {config.device}, but {fault}. Use --device cpu.")
    if max(min(config.workers, spec.copies), config.threads) > _MOST_WORKERS:
        raise MarlError(f"workers and threads can each be {_MOST_WORKERS:,} at most.")
    selfplay, views = config.selfplay, spec.views
    inputs = max(sum(prod(shown.shape) * shown.repeats for shown in view.inputs) for view in views)
    vectors = max(sum(prod(s.shape) * s.repeats for s in view.inputs if s.kind == "vector") for view in views)
    weights = batch = 0
    for own in map(config.of_policy, mapping.policies):
        learner, layers, filters = own.learner, own.network.layers, [(1, 1, 1), *own.network.filters]
        outputs = max(view.action_count for view in views)
        outputs *= max(getattr(learner, "atoms", 1), 1) * getattr(learner, "heads", 1)
        weights += sum(before[0] * width * kernel**2 for before, (width, kernel, _) in pairwise(filters))
        weights += sum(before * after for before, after in pairwise([vectors + filters[-1][0], *layers, outputs]))
        batch = max(batch, learner.batch_size * (inputs + sum(layers) + outputs))
    snapshots = config.steps // selfplay.snapshot_every if selfplay.snapshot_every else selfplay.snapshots
    # A policy has 5 sets of weights: its own, a gradient, Adam's two moments and a target.
    networks = 5 + min(snapshots, selfplay.pool_size)
    needs = {
        "env copies (env.copies)": spec.copies * (spec.game.family.copy_bytes + 4 * inputs * len(views)),
        f"replay ({'data.episodes' if spec.is_offline else 'learner.replay_steps'}, pipeline.resize)": memory_needed(
            config, spec
        ),
        "networks (network.layers, network.filters, selfplay.pool_size)": 4 * weights * networks,
        "a batch (learner.batch_size)": 8 * batch,
    }
    if sum(needs.values()) > (present := usable_memory()):
        largest = max(needs, key=needs.__getitem__)
        raise MarlError(
            f"these settings need at least {sum(needs.values()) / 1e9:,.1f} GB of memory, and this machine has "
            f"{present / 1e9:.1f} GB. The most, {needs[largest] / 1e9:,.1f} GB, is for {largest}."
        )


def _check_learner(config: Config, spec: VectorSpec, mapping: Mapping) -> None:
    for policy in config.policies:
        choose("policy", policy, mapping.policies)
    is_decentralized = load_algorithm(config.learner.algo).teams == "decentralized"
    for policy, seat in mapping.policies.items():
        name, view = config.of_policy(policy).learner.algo, spec.views[spec.game.agents.index(seat)]
        if ((algorithm := load_algorithm(name)).teams == "decentralized") != is_decentralized:
            raise MarlError(
                f"{name} and {config.learner.algo} cannot be in one run, since only one trains decentralized teams. "
                "Pair vdn, qmix and mappo with each other."
            )
        if view.codec.is_continuous.any() and not algorithm.takes_continuous:
            raise MarlError(f"{name} cannot learn continuous actions. Use --algo ppo, or set pipeline.bins.")
        if not (view.codec.is_index or "branches" in algorithm.forms):
            raise MarlError(f"{name} needs pipeline.actions=joint. For branches, use --algo branching.")
        network = config.of_policy(policy).network
        if network.memory and is_decentralized and any("#" in agent for agent in spec.game.teams.get(seat, [])):
            raise MarlError(
                f"with network.memory, {name} would pass a member's memory on to the next agent that spawns in its "
                "place. Use --algo ppo or dqn, in which each agent has its own."
            )
        if network.attention and not (issubclass(algorithm, MAPPO) or any(map(entity_inputs, spec.views))):
            raise MarlError(
                "network.attention is for 2-D arrays of entities and for mappo's critic. This run has neither."
            )
    has_grids = any(shown.kind in ("picture", "board") for view in spec.views for shown in view.inputs)
    if any(config.of_policy(policy).network.filters for policy in mapping.policies) and not has_grids:
        remedy = "Set pipeline.points=0 to use them." if config.pipeline.points else "This env has neither."
        raise MarlError(f"network.filters are for pictures and boards. {remedy}")


def _check_selfplay(config: Config, spec: VectorSpec, mapping: Mapping) -> None:
    selfplay, game = config.selfplay, spec.game
    schedule, sides = load_schedule(selfplay.schedule), len(set(game.sides))
    if selfplay.schedule != "none" and len(game.agent_spaces) < 2:
        raise MarlError(f"selfplay.schedule is '{selfplay.schedule}', but {config.env.id} has only one agent.")
    has_fixed_seats = any(name in mapping.players for _, name in mapping.pairs)
    if schedule and schedule.solves and (sides != 2 or has_fixed_seats):
        raise MarlError(
            f"{selfplay.schedule} needs two sides and no fixed players, and here are {sides} sides"
            f"{' and a fixed player' if has_fixed_seats else ''}. mapping.teams can put agents on sides."
        )
    if selfplay.snapshot_win_rate and not (schedule and sides > 1):
        raise MarlError("selfplay.snapshot_win_rate needs games against a pool, as with --selfplay pfsp.")
    if selfplay.opponent and (sides < 2 or selfplay.opponent == CONSOLE or schedule):
        raise MarlError(
            "selfplay.opponent needs two or more sides, and --selfplay none. For `console`, use mapping.fixed."
        )


def _check_players(config: Config, spec: VectorSpec, mapping: Mapping, fixed: dict[str, PlayerSpec]) -> None:
    conditions = Conditions(replace(spec.game, team_spaces={}), config.pipeline, seed=0)
    for opponent in config.evaluation.opponents:
        if len(set(spec.game.sides)) < 2 or None in mapping.seating().values():
            raise MarlError("evaluation.opponents needs two or more sides, and a trainable policy that fits each.")
        for pairing in pairings(conditions.game, PlayerSpec(RANDOM), find_player(opponent)):
            Seating.of(conditions, pairing.cast)
    sight = config.pipeline.sight()
    for player in fixed.values():
        if player.lineup:
            own = player.lineup.pipeline
            differences = [key for key, value in own.sight().items() if value != sight[key]]
            sizes = {view.spaces: view.codec.sizes for view in spec.views}
            views = [network.view for network in player.lineup.networks.values()]
            if any(sizes.get(view.spaces, view.codec.sizes) != view.codec.sizes for view in views):
                differences += ["actions", "bins"]
            inputs = {view.spaces: view.inputs for view in spec.views}
            if not differences and any(inputs.get(view.spaces, view.inputs) != view.inputs for view in views):
                differences = ["channels"] * (own.channels != config.pipeline.channels)
            if differences:
                needs = ", ".join(f"pipeline.{key} = {getattr(own, key)!r}" for key in differences)
                raise MarlError(f"a fixed player must see as the learners do, and {player.name} needs {needs}.")
