"""The ways in which envs spell `reset`, `step` and their spaces, each turned into today's PettingZoo form."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.errors import UnfitEnvError, brief

ALL = "__all__"
"""RLlib's key for an ending that holds for every agent."""

type ByAgent = dict[Any, Any]
type StepResult = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]


def _reset_parameters(env: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(env.reset, annotation_format=Format.FORWARDREF).parameters


def takes_seed(env: Any) -> bool:
    """Whether the env's `reset` has a `seed` argument."""
    parameters = _reset_parameters(env)
    return "seed" in parameters or any(own.kind is own.VAR_KEYWORD for own in parameters.values())


def resetter(env: Any) -> Callable[[int | None], tuple[Any, Any]]:
    """A function from a seed to the env's first observation and info, also for a `reset` of the older API."""
    options, is_seeded = _reset_parameters(env).get("options"), takes_seed(env)
    required = {"options": None} if options and options.default is options.empty else {}

    def reset(seed: int | None) -> tuple[Any, Any]:
        if not is_seeded and seed is not None and callable(getattr(env, "seed", None)):
            env.seed(seed)
        result = env.reset(seed=seed, **required) if is_seeded else env.reset(**required)
        return result if _has_info(result) else (result, {})

    return reset


def _has_info(result: Any) -> bool:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        return False
    info = result[1]
    return info is None or isinstance(info, Mapping) or (isinstance(info, list) and all(map(_is_dict, info)))


def _is_dict(value: Any) -> bool:
    return isinstance(value, Mapping)


def five_values(result: Any) -> tuple[Any, ...]:
    """What `step` returned, as observation, reward, terminated, truncated and info. The older API has one `done`."""
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        raise UnfitEnvError(
            f"step() gave {brief(result)}. It must return (observations, rewards, terminations, truncations, infos)."
        )
    if len(result) == 5:
        return tuple(result)
    observation, reward, done, info = result
    is_cut = _is_dict(info) and info.get("TimeLimit.truncated")
    return (observation, reward, False, done, info) if is_cut else (observation, reward, done, False, info)


def by_agent(result: Any, agents: Iterable[Hashable]) -> StepResult:
    """What a multi-agent `step` returned, as five dicts. `__all__`, or one value for all, is given to each agent."""
    if type(result) is tuple and len(result) == 5:
        observations, rewards, terminations, truncations, infos = result
        are_dicts = (
            type(observations) is type(rewards) is type(terminations) is type(truncations) is type(infos) is dict
        )
        if are_dicts and ALL not in terminations and ALL not in truncations:
            return result
    observations, rewards, terminations, truncations, infos = five_values(result)
    everyone = list(dict.fromkeys([*agents, *observations_by_agent(observations, "step")]))
    return (
        observations,
        _for_each(rewards, everyone, "rewards"),
        _flags(_for_each(terminations, everyone, "terminations"), everyone),
        _flags(_for_each(truncations, everyone, "truncations"), everyone),
        infos if _is_dict(infos) else {},
    )


def observations_by_agent(observations: Any, method: str) -> Any:
    """The observations that `method` returned, which must be a dict."""
    if not _is_dict(observations):
        raise UnfitEnvError(
            f"{method}() gave the observations {brief(observations)}. It must return a dict with one for each agent."
        )
    return observations


def _for_each(values: Any, agents: list[Hashable], name: str) -> Any:
    if _is_dict(values):
        return values
    if not isinstance(values, int | float | np.generic):
        raise UnfitEnvError(f"step() gave the {name} {brief(values)}. It must return a dict with one for each agent.")
    return dict.fromkeys(agents, values)


def _flags(flags: ByAgent, agents: list[Hashable]) -> ByAgent:
    return dict.fromkeys(agents, True) if flags.get(ALL) else {key: flags[key] for key in flags if key != ALL}


def as_reward(reward: Any, agent: Hashable) -> float:
    """A reward as a float. An array or a list of one number counts as that number."""
    try:
        return float(reward)
    except TypeError, ValueError:
        if not _is_dict(reward) and np.size(reward) == 1 and np.asarray(reward).dtype.kind in "biuf":
            return float(np.ravel(reward)[0])
    raise UnfitEnvError(
        f"step() gave '{agent}' the reward {brief(reward)}, which is not one number. Return one float for each agent. "
        "A Gymnasium env of several agents needs Tuple spaces with a list of rewards, or dicts by agent."
    )


def space_of(env: Any, kind: str, agent: Hashable) -> spaces.Space[Any]:
    """An agent's `observation` or `action` space: from a method, a dict by agent, or one space for all agents."""
    space, table = getattr(env, f"{kind}_space", None), None
    if callable(space):
        space = space(agent)
    else:
        table = getattr(getattr(env, "unwrapped", env), f"{kind}_spaces", None)
    for holder in (table, space):
        if isinstance(holder, Mapping) and agent in holder.keys():  # noqa: SIM118 - for a space, `in` tests a sample
            space = holder[agent]
            break
    if space is None and hasattr(env, f"get_{kind}_space"):  # RLlib's name for the method.
        with suppress(TypeError, LookupError):
            space = getattr(env, f"get_{kind}_space")(agent)
    return checked_space(space, kind, agent)


def checked_space(space: Any, kind: str, agent: Hashable) -> spaces.Space[Any]:
    """`space`, which must be one of Gymnasium's. A plain dict of spaces counts as a Dict."""
    if isinstance(space, dict) and space:
        return spaces.Dict({key: checked_space(inner, kind, agent) for key, inner in space.items()})
    if isinstance(space, spaces.Space):
        return space
    is_old = type(space).__module__.startswith("gym.")
    mend = "Import gymnasium in place of gym." if is_old else f"Define {kind}_space(self, agent) to return one."
    raise UnfitEnvError(f"the {kind} space of '{agent}' is {brief(space)}, which is not a Gymnasium space. {mend}")


def state_of(env: Any) -> Any:
    """What the env's `state()` gives. An attribute of that name is the env's own business, and no global state."""
    if not callable(getattr(getattr(env, "unwrapped", env), "state", None)):
        raise NotImplementedError
    return env.state() if hasattr(env, "state") else env.unwrapped.state()
