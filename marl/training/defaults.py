"""Settings that learn, chosen from an env's spaces, a probe and the budget. Whatever the user gives wins."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from marl.env.forks import usable_cores
from marl.env.probe import Probe
from marl.env.spec import GameSpec
from marl.env.view import Input, View
from marl.learners.base import Workload
from marl.learners.registry import load_algorithm
from marl.networks.hardware import best_device, has_native_bf16
from marl.policies.entrants import CONSOLE, RANDOM
from marl.training.config import RunSettings

_USUAL_HORIZON = 100


@dataclass(frozen=True)
class _Scale:
    """What suits a kind of env."""

    budget: dict[str, float]
    steps_per_minute: int
    """A rough rate. It is not measured, so that a command gives the same settings every time."""
    layers: list[int]
    batch_size: int
    reuse: float
    """How many times DQN trains on each decision."""
    learning_rate: float


_TINY = _Scale({"steps": 150_000}, 600_000, [128, 128], batch_size=128, reuse=4, learning_rate=1e-3)
_LARGE = _Scale({"minutes": 5}, 200_000, [256, 256], batch_size=256, reuse=4, learning_rate=1e-3)
_PICTURES = _Scale({"minutes": 30}, 50_000, [256], batch_size=128, reuse=2, learning_rate=5e-4)


def choose_defaults(
    game: GameSpec, views: list[View], probe: Probe, given: dict[str, Any], run: RunSettings
) -> dict[str, Any]:
    """The layer of settings that lies under `given`. `run` is its part outside any section."""
    main = max((view.main_input for view in views), key=lambda shown: prod(shown.shape))
    scale = _scale(main, probe)
    budget = {} if run.steps or run.minutes else scale.budget
    steps = _expected_steps(run.model_copy(update=budget), scale)
    is_contest = _is_competitive(game, probe)
    schedule = given.get("selfplay", {}).get("schedule", "pfsp" if is_contest else "none")
    has_rivals = len(game.agents) > 1 and (is_contest or schedule != "none")
    cores = usable_cores()
    workers = run.workers if "workers" in given else cores // 2
    device = run.device if "device" in given else best_device()

    pipeline = views[0].pipeline
    reward_scale = (
        pipeline.reward_scale if pipeline.reward_clip or "reward_scale" in given["pipeline"] else _reward_scale(probe)
    )
    rewards = np.abs(probe.rewards).clip(max=pipeline.reward_clip or np.inf) * reward_scale
    per_turn = rewards.sum() / probe.turns
    usual_return = np.abs(probe.returns).max() * reward_scale if is_contest else per_turn * _USUAL_HORIZON
    workload = Workload(
        steps=steps,
        acting_seats=probe.acting_seats,
        step_bytes=max(view.frame_bytes for view in views) * (1 if game.is_fast else len(views)),
        largest_value=float(np.ceil(2 * max(rewards.max(initial=1), usual_return))),
        has_easy_rewards=bool(is_contest or rewards.max(initial=0) >= 0.1),
        batch_size=scale.batch_size,
        learning_rate=scale.learning_rate,
        reuse=scale.reuse,
    )
    learner = load_algorithm(given["learner"]["algo"]).suggest(workload)
    learner["precision"] = "bf16" if scale is not _TINY and has_native_bf16(device) else "fp32"
    if run.init and "epsilon_high" in learner:
        learner["epsilon_start"] = learner["epsilon_high"]
    return {
        **budget,
        "device": device,
        "workers": workers,
        "threads": max(cores - workers, 1),
        "env": {"copies": int(np.clip(steps // 1000, 4, 32))},
        "pipeline": {"reward_scale": reward_scale},
        "network": {"filters": _filters(main), "layers": scale.layers},
        "learner": learner,
        "selfplay": {"schedule": schedule},
        "evaluation": {"opponents": ([RANDOM, CONSOLE] if game.has_console else [RANDOM]) if has_rivals else []},
    }


def _scale(main: Input, probe: Probe) -> _Scale:
    if main.kind == "picture" or (main.kind == "board" and min(main.extent) > 24):
        return _PICTURES
    is_small = prod(main.shape) <= (512 if main.kind == "vector" else 32)
    return _TINY if is_small and probe.episode_steps <= 20 else _LARGE


def _expected_steps(run: RunSettings, scale: _Scale) -> int:
    return int(min(run.steps or np.inf, run.minutes * scale.steps_per_minute or np.inf))


def _is_competitive(game: GameSpec, probe: Probe) -> bool:
    """Whether what one agent gains, the other mostly loses. Board and Atari games that paid nothing count too."""
    if len(game.agents) < 2 or (len(game.agents) > 2 and not game.cartridge):
        return False
    stakes = np.abs(probe.returns).sum()
    if not stakes:
        return game.turn_based or game.cartridge is not None
    return bool(np.abs(probe.returns.sum(axis=1)).sum() < 0.5 * stakes)


def _reward_scale(probe: Probe) -> float:
    """A power of ten that brings very large or very small rewards near 1."""
    size = np.abs(probe.rewards).mean() if len(probe.rewards) else 1
    # Small rewards are often step costs beside a prize that random play never reached, so they are not scaled up.
    return float(10.0 ** -max(np.round(np.log10(size)), 0))


def _filters(main: Input) -> list[tuple[int, int, int]]:
    side = min(main.extent)
    if side >= 64:
        return [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
    if side > 24:
        return [(16, 6, 3), (32, 3, 2), (32, 3, 1)]
    if side > 10:
        return [(32, 3, 2), (32, 3, 2)]
    return [(32, 3, 1), (32, 3, 1)] if side > 4 and main.kind != "points" else []
