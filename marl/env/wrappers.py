"""Puts on SuperSuit's and PettingZoo's wrappers by name, and takes off those that only cost time."""

import importlib
import importlib.util
import re
from operator import attrgetter
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, aec_to_parallel, parallel_to_aec, wrappers
from pettingzoo.utils.conversions import aec_to_parallel_wrapper

from marl.errors import MarlError, choose, user_code

_SUPERSUIT_NAME = re.compile(r"[a-z_]+_v\d")
_CHECKS = (wrappers.OrderEnforcingWrapper, wrappers.AssertOutOfBoundsWrapper, wrappers.TerminateIllegalWrapper)


def wrap(env: Any, name: str, **arguments: Any) -> Any:
    """`env` inside the wrapper called `name`."""
    known = _installed()
    if _SUPERSUIT_NAME.fullmatch(name) and not importlib.util.find_spec("supersuit"):
        raise MarlError(f"the wrapper '{name}' needs the extra 'supersuit': pip install '.[supersuit]'")
    name = choose("wrapper", name, known)
    is_parallel = isinstance(env, ParallelEnv)
    arguments = {key: _with_tuples(value) for key, value in arguments.items()}
    # PettingZoo has many wrappers twice, and either name stands for the one that fits this env.
    twins = [other for other in known if other.replace("Parallel", "") == name.replace("Parallel", "")]
    wrapper = known[next((twin for twin in twins if ("Parallel" in twin) == is_parallel), name)]
    with user_code(f"the wrapper {name}"):
        if name == "frame_skip_v0" and not hasattr(env.unwrapped, "np_random"):
            env.unwrapped.np_random = seeding.np_random(0)[0]  # It reads this even for a fixed skip.
        if is_parallel and isinstance(wrapper, type) and issubclass(wrapper, AECEnv):
            return aec_to_parallel(wrapper(parallel_to_aec(env), **arguments))
        if name == "black_death_v3":
            return _BlackDeath(env) if is_parallel else parallel_to_aec(_BlackDeath(aec_to_parallel(env)))
        return wrapper(env, **arguments)


def without_checks(env: Any) -> Any:
    """The env inside PettingZoo's wrappers against misuse, which can halve its speed. For legal moves only."""
    while type(env) in _CHECKS:
        env = env.env
    return env


def without_waste(env: Any) -> Any:
    """`env`, changed to skip needless work if PettingZoo has made it parallel from an AEC env. For legal moves only."""
    conversion = env
    while isinstance(conversion, BaseParallelWrapper):
        conversion = conversion.env
    if type(conversion) is aec_to_parallel_wrapper:
        conversion.aec_env = _Unobserved(without_checks(conversion.aec_env))
    return env


class _Unobserved(wrappers.BaseWrapper):  # type: ignore[misc]
    """Leaves the observation out of `last`. The conversion would build one before each move, only to drop it."""

    # The conversion reads these for each pair of agents, and `__getattr__` is slow.
    agents, rewards = property(attrgetter("env.agents")), property(attrgetter("env.rewards"))

    def last(self, observe: bool = False) -> Any:
        return self.env.last(observe)


def _with_tuples(value: Any) -> Any:
    """`value` with its lists as tuples, which wrappers ask for and TOML does not have."""
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


class _BlackDeath(BaseParallelWrapper):  # type: ignore[misc]
    """Keeps dead agents in the episode, seeing zeros. SuperSuit's ends a step late, and never as a truncation."""

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self.agents = self.env.agents[:]
        return observations, infos

    def step(self, actions: dict[Any, Any]) -> tuple[dict[Any, Any], ...]:
        seen, rewards, terminations, truncations, infos = self.env.step({own: actions[own] for own in self.env.agents})
        agents, is_over = self.agents, not self.env.agents
        is_cut = is_over and any(truncations[agent] and not terminations[agent] for agent in truncations)
        self.agents = [] if is_over else agents
        return (
            {own: seen[own] if own in seen else np.zeros_like(self.observation_space(own).low) for own in agents},
            dict.fromkeys(agents, 0.0) | rewards,
            dict.fromkeys(agents, is_over and not is_cut),
            dict.fromkeys(agents, is_cut),
            {agent: {} for agent in agents} | infos,
        )


def _installed() -> dict[str, Any]:
    known = {name: getattr(wrappers, name) for name in wrappers.__all__}
    if importlib.util.find_spec("supersuit"):
        offered = vars(importlib.import_module("supersuit"))
        known |= {name: offered[name] for name in offered if _SUPERSUIT_NAME.fullmatch(name) and "vec" not in name}
    return known
