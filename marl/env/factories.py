"""Finds the env in the user's file or module, and calls its factory."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from marl.env.adapters import is_env
from marl.errors import MarlError

_USUAL_NAMES = ("parallel_env", "env", "raw_env")
_LIBRARIES = ("pettingzoo.utils", "gymnasium.", "gym.", "ray.rllib.env.", "supersuit.", "stable_baselines3.")
_WRAPPERS = (gymnasium.Wrapper, BaseWrapper, BaseParallelWrapper)


def build(found: Any, reference: str, kwargs: dict[str, Any]) -> Any:
    """A new env from what `reference` names, which is a factory or a module that offers one."""
    factory = _factory_in(found, reference) if isinstance(found, ModuleType) else found
    if not callable(factory):
        raise MarlError(f"{reference} is a {type(factory).__name__}. Name the class or function that makes the env.")
    try:
        return _call(factory, kwargs)
    except AssertionError as error:
        # Board games often copy the line `parallel_env = parallel_wrapper_fn(env)`, which cannot work for them.
        if "is_parallelizable" in str(error) and isinstance(found, ModuleType) and callable(vars(found).get("env")):
            return _call(found.env, kwargs)
        raise


def _call(factory: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    """Call the factory with keyword arguments, or with one dict of them if it takes only a config, as in RLlib."""
    match list(inspect.signature(factory).parameters.values()):
        case [only] if only.name in ("config", "env_config") and only.name not in kwargs:
            if only.kind is not only.VAR_KEYWORD and (kwargs or only.default is only.empty):
                return factory(dict(kwargs))
    return factory(**kwargs)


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
