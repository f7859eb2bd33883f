"""Picks the network, the learner's settings and self-play from an env's spaces, a probe and the budget."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.compute.hardware import has_native_bf16
from marl.config.draft import Draft
from marl.config.machine import Machine, slow_step_seconds
from marl.config.settings import EvaluationSettings, RunSettings
from marl.env.settings import EnvSettings
from marl.env.spec import GameSpec
from marl.learners.base import LearnerSettings, Workload
from marl.learners.dqn import DQN
from marl.learners.registry import load_algorithm
from marl.matches.conditions import SHORT_GAME
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import Input
from marl.pipeline.settings import PipelineSettings
from marl.policies.player_spec import CONSOLE, RANDOM
from marl.probing.library import KNOWN
from marl.probing.probe import Probe
from marl.processes.resources import usable_memory
from marl.selfplay.schedules import load_schedule
from marl.settings import carried_over, parse


@dataclass(frozen=True)
class _Scale:
    """The budget and the sizes that suit one kind of observation."""

    budget: dict[str, float]
    steps_per_minute: int
    """A rough rate. It is not measured, so that a command gives the same settings every time."""
    layers: list[int]
    batch_size: int
    learning_rate: float
    reuse: float = 4


_SHORTEST_EVALUATION = 25  # In env steps.
_TINY = _Scale({"steps": 150_000}, 600_000, [128, 128], batch_size=128, learning_rate=1e-3)
_VECTORS = _Scale({"minutes": 5}, 200_000, [256, 256], batch_size=256, learning_rate=5e-4)
_BOARDS = _Scale({"minutes": 10}, 200_000, [256], batch_size=256, learning_rate=2e-3)
_POINTS = _Scale({"minutes": 10}, 100_000, [256, 256], batch_size=128, learning_rate=1e-3)
_SPRITES = _Scale({"minutes": 10}, 100_000, [256, 256], batch_size=256, learning_rate=1e-3, reuse=8)
_PICTURES = _Scale({"minutes": 30}, 50_000, [256], batch_size=128, learning_rate=1e-3, reuse=2)
_SPRITE_LEARNER = {
    "action_gap": 0.5,  # One move seldom decides a point, so without a gap values differ by less than their noise.
    "cut_returns": False,
    "prioritized": False,
    "handicap": False,  # Seen from its own sprite, each seat has the same game to learn.
    "temperatures": (0.005, 0.1),  # One random action can lose a point, so epsilon keeps games from getting long.
    "epsilon_end": 0.001,
    "epsilon_high": 0.05,
    "epsilon_steps": 10_000,
}
_SPRITE_SELFPLAY = {
    "selfplay": {"latest_share": 0.9},  # More games against the pool learn more slowly.
    "env": {"episode_steps": 2000},  # Whole games between good players are too long for opponents to change often.
}
_LARGEST_BOARD, _KINDS_OF_CELL = 24, 12
_LEAST_WORK_FOR_BF16 = 2**21  # Multiply-adds in one layer.
_SMALL_REPLAY_BYTES = 2**28
_COSTLY_TURN = 0.001  # In seconds, for each agent that acts.
_LONG_GAMES = 4  # More would hold up the end of a short run.
DEFAULT_SCHEDULE = "pfsp"  # It had the best mean Elo, though seeds differed more than schedules.


def pick_training(draft: Draft, game: GameSpec, probe: Probe, run: RunSettings, machine: Machine) -> None:
    """Pick all that is still unset once the pipeline, algorithm and teams are known. `run` is the draft's top level."""
    pipeline = parse(PipelineSettings, draft.section("pipeline"), "pipeline")
    main = max((view.main_input for view in game.views(pipeline)), key=lambda shown: prod(shown.shape))
    scale, algorithm = _scale(main, probe), load_algorithm(draft["learner.algo"])
    budget = {} if run.steps or run.minutes else scale.budget
    run = run.model_copy(update=budget)
    # Only a budget in minutes follows the measured speed, so that one in steps always gives the same weights.
    step_seconds = slow_step_seconds(game, pipeline.frame_skip) if run.minutes else 0
    rate, fewest_copies = float(scale.steps_per_minute), 4
    if step_seconds:
        workers = max(run.workers if draft.is_given("workers") else machine.workers_for_slow_env(run.minutes), 1)
        rate, fewest_copies = min(rate, 60 * min(workers, machine.cores) / step_seconds), min(workers, 4)
    steps = int(min(run.steps or np.inf, run.minutes * rate or np.inf))
    draft.pick({"env": {"copies": int(np.clip(steps // 1000, fewest_copies, 32))}})
    has_rivals = _pick_opponents(draft, game)
    if step_seconds:
        draft.pick({"evaluation": _slow_evaluation(60 * run.minutes / step_seconds, probe.episode_steps)})
    draft.pick({"pipeline": {"reward_scale": pipeline.reward_scale if pipeline.reward_clip else _reward_scale(probe)}})

    workload = _workload(draft, game, probe, scale, steps, has_rivals)
    is_env_costly = run.minutes > 0 and game.step_seconds * pipeline.frame_skip > _COSTLY_TURN * probe.acting_seats
    if is_env_costly and scale is _PICTURES:  # The learner has time to spare, and few samples to learn from.
        workload = replace(workload, reuse=4 * scale.reuse)
    adviser: Any = next(base for base in algorithm.__mro__ if "suggest" in vars(base))
    learner = carried_over(algorithm.suggest(workload), adviser.Settings, algorithm.Settings)
    if scale is _SPRITES:
        learner |= carried_over(_SPRITE_LEARNER, DQN.Settings, algorithm.Settings) if adviser is DQN else {}
        draft.pick(_SPRITE_SELFPLAY if draft["selfplay.schedule"] != "none" else {})
        if game.team_spaces and algorithm.teams != "decentralized":  # Each member would have a flip of its own.
            draft.override("picked", {"pipeline": {"sprites": {"symmetries": []}}})
    if draft["network.memory"] and adviser is DQN:
        learner["action_gap"] = 0.5  # Stale stored states add noise to values, which would hide small gaps.
    most = {"replay_steps": _most_replay_steps(workload)}
    if step_seconds:  # Start-up takes much of a short run, so the first update must come early.
        copies = parse(EnvSettings, draft.section("env"), "env").copies
        most |= {"learning_starts": steps // 20, "rollout_steps": max(steps // copies // 16, 4)}
    learner |= {key: min(learner[key], most[key]) for key in learner.keys() & most.keys()}
    network = {"filters": _filters(main), "global_pool": True, "layers": scale.layers} | algorithm.network_settings
    if main.holds_codes and draft["network.memory"]:  # It must keep codes apart before rewards show which ones matter.
        network["one_hot"] = _KINDS_OF_CELL
    settings = parse(algorithm.Settings, learner | draft.section("learner"), "learner")
    draft.pick({"network": network})
    is_small = scale is _TINY or _is_small(parse(NetworkSettings, draft.section("network"), "network"), settings)
    learner["precision"] = "bf16" if has_native_bf16(machine.device) and not is_small else "fp32"
    if run.init and "epsilon_high" in learner:
        learner["epsilon_start"] = learner["epsilon_high"] / 2
    per_step = settings.batch_size * getattr(settings, "updates", 1) / getattr(settings, "update_every", np.inf)
    is_heavy = scale is _PICTURES and (game.family.has_fast_path if algorithm.is_synchronous else per_step >= 8)
    cores = machine.share_cores(
        algorithm, is_heavy and not is_env_costly, run.workers if draft.is_given("workers") else None
    )
    draft.pick(budget | cores | {"device": machine.device})
    draft.pick({"learner": learner, "selfplay": _payoff_table(draft["selfplay.schedule"], steps, probe)})


def _slow_evaluation(steps: float, episode_steps: float) -> dict[str, int]:
    """Evaluation settings that take about a tenth of a budget in which one copy of the env makes `steps`."""
    games = int(np.clip(steps / 10 // max(episode_steps, 1), 1, EvaluationSettings().games))
    max_steps = max(int(steps / 10 / games), _SHORTEST_EVALUATION)
    return {"games": games} | ({"max_steps": max_steps} if max_steps < SHORT_GAME else {})


def _pick_opponents(draft: Draft, game: GameSpec) -> bool:
    """Pick the self-play schedule and how the run is evaluated. Returns whether its policies have rivals."""
    opponent = draft["selfplay.opponent"]
    draft.pick({"selfplay": {"schedule": DEFAULT_SCHEDULE if game.is_contest and not opponent else "none"}})
    asks_for_rivals = opponent or (draft["selfplay.schedule"] != "none" and game.description.kind != "cooperative")
    has_rivals = len(set(game.sides)) > 1 and bool(game.is_contest or asks_for_rivals)
    # Against an opponent the run takes every seat, which it cannot if a fixed player has a role of its own.
    fills_every_seat = not (draft["mapping.fixed"] or draft["mapping.players"]) or len({*game.seats.values()}) == 1
    opponents = [opponent] if opponent else [RANDOM, CONSOLE] if game.family.has_console else [RANDOM]
    games = {"games": _LONG_GAMES} if game.family.has_long_games else {}
    draft.pick({"evaluation": games | {"opponents": opponents if has_rivals and fills_every_seat else []}})
    return has_rivals


def _most_replay_steps(workload: Workload) -> int:
    """What the budget can fill and the memory can hold. A small replay is left alone, for a run that is extended."""
    fillable = 2 * workload.steps  # An episode's last observation takes the room of a step.
    most = min(max(fillable, _SMALL_REPLAY_BYTES // workload.step_bytes), usable_memory() // 3 // workload.step_bytes)
    return max(most, 1)


def _is_small(network: NetworkSettings, learner: LearnerSettings) -> bool:
    """Whether bf16's casts and set-up would cost more than its arithmetic saves."""
    work = learner.batch_size * max(network.layers, default=0) ** 2
    return work < _LEAST_WORK_FOR_BF16 and not (network.filters or network.encoder)


def _payoff_table(name: str, steps: int, probe: Probe) -> dict[str, Any]:
    """The size of a schedule's payoff table, which grows as the snapshots squared and gets half of training's steps."""
    schedule = load_schedule(name)
    if not (schedule and schedule.solves):
        return {}
    snapshots = 20 if probe.episode_steps < 100 else 8
    games = int(np.clip(steps / 2 / snapshots**2 / probe.episode_steps, 1, 2000))
    return {"snapshots": snapshots, "payoff_games": games}


def _workload(draft: Draft, game: GameSpec, probe: Probe, scale: _Scale, steps: int, has_rivals: bool) -> Workload:
    pipeline = parse(PipelineSettings, draft.section("pipeline"), "pipeline")
    views, reward_scale = game.views(pipeline), pipeline.reward_scale
    clip, agents = pipeline.reward_clip or np.inf, len(game.agent_spaces)
    rewards = probe.rewards.clip(-clip, clip) * reward_scale
    own_turns = probe.turns / len(probe.returns) / agents
    discount = _discount(game, rewards, own_turns, probe)
    if game.is_contest:
        usual_value = np.abs(probe.returns).max() * reward_scale
    else:
        usual_value = np.abs(rewards).sum() / probe.turns / (1 - discount)
    # Each member's observation costs as much as a sample of its own would.
    members = max(shown.repeats for view in views for shown in view.inputs)
    has_pictures = scale in (_BOARDS, _POINTS, _SPRITES, _PICTURES)
    batch_size = int(np.clip(scale.batch_size * (1 if has_pictures else 3) // members, 16, scale.batch_size))
    return Workload(
        steps=steps,
        acting_seats=max(probe.acting_seats * len(views) / agents, 1),
        own_turns=own_turns,
        step_bytes=max(view.frame_bytes for view in views) * (1 if game.family.has_fast_path else len(views)),
        largest_value=float(np.ceil(2 * max(np.abs(rewards).max(initial=1), usual_value))),
        is_contest=has_rivals
        and not (draft["mapping.fixed"] or draft["mapping.players"] or draft["selfplay.opponent"]),
        is_puzzle=not has_rivals and (scale is _TINY or (scale is _VECTORS and rewards.max(initial=0) <= 0)),
        discount=discount,
        batch_size=batch_size,
        learning_rate=scale.learning_rate,
        has_pictures=has_pictures,
        reuse=scale.reuse,
    )


def _scale(main: Input, probe: Probe) -> _Scale:
    if main.kind in ("points", "sprites"):
        return _POINTS if main.kind == "points" else _SPRITES
    if main.kind == "picture" or min(main.extent) > _LARGEST_BOARD:
        return _PICTURES
    if _filters(main):
        return _BOARDS
    return _TINY if prod(main.shape) <= 512 and probe.episode_steps <= 20 else _VECTORS


def _filters(main: Input) -> list[tuple[int, int, int]]:
    side = min(main.extent)
    if side < 5 or main.kind in ("points", "sprites"):
        return []
    if side <= 10:
        return [(128, 4, 1)]
    if side <= _LARGEST_BOARD:
        return [(32, 3, 2), (32, 3, 2)]
    return [(16, 6, 3), (32, 3, 2), (32, 3, 1)] if side < 64 else [(32, 8, 4), (64, 4, 2), (64, 3, 1)]


def _reward_scale(probe: Probe) -> float:
    """A power of ten that brings large rewards near 1. Small ones may be step costs beside a prize not yet found."""
    size = np.abs(probe.rewards).mean() if len(probe.rewards) else 1
    return float(10.0 ** -max(np.round(np.log10(size)), 0))


def _discount(game: GameSpec, rewards: Array, own_turns: float, probe: Probe) -> float:
    # A short horizon would give up a late prize, so it needs rewards that are known, or seen on nearly every turn.
    is_known = game.description.kind == "cooperative" and game.description.basis == KNOWN and len(game.agent_spaces) > 1
    is_dense = game.team_spaces and len(rewards) > 0.9 * probe.turns
    if (is_known or is_dense) and probe.has_time_limit and 20 < own_turns <= 100:
        # Teammates' later choices are noise in the return, so the horizon is a third of an episode.
        return round(1 - 3 / own_turns, 2)
    if game.is_contest and game.is_board_game and len(np.unique(np.abs(rewards))) <= 1:
        # Where a game is only won or lost, a late win is still a win, and a short horizon sharpens tactics.
        return round(float(np.clip(1 - 2 / own_turns, 0.8, 0.99)), 2)
    return 0.98 if (game.family.has_long_games or own_turns > 100) and len(game.agent_spaces) > 1 else 0.99
