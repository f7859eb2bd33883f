"""Small envs with action masks and a known optimal policy, for a single agent and for a team."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

LENGTH, TEAM_LENGTH, DIGITS = 3, 2, 4


class Lock(gymnasium.Env[Any, Any]):
    """Enter the digit shown, three times running. Only the last step pays: 1 if the lock opens.

    On each step one wrong digit is masked, and entering it raises an error. Random play opens the lock once in 27.
    """

    def __init__(self) -> None:
        self.observation_space = _with_mask(spaces.MultiDiscrete([DIGITS, LENGTH + 1, 2]))
        self.action_space = spaces.Discrete(DIGITS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start a new combination."""
        super().reset(seed=seed)
        self._entered, self._all_right = 0, True
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Enter a digit."""
        _check_legal(action, self._masked)
        self._all_right &= bool(action == self._digit)
        self._entered += 1
        is_last = self._entered == LENGTH
        return self._observe(), float(is_last and self._all_right), is_last, False, {}

    def _observe(self) -> dict[str, Any]:
        self._digit, self._masked = self.np_random.permutation(DIGITS)[:2].tolist()
        return _observation([self._digit, self._entered, self._all_right], self._masked)


class TeamLock(ParallelEnv):  # type: ignore[misc]
    """Two agents are shown two digits and must enter one each, twice running. The last step pays 1 if they did.

    Nothing says who takes which, so they must agree on a convention. Each agent has a different wrong digit masked,
    and entering it raises an error. Random play opens the lock 4 times in 81.
    """

    def __init__(self) -> None:
        self.metadata, self.possible_agents = {"name": "team_lock"}, ["agent_0", "agent_1"]
        self._observations = _with_mask(spaces.MultiDiscrete([DIGITS, DIGITS, TEAM_LENGTH + 1, 2]))
        self._actions, self._rng = spaces.Discrete[Any](DIGITS), np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        """The two digits, the steps so far, whether all were right, and the mask."""
        return self._observations

    def action_space(self, agent: str) -> Any:
        """A digit."""
        return self._actions

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """Start a new combination."""
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self.agents, self._entered, self._all_right = [*self.possible_agents], 0, True
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[Any, ...]:
        """Enter both agents' digits."""
        for agent, masked in self._masked.items():
            _check_legal(actions[agent], masked)
        self._all_right &= sorted(actions.values()) == self._digits
        self._entered += 1
        is_last = self._entered == TEAM_LENGTH
        self.agents = [] if is_last else self.agents
        outcome: tuple[Any, ...] = float(is_last and self._all_right), is_last, False, {}
        return self._observe(), *(dict.fromkeys(self.possible_agents, value) for value in outcome)

    def _observe(self) -> dict[str, Any]:
        digits = self._rng.permutation(DIGITS).tolist()
        self._digits, self._masked = sorted(digits[:2]), dict(zip(self.possible_agents, digits[2:], strict=True))
        shown = [*self._digits, self._entered, self._all_right]
        return {agent: _observation(shown, masked) for agent, masked in self._masked.items()}


class FadingLock(gymnasium.Env[Any, Any]):
    """A digit is shown on the first of three steps, and entering it on the last pays 1.

    Until then only 0 is legal, so that no action can hold the digit. Without memory, the lock opens once in 3.
    """

    def __init__(self) -> None:
        self.observation_space = _with_mask(spaces.MultiDiscrete([DIGITS + 1, LENGTH + 1]))
        self.action_space = spaces.Discrete(DIGITS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Draw the digit, and a wrong one to mask."""
        super().reset(seed=seed)
        self._entered, (self._digit, self._masked) = 0, self.np_random.permutation(DIGITS)[:2].tolist()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Wait, or enter the digit."""
        if not self._observe()["action_mask"][action]:
            raise ValueError(f"the action {action} was masked")
        self._entered += 1
        is_last = self._entered == LENGTH
        return self._observe(), float(is_last and action == self._digit), is_last, False, {}

    def _observe(self) -> dict[str, Any]:
        seen = _observation([DIGITS if self._entered else self._digit, self._entered], self._masked)
        return seen if self._entered == LENGTH - 1 else seen | {"action_mask": np.eye(DIGITS, dtype=np.int8)[0]}


class TeamFadingLock(ParallelEnv):  # type: ignore[misc]
    """Two agents have a `FadingLock` each, and both earn the share of the locks that open."""

    def __init__(self) -> None:
        self.metadata, self.possible_agents = {"name": "team_fading_lock"}, ["agent_0", "agent_1"]
        self._locks = {agent: FadingLock() for agent in self.possible_agents}

    def observation_space(self, agent: str) -> Any:
        """That of the agent's lock."""
        return self._locks[agent].observation_space

    def action_space(self, agent: str) -> Any:
        """A digit."""
        return self._locks[agent].action_space

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """Start both locks."""
        self.agents, seeds = [*self.possible_agents], [None, None] if seed is None else [2 * seed, 2 * seed + 1]
        seen = {agent: self._locks[agent].reset(seed=own)[0] for agent, own in zip(self.agents, seeds, strict=True)}
        return seen, {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[Any, ...]:
        """Step both locks."""
        seen, rewards, ends, *_ = zip(*(lock.step(actions[own]) for own, lock in self._locks.items()), strict=True)
        agents, self.agents = self.agents, [] if ends[0] else self.agents
        outcome: tuple[Any, ...] = sum(rewards) / 2, ends[0], False, {}
        return dict(zip(agents, seen, strict=True)), *(dict.fromkeys(agents, value) for value in outcome)


def _with_mask(space: spaces.Space[Any]) -> spaces.Dict:
    return spaces.Dict(observation=space, action_mask=spaces.MultiBinary(DIGITS))


def _observation(shown: list[Any], masked: int) -> dict[str, Any]:
    return {"observation": np.array(shown), "action_mask": (np.arange(DIGITS) != masked).astype(np.int8)}


def _check_legal(action: Any, masked: int) -> None:
    if action == masked:
        raise ValueError(f"the action {action} was masked")
