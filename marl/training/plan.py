"""The vector of seats that a config asks for: its plan, whether it can work, and its description."""

import os

import torch

from marl.arrays import derive_seed
from marl.env.copies import Plan
from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.learners.registry import load_algorithm
from marl.policies.entrants import CONSOLE, Entrant
from marl.policies.mapping import Mapping
from marl.replay.streams import Streams
from marl.selfplay.schedules import SCHEDULES
from marl.training.config import Config


def training_plan(config: Config, game: GameSpec, fixed: dict[str, Entrant], step: int = 0) -> Plan:
    """The plan for training from `step`. A resumed run gets new seeds, so as not to replay its first episodes."""
    return Plan(
        game,
        config.pipeline,
        game.views(config.pipeline),
        copies=config.env.copies,
        seed=derive_seed(config.seed, "training", step),
        episode_steps=config.env.episode_steps,
        console=any(entrant.name == CONSOLE for entrant in fixed.values()),
        keeps_raw=any(entrant.is_scripted for entrant in fixed.values()),
    )


def history(config: Config) -> int:
    """How many observations of each seat the learners need kept."""
    return load_algorithm(config.learner.algo).history(config.learner, config.env.copies)


def memory_needed(config: Config, plan: Plan) -> int:
    """The bytes of experience that the run will hold."""
    return Streams.bytes_needed(plan.views, plan.sources, history(config))


def check_feasible(config: Config, plan: Plan, mapping: Mapping, fixed: dict[str, Entrant]) -> None:
    """Refuse settings that are each valid, but cannot work together or on this machine."""
    if config.device == "cuda" and not torch.cuda.is_available():
        raise MarlError("the device is cuda, but torch finds no CUDA device. Use --device cpu.")
    needed, present = memory_needed(config, plan), os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > present:
        raise MarlError(
            f"replay needs {needed / 1e9:,.1f} GB, and this machine has {present / 1e9:.1f} GB. "
            "Lower learner.replay_steps or pipeline.resize."
        )
    if config.selfplay.schedule != "none" and len(plan.views) < 2:
        raise MarlError(f"selfplay.schedule is '{config.selfplay.schedule}', but {config.env.id} has only one agent.")
    if config.network.filters and not any(
        shown.kind in ("picture", "board") for view in plan.views for shown in view.inputs
    ):
        remedy = "Set pipeline.points=0 to use them." if config.pipeline.points else "This env has neither."
        raise MarlError(f"network.filters are for pictures and boards. {remedy}")
    for opponent in config.evaluation.opponents:
        if len(plan.views) < 2 or None in mapping.seating().values():
            raise MarlError("evaluation.opponents needs two or more agents, and a trainable policy that fits each.")
        Entrant.find(opponent).check(plan.game)
    sight = config.pipeline.sight()
    for entrant in fixed.values():
        own = entrant.lineup.pipeline.sight() if entrant.lineup else sight
        if differences := [f"pipeline.{key} = {own[key]!r}" for key in sight if own[key] != sight[key]]:
            raise MarlError(
                f"a fixed player must see as the learners do, and {entrant.name} needs {', '.join(differences)}."
            )


def describe(config: Config, plan: Plan, mapping: Mapping) -> dict[str, str]:
    """What was picked, by topic."""
    game, network, selfplay = plan.game, config.network, config.selfplay
    alike: dict[str, list[str]] = {}
    for agent, spaces in game.seats.items():
        alike.setdefault(spaces.describe(), []).append(agent)
    kinds = {shown.kind for view in plan.views for shown in view.inputs}
    parts = {
        network.encoder: network.encoder,
        f"{network.keypoints} keypoints": "points" in kinds,
        f"convolutions {[list(layer) for layer in network.filters]}": network.filters and kinds & {"picture", "board"},
        f"dense {network.layers}": True,
    }
    learner = config.learner.model_dump(exclude={"algo"})
    pool = f", {1 - selfplay.latest_share:.0%} of episodes against a pool of {selfplay.pool_size}"
    has_one_live_seat = len({agent for agent, name in mapping.pairs if name in mapping.policies}) < 2
    budgets = {f"{config.steps:,} env steps": config.steps, f"{config.minutes:g} minutes": config.minutes}
    return {
        "env": f"{config.env.id}, {game.kind}, {config.env.copies} copies",
        "agents": "; ".join(f"{', '.join(agents)}: {spaces}" for spaces, agents in alike.items()),
        "pipeline": config.pipeline.describe(),
        "network": " > ".join(part for part, is_used in parts.items() if is_used),
        "learner": f"{config.learner.algo}: " + ", ".join(f"{key}={value}" for key, value in learner.items()),
        "replay": f"{memory_needed(config, plan) / 1e6:,.0f} MB when full",
        "mapping": mapping.describe(),
        "selfplay": "none"
        if has_one_live_seat
        else selfplay.schedule + (pool if selfplay.schedule in SCHEDULES else ""),
        "machine": f"{config.device}, env workers {config.workers}, torch threads {config.threads}",
        "budget": " or ".join(text for text, is_set in budgets.items() if is_set) + f", seed {config.seed}",
    }
