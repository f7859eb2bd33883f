"""Finds the env in the user's file or module, and calls its factory."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import is_dataclass
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper
from pettingzoo.utils.conversions import aec_to_parallel_wrapper
from pydantic import BaseModel

from marl.env.adapters import is_env, is_rllib_class
from marl.errors import MarlError
from marl.spaces.seat_spaces import find_mask

_USUAL_NAMES = ("parallel_env", "env", "raw_env")
_CONFIG_NAMES = ("config", "env_config", "cfg")
_LIBRARIES = ("pettingzoo.utils", "gymnasium.", "gym.", "ray.rllib.env.", "supersuit.", "stable_baselines3.")
_WRAPPERS = (gymnasium.Wrapper, BaseWrapper, BaseParallelWrapper)


def build(found: Any, reference: str, kwargs: dict[str, Any]) -> Any:
    """A new env from what `reference` names, which is a factory or a module that offers one."""
    factory = _factory_in(found, reference) if isinstance(found, ModuleType) else found
    if not callable(factory):
        raise MarlError(f"{reference} is a {type(factory).__name__}. Name the class or function that makes the env.")
    if not (isinstance(found, ModuleType) and callable(in_turns := vars(found).get("env")) and factory is not in_turns):
        return _call(factory, kwargs)
    # Board games often copy the line `parallel_env = parallel_wrapper_fn(env)`, which cannot work for them.
    try:
        env = _call(factory, kwargs)
    except AssertionError as error:
        if "is_parallelizable" not in str(error):
            raise
        return _call(in_turns, kwargs)
    return env.aec_env if isinstance(env, aec_to_parallel_wrapper) and _has_waiting_agents(env) else env


def _has_waiting_agents(env: Any) -> bool:
    """Whether an episode opens with an agent whose mask allows nothing, since it is not its turn."""
    observations, infos = env.reset(seed=1)
    masks = [find_mask(observations[agent], infos.get(agent)) for agent in observations]
    return any(isinstance(mask, np.ndarray | list) and not np.any(mask) for mask in masks)


def _call(factory: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    """Call the factory with `kwargs`. One that takes only a config, as in RLlib, gets them as that config."""
    parameters = list(inspect.signature(factory, annotation_format=Format.FORWARDREF).parameters.values())
    named = [own for own in parameters if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]
    if len(named) != 1 or (only := named[0]).name not in _CONFIG_NAMES or only.name in kwargs:
        return factory(**kwargs)
    is_needed = only.default is only.empty or (only.default is None and is_rllib_class(factory))
    takes_keywords = any(own.kind is own.VAR_KEYWORD for own in parameters)
    if not is_needed and (takes_keywords or not kwargs):
        return factory(**kwargs)
    kind: Any = only.annotation
    is_record = isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, BaseModel))
    return factory(**{only.name: kind(**kwargs) if is_record else dict(kwargs)})


def _factory_in(module: ModuleType, reference: str) -> Callable[..., Any]:
    """The function with a usual name, or else the module's one env class."""
    for name in _USUAL_NAMES:
        if callable(factory := vars(module).get(name)):
            return factory
    named = {own: name for name, own in vars(module).items() if isinstance(own, type) and _is_env_class(own)}
    classes = [own for own in named if own.__module__ == module.__name__] or list(named)
    classes = [own for own in classes if issubclass(own, ParallelEnv | AECEnv | gymnasium.Env)] or classes
    if len(classes) == 1:
        return classes[0]
    if classes:
        choices = ", ".join(f"{reference}:{named[own]}" for own in classes)
        raise MarlError(f"{reference} has several env classes. Name one: {choices}")
    raise MarlError(
        f"{reference} should offer an env class, or a function parallel_env() or env(), or be named as FILE.py:factory."
    )


def _is_env_class(own: type) -> bool:
    is_base = inspect.isabstract(own) or own.__module__.startswith(_LIBRARIES)
    return is_env(own) and not (is_base or issubclass(own, _WRAPPERS))
