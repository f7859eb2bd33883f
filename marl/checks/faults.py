"""Looks for the faults of an env that raise nothing, and only show as an agent that does not learn."""

import io
import warnings
from contextlib import closing, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from math import prod
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import check_env
from pettingzoo import AECEnv
from pettingzoo.test import api_test, parallel_api_test

from marl.env.adapters import Adapter
from marl.env.catalog import make_env
from marl.env.games import ACTING, Game, game_of
from marl.env.generators import GlobalGenerators
from marl.env.spec import GameSpec
from marl.errors import brief, playing
from marl.pipeline.settings import PipelineSettings
from marl.probing.pace import paced

_STEPS = 300
_API_CYCLES, _API_SECONDS = 100, 1.0
_LARGEST_PLACEHOLDER = 16
"""The most numbers in a constant observation that may just fill the space of a game with one state."""


@dataclass
class Findings:
    """Faults spoil learning. Notes are worth knowing, and may well be intended."""

    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class _Trace:
    """A summary of random play. Steps and observations are kept as hashes, since pictures are large."""

    steps: list[int] = field(default_factory=list)
    observations: dict[str, set[int]] = field(default_factory=dict)
    has_rewards: bool = False

    def matches(self, other: _Trace) -> bool:
        """Whether the two traces agree as far as both go."""
        return all(own == its for own, its in zip(self.steps, other.steps, strict=False))


def find_faults(game: GameSpec, pipeline: PipelineSettings) -> Findings:
    """Play at random with one seed twice, with another, and beside a second copy. Then run the library's API test."""
    findings = Findings(notes=list(game.notes))
    rules = pipeline.model_copy(update={"sticky_actions": 0.0})
    first, again, other = (_trace(game, rules, seed) for seed in (1, 1, 2))
    has_rewards, steps = first.has_rewards or other.has_rewards, len(first.steps) + len(other.steps)

    blind = [
        agent for agent, seen in first.observations.items() if len(seen | other.observations.get(agent, seen)) == 1
    ]
    if blind:
        size = max(sum(prod(leaf.shape) for leaf in game.agent_spaces[agent].leaves) for agent in blind)
        # An agent may rightly see nothing, as in a matrix game or as the first mover, or seldom see anything.
        is_intended = (
            size == 1 or (has_rewards and size <= _LARGEST_PLACEHOLDER) or len(blind) < len(first.observations)
        )
        (findings.notes if is_intended else findings.faults).append(
            f"the observation of '{blind[0]}'{f' and {len(blind) - 1} more' * (len(blind) > 1)} never changes in "
            f"{steps} steps of random play, so it cannot react."
        )
    if game.draws_globally:
        findings.notes.append(
            "the env draws from Python's or numpy's global generator. marl seeds one for each copy, so runs repeat. "
            "For other trainers, draw from a generator that reset(seed=...) seeds."
        )
    if not first.matches(again):
        findings.notes.append(
            "the seed has no effect: the same seed and actions gave different episodes. The env can be trained on, but "
            "runs do not repeat. For that, draw from a generator that reset(seed=...) seeds."
        )
    elif not game.family.has_fast_path and not first.matches(_trace(game, rules, 1, has_neighbour=True)):
        findings.faults.append(
            "copies of the env share state: one plays differently while another is stepped. Keep the state in "
            "attributes that __init__ or reset() makes, and not in the class or the module."
        )
    elif first.matches(other):
        variety = "sticky actions vary the games" if pipeline.sticky_actions else "greedy players replay one game"
        findings.notes.append(f"the seed has no effect: two seeds gave the same episodes, so {variety}.")
    if not has_rewards:
        findings.notes.append(f"random play earned no reward in {steps} steps, so learning may be slow to start.")
    findings.notes += _test_api(game)
    return findings


def _test_api(game: GameSpec) -> list[str]:
    """A note if the env fails its library's API test. What matters to marl has been validated in the probe."""
    env = make_env(game.env, game.wrappers)
    cycles = int(np.clip(_API_SECONDS / max(game.step_seconds, 1e-6), 2, _API_CYCLES))
    with closing(env), redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), GlobalGenerators(1):
        try:
            if not isinstance(env, Adapter):
                _run_api_test(env, cycles)
        except Exception as error:
            library = "Gymnasium" if isinstance(env, gymnasium.Env) else "PettingZoo"
            reason = f": {brief(str(error))}" if str(error) else ""
            return [f"{library}'s API test fails{reason}. That does not affect marl, but may affect other trainers."]
    return []


def _run_api_test(env: Any, cycles: int) -> None:
    if isinstance(env, gymnasium.Env):
        check_env(env, skip_render_check=True, skip_close_check=True)
    else:
        (api_test if isinstance(env, AECEnv) else parallel_api_test)(env, num_cycles=cycles)


def _trace(game: GameSpec, pipeline: PipelineSettings, seed: int, has_neighbour: bool = False) -> _Trace:
    """The trace of one copy. A neighbour is a second copy, which takes a step after each of the first's."""

    def new_copy() -> closing[Game]:
        return closing(game_of(make_env(game.env, game.wrappers), pipeline, game.agent_spaces))

    trace, agents, spaces = _Trace(), list(game.agent_spaces), list(game.agent_spaces.values())
    neighbours_generators = GlobalGenerators(seed + 1)
    with playing(game.env.id), GlobalGenerators(seed), new_copy() as copy:
        with neighbours_generators:
            neighbour = new_copy() if has_neighbour else nullcontext()
        with neighbour as second:
            beside = second and game.random_play(second, seed + 1)
            for seen in paced(game.random_play(copy, seed), _STEPS, game.env.id, game.minutes):
                hashes = []
                for step in seen:
                    digest = 0
                    if step.status == ACTING:
                        leaves = spaces[step.seat].leaves
                        digest = hash(tuple(np.asarray(leaf.pick(step.observation)).tobytes() for leaf in leaves))
                        trace.observations.setdefault(agents[step.seat], set()).add(digest)
                    hashes.append((step.seat, step.status, step.reward, digest))
                    trace.has_rewards |= bool(step.reward)
                trace.steps.append(hash(tuple(hashes)))
                if beside:
                    with neighbours_generators:
                        next(beside)
    return trace
