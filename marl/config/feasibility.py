"""Refuses settings that are each valid, but cannot work together or on this machine."""

from dataclasses import replace
from itertools import pairwise
from math import prod

from marl.compute.hardware import gpu_fault, is_cuda
from marl.config.settings import Config
from marl.config.setup import fixed_players, memory_needed, training_spec
from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.learners.ppo import MAPPO
from marl.learners.registry import load_algorithm
from marl.matches.conditions import Conditions
from marl.matches.episodes import Seating
from marl.matches.pairings import pairings
from marl.matches.players import find_player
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
    fixed = fixed_players(config, mapping)
    spec = training_spec(config, game, mapping, fixed, step)
    _check_machine(config, spec, mapping)
    _check_learner(config, spec, mapping)
    _check_selfplay(config, spec, mapping)
    _check_players(config, spec, mapping, fixed)
    return spec, mapping, fixed


def _check_machine(config: Config, spec: VectorSpec, mapping: Mapping) -> None:
    if is_cuda(config.device) and (fault := gpu_fault(config.device)):
        raise MarlError(f"the device is {config.device}, but {fault}. Use --device cpu.")
    if max(min(config.workers, spec.copies), config.threads) > _MOST_WORKERS:
        raise MarlError(f"workers and threads can each be {_MOST_WORKERS:,} at most.")
    learner, selfplay, layers, views = config.learner, config.selfplay, config.network.layers, spec.views
    inputs = max(sum(prod(shown.shape) * shown.repeats for shown in view.inputs) for view in views)
    vectors = max(sum(prod(s.shape) * s.repeats for s in view.inputs if s.kind == "vector") for view in views)
    outputs = max(view.action_count for view in views)
    outputs *= max(getattr(learner, "atoms", 1), 1) * getattr(learner, "heads", 1)
    filters = [(1, 1, 1), *config.network.filters]
    weights = sum(before[0] * width * kernel**2 for before, (width, kernel, _) in pairwise(filters))
    weights += sum(before * after for before, after in pairwise([vectors + filters[-1][0], *layers, outputs]))
    snapshots = config.steps // selfplay.snapshot_every if selfplay.snapshot_every else selfplay.snapshots
    # A policy has 5 sets of weights: its own, a gradient, Adam's two moments and a target.
    networks = len(mapping.policies) * (5 + min(snapshots, selfplay.pool_size))
    needs = {
        "env copies (env.copies)": spec.copies * (spec.game.family.copy_bytes + 4 * inputs * len(views)),
        "replay (learner.replay_steps, pipeline.resize)": memory_needed(config, spec),
        "networks (network.layers, network.filters, selfplay.pool_size)": 4 * weights * networks,
        "a batch (learner.batch_size)": 8 * learner.batch_size * (inputs + sum(layers) + outputs),
    }
    if sum(needs.values()) > (present := usable_memory()):
        largest = max(needs, key=needs.__getitem__)
        raise MarlError(
            f"these settings need at least {sum(needs.values()) / 1e9:,.1f} GB of memory, and this machine has "
            f"{present / 1e9:.1f} GB. The most, {needs[largest] / 1e9:,.1f} GB, is for {largest}."
        )


def _check_learner(config: Config, spec: VectorSpec, mapping: Mapping) -> None:
    name, algorithm = config.learner.algo, load_algorithm(config.learner.algo)
    for view in (spec.views[spec.game.agents.index(seat)] for seat in mapping.policies.values()):
        if view.codec.is_continuous.any() and not algorithm.takes_continuous:
            raise MarlError(f"{name} cannot learn continuous actions. Use --algo ppo, or set pipeline.bins.")
        if not (view.codec.is_index or "branches" in algorithm.forms):
            raise MarlError(f"{name} needs pipeline.actions=joint. For branches, use --algo branching.")
    spawned = [agent for team in spec.game.teams.values() for agent in team if "#" in agent]
    if config.network.memory and algorithm.teams == "decentralized" and spawned:
        raise MarlError(
            f"with network.memory, {name} would pass a member's memory on to the next agent that spawns in its place. "
            "Use --algo ppo or dqn, in which each agent has its own."
        )
    if config.network.attention and not (issubclass(algorithm, MAPPO) or any(map(entity_inputs, spec.views))):
        raise MarlError("network.attention is for 2-D arrays of entities and for mappo's critic. This run has neither.")
    has_grids = any(shown.kind in ("picture", "board") for view in spec.views for shown in view.inputs)
    if config.network.filters and not has_grids:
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
