"""The action codec as a plain PettingZoo wrapper, for use with other trainers."""

from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from marl.errors import MarlError, choose
from marl.spaces.action_tree import ActionTree
from marl.spaces.codec import ActionCodec
from marl.spaces.seat_spaces import MASK_KEY


def flatten_actions(env: Any, form: Literal["joint", "branches"] = "joint", bins: int = 0) -> Any:
    """Wrap a parallel or AEC env so that each agent's action space is flat. The env still gets its own actions.

    Args:
        env: A PettingZoo env.
        form: `joint` gives one Discrete over all combinations, and `branches` a MultiDiscrete of all the parts.
            An `action_mask` in an observation or an info is converted to the form that the new space's `sample` takes.
        bins: Evenly spaced values for each number of a Box action.
    """
    if not isinstance(env, ParallelEnv | AECEnv):
        raise MarlError(f"flatten_actions needs a PettingZoo env, and got a {type(env).__name__}.")
    if bins == 1 or bins < 0:
        raise MarlError(f"bins should be 0 or at least 2, and is {bins}.")
    flattener = _Flattener(env, choose("form", form, ["joint", "branches"]) == "joint", bins)
    return _FlatTurns(env, flattener) if isinstance(env, AECEnv) else _FlatParallel(env, flattener)


class _Flattener:
    def __init__(self, env: Any, is_joint: bool, bins: int) -> None:
        self._env, self._is_joint, self._bins = env, is_joint, bins
        self._known: dict[Any, tuple[ActionCodec, spaces.Space[Any], spaces.Space[Any]]] = {}
        for agent in getattr(env, "possible_agents", ()):
            self.of(agent)

    def of(self, agent: Any) -> tuple[ActionCodec, spaces.Space[Any], spaces.Space[Any]]:
        """The agent's codec, action space and observation space. PettingZoo wants the same objects every time."""
        if agent not in self._known:
            tree = ActionTree.of(self._env.action_space(agent))
            if not (tree.count or self._bins):
                raise MarlError(f"the actions of '{agent}' are continuous, so flatten_actions needs `bins`.")
            codec = ActionCodec(tree, "joint" if self._is_joint else "branches", self._bins)
            actions = spaces.Discrete(codec.sizes[0]) if self._is_joint else spaces.MultiDiscrete(list(codec.sizes))
            seen = self._env.observation_space(agent)
            if isinstance(seen, spaces.Dict) and MASK_KEY in seen.spaces:
                rows = [spaces.Box(0, 1, (size,), np.int8) for size in codec.sizes]
                seen = spaces.Dict({**seen, MASK_KEY: rows[0] if self._is_joint else spaces.Tuple(rows)})
            self._known[agent] = codec, actions, seen
        return self._known[agent]

    def action(self, agent: Any, flat: Any) -> Any:
        codec = self.of(agent)[0]
        return codec.decode(int(np.ravel(flat)[0]) if codec.is_index else flat)

    def masked(self, agent: Any, holder: Any) -> Any:
        """An observation or an info, with any mask in it converted."""
        if not (isinstance(holder, dict) and MASK_KEY in holder):
            return holder
        codec = self.of(agent)[0]
        table = np.atleast_2d(codec.legal(holder[MASK_KEY])).astype(np.int8)
        if isinstance(holder[MASK_KEY], np.ndarray) and codec.tree.kind == "number":
            table *= holder[MASK_KEY].any()  # Off turn, nothing is legal.
        rows = tuple(row[:size] for row, size in zip(table, codec.sizes, strict=True))
        return holder | {MASK_KEY: rows[0] if self._is_joint else rows}

    def all_masked(self, holders: dict[Any, Any]) -> dict[Any, Any]:
        return {agent: self.masked(agent, holder) for agent, holder in holders.items()}


class _FlatSpaces:
    def __init__(self, env: Any, flattener: _Flattener) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._flattener = flattener

    def action_space(self, agent: Any) -> spaces.Space[Any]:
        return self._flattener.of(agent)[1]

    def observation_space(self, agent: Any) -> spaces.Space[Any]:
        return self._flattener.of(agent)[2]


class _FlatParallel(_FlatSpaces, BaseParallelWrapper):  # type: ignore[misc]
    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        return tuple(map(self._flattener.all_masked, self.env.reset(seed=seed, options=options)))

    def step(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        own = {agent: self._flattener.action(agent, flat) for agent, flat in actions.items()}
        observations, *rest, infos = self.env.step(own)
        return self._flattener.all_masked(observations), *rest, self._flattener.all_masked(infos)


class _FlatTurns(_FlatSpaces, BaseWrapper):  # type: ignore[misc]
    @property
    def infos(self) -> dict[Any, Any]:
        return self._flattener.all_masked(self.env.infos)

    def observe(self, agent: Any) -> Any:
        return self._flattener.masked(agent, self.env.observe(agent))

    def step(self, action: Any) -> None:
        self.env.step(None if action is None else self._flattener.action(self.agent_selection, action))
