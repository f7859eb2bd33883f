"""Multi-agent envs that are not PettingZoo's, as PettingZoo envs: RLlib's dicts by agent, and Gymnasium's tuples."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from marl.env.conventions import (
    ByAgent,
    StepResult,
    as_reward,
    by_agent,
    checked_space,
    five_values,
    observations_by_agent,
    resetter,
    space_of,
    state_of,
)
from marl.errors import UnfitEnvError, brief
from marl.spaces.seat_spaces import MASK_KEY

_AGENT_LISTS = ("possible_agents", "agents", "_agent_ids", "agent_ids", "action_spaces")
_AGENT_COUNTS = ("n_agents", "num_agents", "n_players", "controlled_vehicles")


def is_env(value: Any) -> bool:
    """Whether an object or a class has the methods of an env."""
    return all(callable(getattr(value, method, None)) for method in ("reset", "step"))


def is_rllib_class(value: Any) -> bool:
    """Whether `value` is a subclass of RLlib's MultiAgentEnv. It goes by the name, so that Ray is not imported."""
    return any(base.__name__ == "MultiAgentEnv" for base in getattr(value, "__mro__", ()))


def adapt(env: Any, splits_tuples: bool) -> Any:
    """A PettingZoo env for any multi-agent env, and a Gymnasium env for one of a single agent."""
    if isinstance(env, ParallelEnv | AECEnv):
        return env
    if splits_tuples and _has_tuples_by_agent(env):
        return SimultaneousEnv(_TupleEnv(env))
    if movers := _first_movers(env):
        agents = _declared_agents(env)
        agents = agents if set(movers) <= set(agents) else movers
        return TurnTakingEnv(env, agents) if len(movers) == 1 < len(agents) else SimultaneousEnv(env, agents)
    return env if isinstance(env, gymnasium.Env) else _PlainEnv(env)


def _inner(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def _has_tuples_by_agent(env: Any) -> bool:
    """Whether the env's spaces have a part for each agent. One agent may have Tuple spaces too, with one reward."""
    both = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    if not all(isinstance(space, Sequence) for space in both) or len(env.observation_space) != len(env.action_space):
        return False
    counts = [getattr(_inner(env), name, None) for name in _AGENT_COUNTS]
    counts = [len(count) if isinstance(count, list) else count for count in counts]
    if not isinstance(env.action_space, spaces.Tuple) or len(env.action_space) in counts:
        return True
    return np.ndim(reward := _trial_reward(env)) == 1 and len(reward) == len(env.action_space)


def _trial_reward(env: Any) -> Any:
    resetter(env)(1)
    env.action_space.seed(1)
    return five_values(env.step(env.action_space.sample()))[1]


def _declared_agents(env: Any) -> list[Hashable]:
    actions = getattr(env, "action_space", None)
    for names in (*(getattr(_inner(env), name, None) for name in _AGENT_LISTS), actions):
        if isinstance(names, list | tuple | set | Mapping) and names and all(isinstance(n, str | int) for n in names):
            return sorted(names, key=str) if isinstance(names, set) else list(names)
    return []


def _first_movers(env: Any) -> list[Hashable]:
    """The agents that act first in an env with dicts by agent; empty for any other env."""
    actions, agents = getattr(env, "action_space", None), _declared_agents(env)
    is_sure = (
        is_rllib_class(type(_inner(env)))
        or callable(actions)
        or (bool(agents) and not isinstance(actions, spaces.Space))
    )
    if isinstance(env, gymnasium.Env) and not (is_sure or agents):
        return []
    first = resetter(env)(1)[0]
    if is_sure:
        return list(observations_by_agent(first, "reset"))
    if not isinstance(first, Mapping):
        return []
    if isinstance(actions, spaces.Dict) and first.keys() == actions.keys():  # One agent's spaces may look the same.
        return list(first) if isinstance(_trial_reward(env), Mapping) else []
    seen = getattr(env, "observation_space", None)
    is_one_observation = isinstance(seen, Mapping) and first.keys() == seen.keys() != set(agents)
    return list(first) if first.keys() <= set(agents or first) and not is_one_observation else []


class Adapter:
    """What all adapters pass on from the env inside, which is `env`."""

    def __init__(self, env: Any) -> None:
        self.env, self._reset = env, resetter(env)
        self.metadata = dict(getattr(env, "metadata", None) or {})
        self.render_mode = getattr(env, "render_mode", None)

    @property
    def unwrapped(self) -> Any:
        return _inner(self.env)

    def state(self) -> Any:
        return state_of(self.env)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


class _PlainEnv(Adapter, gymnasium.Env[Any, Any]):
    """An env of one agent that has Gymnasium's methods without inheriting from its class."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space = space_of(env, "observation", "agent_0")
        self.action_space = space_of(env, "action", "agent_0")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        return self._reset(seed)

    def step(self, action: Any) -> Any:
        return five_values(self.env.step(action))


class _TupleEnv(Adapter):
    """An env with a tuple of observations and of actions, as one with dicts by `agent_0`, `agent_1` and so on."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.possible_agents = [f"agent_{number}" for number in range(len(env.action_space))]

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return checked_space(self.env.observation_space[self.possible_agents.index(agent)], "observation", agent)

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return checked_space(self.env.action_space[self.possible_agents.index(agent)], "action", agent)

    def reset(self, seed: int | None = None) -> tuple[ByAgent, ByAgent]:
        observations, info = self._reset(seed)
        self._actions: ByAgent = dict.fromkeys(self.possible_agents)
        return self._named(observations, "reset", "observations"), self._infos(info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        self._actions |= actions  # The env needs an action for a finished agent too, which repeats its last.
        observations, rewards, terminated, truncated, info = five_values(self.env.step(tuple(self._actions.values())))
        if np.ndim(rewards) == 0 and isinstance(info, Mapping):
            rewards = info.get("agents_rewards", rewards)  # highway-env returns their mean.
        outcomes = {"rewards": rewards, "terminations": terminated, "truncations": truncated}
        shared = {name: [own] * len(self._actions) for name, own in outcomes.items() if np.isscalar(own)}
        named = [self._named(own, "step", name) for name, own in (outcomes | shared).items()]
        return self._named(observations, "step", "observations"), *named, self._infos(info)

    def _named(self, values: Any, method: str, name: str) -> ByAgent:
        count = len(self.possible_agents)
        if not isinstance(values, Sequence | np.ndarray) or len(values) != count:
            raise UnfitEnvError(f"{method}() gave the {name} {brief(values)}. Return one for each of {count} agents.")
        return dict(zip(self.possible_agents, values, strict=True))

    def _infos(self, info: Any) -> ByAgent:
        if isinstance(info, Sequence):
            return self._named(info, "step", "infos")
        if info and MASK_KEY in info:
            masks = self._named(info[MASK_KEY], "step", "action masks")
            return {agent: info | {MASK_KEY: mask} for agent, mask in masks.items()}
        return dict.fromkeys(self.possible_agents, info or {})


class _DictAdapter(Adapter):
    """Drives an env with dicts by agent, in which the agents that get an observation are the next to act."""

    def __init__(self, env: Any, agents: list[Hashable] | None = None) -> None:
        super().__init__(env)
        self.possible_agents = agents or env.possible_agents

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        return space_of(self.env, "observation", agent)

    def action_space(self, agent: Hashable) -> spaces.Space[Any]:
        return space_of(self.env, "action", agent)

    def _begin(self, seed: int | None) -> None:
        observations, infos = self._reset(seed)
        self._observations: ByAgent = {}
        self._infos: ByAgent = {}
        self._finished: set[Hashable] = set()
        self._keep(observations_by_agent(observations, "reset"), infos or {})

    def _play(self, actions: ByAgent, agents: list[Hashable]) -> StepResult:
        observations, _, terminations, truncations, infos = result = by_agent(self.env.step(actions), agents)
        self._finished |= {agent for flags in (terminations, truncations) for agent in flags if flags[agent]}
        self._keep(observations, infos)
        if not self._movers and not self._finished.issuperset(agents):
            raise UnfitEnvError(
                "step() gave no observation for an agent that can act, and did not end the episode. "
                "Return the next agent's observation, or set terminations['__all__']."
            )
        return result

    def _keep(self, observations: ByAgent, infos: ByAgent) -> None:
        self._observations |= observations
        self._infos |= {agent: infos.get(agent, {}) for agent in observations}
        self._movers = [agent for agent in observations if agent not in self._finished]


class SimultaneousEnv(_DictAdapter, ParallelEnv):  # type: ignore[misc]
    """A parallel env. An agent that is not asked to act sees its last observation, and its action is dropped."""

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        self._begin(seed)
        self.agents = self._movers[:]
        return dict(self._observations), dict(self._infos)

    def step(self, actions: ByAgent) -> StepResult:
        _, rewards, terminations, truncations, _ = self._play({own: actions[own] for own in self._movers}, self.agents)
        everyone = list(dict.fromkeys(self.agents + self._movers))
        self.agents = [agent for agent in everyone if agent not in self._finished]
        return (
            {agent: self._observations[agent] for agent in everyone},
            dict.fromkeys(everyone, 0.0) | dict(rewards),
            dict.fromkeys(everyone, False) | dict(terminations),
            dict.fromkeys(everyone, False) | dict(truncations),
            {agent: self._infos[agent] for agent in everyone},
        )


class TurnTakingEnv(_DictAdapter, AECEnv):  # type: ignore[misc]
    """An AEC env. Agents that are asked at once choose in turn, without seeing each other's choices."""

    def observe(self, agent: Hashable) -> Any:
        is_waiting = agent not in self._movers and hasattr(self.env, "observe")
        return self.env.observe(agent) if is_waiting else self._observations.get(agent)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._begin(seed)
        self.agents, self._chosen = self.possible_agents[:], dict[Hashable, Any]()
        self._skip_agent_selection = None
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self._select()

    def step(self, action: Any) -> None:
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        self._chosen[mover], self._cumulative_rewards[mover] = action, 0.0
        self._clear_rewards()
        if len(self._chosen) == len(self._movers):
            chosen, self._chosen = self._chosen, {}
            observations, rewards, terminations, truncations, _ = self._play(chosen, self.agents)
            if strangers := [own for own in (*observations, *rewards) if own not in self.possible_agents]:
                raise UnfitEnvError(f"step() named the agent {strangers[0]!r}. List every agent in possible_agents.")
            for agent in self.agents:
                self.rewards[agent] = as_reward(rewards.get(agent, 0.0), agent)
                self.terminations[agent] = bool(terminations.get(agent))
                self.truncations[agent] = bool(truncations.get(agent))
            self._accumulate_rewards()
        self._select()

    def _select(self) -> None:
        self.infos = {agent: self._infos.get(agent, {}) for agent in self.agents}
        self.agent_selection = next((agent for agent in self._movers if agent not in self._chosen), self.agents[0])
        self._deads_step_first()
