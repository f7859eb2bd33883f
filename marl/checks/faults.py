"""Looks for the faults of an env that raise nothing, and only show as an agent that does not learn."""

import io
import warnings
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from operator import getitem
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import check_env
from pettingzoo import AECEnv
from pettingzoo.test import api_test, parallel_api_test

from marl.arrays import Array
from marl.env.catalog import make_env
from marl.env.games import ACTING, game_of
from marl.env.spec import GameSpec
from marl.errors import UserCodeError, user_code
from marl.pipeline.settings import PipelineSettings

_STEPS = 300
_API_CYCLES = 100


@dataclass
class Findings:
    """Faults spoil learning. Notes are worth knowing, and may well be intended."""

    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class _Trace:
    """Random play, boiled down. An observation is kept as a hash, since pictures are large."""

    steps: list[int] = field(default_factory=list)
    observations: dict[str, set[int]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    has_rewards: bool = False


def find_faults(game: GameSpec, pipeline: PipelineSettings) -> Findings:
    """Run the library's API test, then play at random with the same seed twice and with another."""
    findings = Findings()
    try:
        _test_api(game)
    except UserCodeError as error:
        findings.faults.append(str(error))
    rules = pipeline.model_copy(update={"sticky_actions": 0.0})
    first, again, other = (_trace(game, rules, seed) for seed in (1, 1, 2))
    findings.faults += (other.faults | first.faults).values()

    for agent, seen in first.observations.items():
        if len(seen | other.observations.get(agent, set())) == 1:
            # A single number that never changes is how a game with one state fills its observation space.
            is_token = sum(np.prod(leaf.shape) for leaf in game.agent_spaces[agent].leaves) == 1
            (findings.notes if is_token else findings.faults).append(
                f"the observation of '{agent}' never changes in {2 * _STEPS} steps of random play, so it cannot react."
            )
    if first.steps != again.steps:
        findings.faults.append("the seed has no effect: the same seed and actions gave different episodes.")
    elif first.steps == other.steps:
        variety = "sticky actions vary the games" if pipeline.sticky_actions else "greedy players replay one game"
        findings.notes.append(f"the seed has no effect: two seeds gave the same episodes, so {variety}.")
    if not (first.has_rewards or other.has_rewards):
        findings.notes.append(f"random play earned no reward in {2 * _STEPS} steps, so learning may be slow to start.")
    return findings


def _test_api(game: GameSpec) -> None:
    env = make_env(game.env, game.wrappers)
    with (
        user_code("the API test"),
        closing(env),
        redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        if isinstance(env, gymnasium.Env):
            check_env(env, skip_render_check=True, skip_close_check=True)
        elif isinstance(env, AECEnv):
            api_test(env, num_cycles=_API_CYCLES)
        else:
            parallel_api_test(env, num_cycles=_API_CYCLES)


def _trace(game: GameSpec, pipeline: PipelineSettings, seed: int) -> _Trace:
    trace, agents, spaces = _Trace(), list(game.agent_spaces), list(game.agent_spaces.values())
    with (
        user_code(f"the env {game.env.id}"),
        closing(game_of(make_env(game.env, game.wrappers), pipeline, game.agent_spaces)) as copy,
    ):
        for seen in islice(game.random_play(copy, seed), _STEPS):
            for seat, status, reward, observation, _, _ in seen:
                agent, digest = agents[seat], 0
                if not np.isfinite(reward):
                    trace.faults["reward"] = f"'{agent}' got a reward that is NaN or infinite."
                if status == ACTING:
                    space = copy.env.observation_space(copy.roster.agent_in(seat))
                    values = [np.asarray(leaf.pick(observation)) for leaf in spaces[seat].leaves]
                    for leaf, value in zip(spaces[seat].leaves, values, strict=True):
                        if fault := _fault_of(value, reduce(getitem, leaf.path, space)):
                            trace.faults.setdefault(f"{leaf.path}", f"the observation of '{agent}' {fault}.")
                    digest = hash(tuple(value.tobytes() for value in values))
                    trace.observations.setdefault(agent, set()).add(digest)
                trace.steps.append(hash((seat, status, repr(reward), digest)))
                trace.has_rewards |= bool(reward)
    return trace


def _fault_of(value: Array, space: Any) -> str | None:
    if not np.isfinite(value).all():
        return "holds NaN or infinity"
    if isinstance(space, gymnasium.spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, gymnasium.spaces.MultiBinary):
        low, high = np.array(0), np.array(1)
    else:
        low, high = (
            space.start,
            space.start + (space.n if isinstance(space, gymnasium.spaces.Discrete) else space.nvec) - 1,
        )
    cast = value.astype(space.dtype) if np.issubdtype(space.dtype, np.floating) else value
    outside = (cast < low) | (cast > high)
    return (
        f"has the value {np.broadcast_to(value, outside.shape)[outside][0]}, outside its space {space}"
        if outside.any()
        else None
    )
