"""One copy of an env behind one interface, whether its agents move together, take turns, or number one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from pettingzoo import AECEnv

from marl.env.conventions import (
    as_reward,
    by_agent,
    checked_space,
    five_values,
    observations_by_agent,
    resetter,
    state_of,
)
from marl.env.roster import Roster
from marl.errors import UnfitEnvError
from marl.pipeline.settings import PipelineSettings
from marl.spaces.seat_spaces import AgentSpaces

ABSENT, ACTING, TERMINATED, TRUNCATED = range(4)
_AEC_ATTRIBUTES = ("agents", "agent_selection", "_cumulative_rewards", "terminations", "truncations", "infos")


class AgentStep(NamedTuple):
    """What one agent receives in an env step. The reward is all that it has earned since it last acted."""

    seat: int
    status: int
    reward: float
    observation: Any = None  # None if the agent left without one.
    previous: Any = None  # The observation a frame before, if frames are max-pooled.
    info: Any = None


agent_step: Callable[[tuple[int, int, float, Any, Any, Any]], AgentStep] = partial(tuple.__new__, AgentStep)
"""Builds an AgentStep from all six fields, without the cost of a Python call."""


class Game(ABC):
    """One copy of an env. Its episode is over when a step leaves no agent ACTING."""

    emulator: Any = None
    """The Atari emulator inside, if there is one."""
    on_frame: Callable[[Sequence[Any]], Sequence[Any]] | None = None
    """For a game that is watched: takes the actions before each frame, and returns the actions to play."""

    @abstractmethod
    def reset(self, seed: int | None) -> list[AgentStep]:
        """Start an episode."""

    @abstractmethod
    def step(self, actions: Sequence[Any]) -> list[AgentStep]:
        """Play one env step. `actions` has the env's own action for each agent; only acting agents' are read."""

    def env_state(self) -> Any:
        """What the env's `state()` gives."""
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        """All that the rest of the episode depends on, in a game that can be saved whole."""
        raise NotImplementedError

    def restore(self, state: dict[str, Any]) -> list[AgentStep]:
        """Continue from a saved `state`, after a first `reset`."""
        raise NotImplementedError

    def console_returns(self, own_return: float) -> list[float]:
        """The returns of the console's seats at the end of an episode, given the first seat's return."""
        raise NotImplementedError

    def owed(self) -> dict[int, float]:
        """The rewards that agents who are waiting for their turn have earned since their last."""
        return {}

    def render(self) -> Any:
        """What the env's `render()` gives."""
        raise NotImplementedError

    def lives(self) -> list[int]:
        """Each player's lives, in an Atari game."""
        return self.emulator.allLives().tolist() if hasattr(self.emulator, "allLives") else [self.emulator.lives()]

    def cut(self, latest: list[AgentStep]) -> list[AgentStep]:
        """The step that gave `latest`, as it would be had the episode been truncated there."""
        return [step._replace(status=TRUNCATED) if step.status == ACTING else step for step in latest]

    def close(self) -> None:  # noqa: B027
        """Release what the env holds."""


class Joysticks:
    """Frame skip, no-op starts and sticky actions. Each agent's action sticks independently of the others'."""

    def __init__(self, pipeline: PipelineSettings) -> None:
        self._frames, self._stickiness = pipeline.frame_skip, pipeline.sticky_actions
        self._most_noops, self._rng = pipeline.noop_starts, np.random.default_rng(0)
        self._held: Sequence[Any] = ()
        self._delays: list[int] = []

    def reset(self, seed: int | None) -> None:
        """Forget the last episode's actions."""
        if seed is not None and (self._stickiness or self._most_noops):
            self._delays = []
            self._rng = np.random.default_rng([seed, 1])  # Not the stream that the env makes from this seed.
        self._held = ()

    def state(self) -> dict[str, Any]:
        """The generator, and the actions that may stick."""
        return {"rng": self._rng.bit_generator.state, "held": self._held, "delays": self._delays}

    def restore(self, state: dict[str, Any]) -> None:
        """Continue from a saved `state`."""
        self._rng.bit_generator.state, self._held, self._delays = state["rng"], state["held"], state["delays"]

    def idle_frames(self, noops: Sequence[Any]) -> list[Sequence[Any]]:
        """The frames of no-ops that begin an episode."""
        return [noops] * int(self._rng.integers(1, self._most_noops + 1)) if self._most_noops else []

    def frames(self, actions: Sequence[Any]) -> list[Sequence[Any]]:
        """The actions that are really played on each frame of a step."""
        if not self._stickiness:
            return [actions] * self._frames
        held = self._held if len(self._held) == len(actions) else actions
        if len(self._delays) < len(actions):
            self._delays = (self._rng.geometric(1 - self._stickiness, 64 * len(actions)) - 1).tolist()
        delays = [self._delays.pop() for _ in actions]
        frames: list[Sequence[Any]] = [actions] * self._frames
        for frame in range(min(max(delays), self._frames)):
            frames[frame] = [
                old if frame < delay and old is not None else new
                for old, new, delay in zip(held, actions, delays, strict=True)
            ]
        self._held = frames[-1]
        return frames


class _EnvGame(Game):
    def __init__(self, env: Any, seats: dict[str, AgentSpaces] | None) -> None:
        self.env, self.roster, self._reset = env, Roster(env, seats), resetter(env)
        self.emulator = getattr(env.unwrapped, "ale", None)

    def env_state(self) -> Any:
        return state_of(self.env)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class ParallelGame(_EnvGame):
    """A PettingZoo parallel env."""

    def __init__(self, env: Any, pipeline: PipelineSettings, seats: dict[str, AgentSpaces] | None) -> None:
        super().__init__(env, seats)
        self._joysticks, self._pools = Joysticks(pipeline), pipeline.max_pool
        self._live: dict[Hashable, int] = {}

    def reset(self, seed: int | None) -> list[AgentStep]:
        observations, infos = self._reset(seed)
        observations, infos = observations_by_agent(observations, "reset"), infos if isinstance(infos, dict) else {}
        self._joysticks.reset(seed)
        self.roster.keep(())
        self._live = {agent: self.roster.seat(agent) for agent in getattr(self.env, "agents", observations)}
        if idle := self._joysticks.idle_frames([None] * len(self.roster.names)):
            return self._play(idle, pools=False)
        live = self._live.items()
        return [agent_step((seat, ACTING, 0.0, observations.get(own), None, infos.get(own))) for own, seat in live]

    def step(self, actions: Sequence[Any]) -> list[AgentStep]:
        return self._play(self._joysticks.frames(actions), self._pools)

    def _play(self, frames: list[Sequence[Any]], pools: bool) -> list[AgentStep]:
        self.roster.keep(self._live)
        spaces, live = self.roster.spaces, self._live
        earned = dict.fromkeys(live, 0.0)
        seen: list[AgentStep] = []
        before: dict[Hashable, Any] = {}
        for left, held in enumerate(frames, start=1 - len(frames)):
            held = self.on_frame(held) if self.on_frame else held
            moves = {
                agent: spaces[seat].actions.noop() if held[seat] is None else held[seat] for agent, seat in live.items()
            }
            observations, rewards, terminations, truncations, infos = by_agent(self.env.step(moves), live)
            present = getattr(self.env, "agents", observations)
            for agent in tuple(live):  # The env may have changed `moves`.
                earned[agent] += as_reward(rewards.get(agent, 0.0), agent)
                cut = truncations.get(agent) and not terminations.get(agent)
                if cut or terminations.get(agent) or agent not in present:
                    final = observations.get(agent), before.get(agent) if cut else None, infos.get(agent)
                    seen.append(agent_step((live.pop(agent), TRUNCATED if cut else TERMINATED, earned[agent], *final)))
            for agent in present:
                is_new = agent not in earned and agent in observations
                if is_new and not (terminations.get(agent) or truncations.get(agent)):
                    live[agent], earned[agent] = self.roster.seat(agent), as_reward(rewards.get(agent, 0.0), agent)
            if not live:
                break
            if pools and left == -1:
                before = deepcopy(observations)
        seen += [
            agent_step((seat, ACTING, earned[agent], observations.get(agent), before.get(agent), infos.get(agent)))
            for agent, seat in live.items()
        ]
        return seen


class TurnGame(_EnvGame):
    """A PettingZoo AEC env."""

    def __init__(self, env: Any, seats: dict[str, AgentSpaces] | None) -> None:
        super().__init__(env, seats)
        self._mover, self._is_checked = 0, seats is not None
        self._live: dict[Hashable, int] = {}
        self._lingering: set[Hashable] = set()
        """The agents that have finished, and that the env has kept in `agents`."""

    def reset(self, seed: int | None) -> list[AgentStep]:
        self._reset(seed)
        self._live, self._lingering = {}, set()
        if not self._is_checked and (missing := [name for name in _AEC_ATTRIBUTES if not hasattr(self.env, name)]):
            older = " PettingZoo has split `dones` into those two flags." * hasattr(self.env.unwrapped, "dones")
            raise UnfitEnvError(f"reset() must set self.{', self.'.join(missing)}, as in any AECEnv.{older}")
        return self.until_a_turn()

    def step(self, actions: Sequence[Any]) -> list[AgentStep]:
        self.env.step((self.on_frame(actions) if self.on_frame else actions)[self._mover])
        return self.until_a_turn()

    def over(self, env: Any) -> TurnGame:
        """This game at the same point, played on in `env`, which is a copy of its own. It cannot be reset."""
        twin = object.__new__(TurnGame)
        vars(twin).update(vars(self), env=env, _live=self._live.copy(), _lingering=self._lingering.copy(), _reset=None)
        return twin

    def until_a_turn(self) -> list[AgentStep]:
        """Step past the agents that are done, whose last rewards come this way, up to one that must act."""
        env, seen, passed = self.env, [], []
        self.roster.keep(self._live)
        while present := env.agents:
            agent = env.agent_selection
            seat = self._live[agent] = self.roster.seat(agent)
            observation, reward, terminated, truncated, info = env.last()
            if not (terminated or truncated):
                self._mover = seat
                self._lingering.discard(agent)
                seen.append(agent_step((seat, ACTING, as_reward(reward, agent), observation, None, info)))
                break
            del self._live[agent]
            if agent not in self._lingering:
                seen.append(self._final(agent, terminated, reward, observation, info))
            terminations, truncations = env.terminations, env.truncations
            if all(terminations[own] or truncations[own] for own in present):
                # The episode is over, so the turns of `step(None)`, which many envs get wrong, are not needed.
                for own in present:
                    self._live.pop(own, None)
                    if own != agent and own not in self._lingering:
                        owed = env._cumulative_rewards[own]
                        seen.append(self._final(own, terminations[own], owed, env.observe(own), env.infos[own]))
                self._lingering.update(present)
                env.unwrapped._skip_agent_selection = None  # Those turns would have cleared it, and `reset` does not.
                break
            if agent in passed:
                raise UnfitEnvError(
                    f"'{agent}' has finished, and is still selected after step(None). "
                    "For a finished agent, step() must call self._was_dead_step(action) and return."
                )
            passed.append(agent)
            env.step(None)
            if agent in env.agents:
                self._lingering.add(agent)
        for agent in [agent for agent in self._live if agent not in present]:
            # The agent has left without the last turn that the API promises, but its reward may still be there.
            seen.append(AgentStep(self._live.pop(agent), TERMINATED, self._owed_to(agent)))
        return seen

    def _final(self, agent: Hashable, terminated: bool, reward: Any, observation: Any, info: Any) -> AgentStep:
        # Only a truncated agent's observation is learned from, and the next call may change it in place.
        status, final = (TERMINATED, observation) if terminated else (TRUNCATED, deepcopy(observation))
        return agent_step((self.roster.seat(agent), status, as_reward(reward, agent), final, None, info))

    def _owed_to(self, agent: Hashable) -> float:
        return as_reward(self.env._cumulative_rewards.get(agent, 0.0), agent)

    def _waiting(self) -> list[Hashable]:
        return [agent for agent in self.env.agents if agent not in self._lingering]

    def owed(self) -> dict[int, float]:
        return {self.roster.seat(agent): self._owed_to(agent) for agent in self._waiting()}

    def cut(self, latest: list[AgentStep]) -> list[AgentStep]:
        env = self.env
        return super().cut(latest) + [
            AgentStep(
                self.roster.seat(agent), TRUNCATED, self._owed_to(agent), env.observe(agent), None, env.infos[agent]
            )
            for agent in self._waiting()
            if agent != env.agent_selection
        ]


class _GameOfOne:
    """A Gymnasium env with the interface of a parallel env."""

    agents = possible_agents = ("agent_0",)

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._env, self.unwrapped, self.close, self.render = env, env.unwrapped, env.close, env.render
        self._reset = resetter(env)

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return checked_space(getattr(self._env, "observation_space", None), "observation", agent)

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return checked_space(getattr(self._env, "action_space", None), "action", agent)

    def reset(self, seed: int | None) -> tuple[dict[str, Any], ...]:
        return tuple({"agent_0": value} for value in self._reset(seed))

    def state(self) -> Any:
        return state_of(self._env)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        return tuple([{"agent_0": value} for value in five_values(self._env.step(actions["agent_0"]))])


def game_of(env: Any, pipeline: PipelineSettings, seats: dict[str, AgentSpaces] | None) -> ParallelGame | TurnGame:
    """Any env as a game. With no `seats`, they are read off the env."""
    if isinstance(env, AECEnv):
        return TurnGame(env, seats)
    return ParallelGame(_GameOfOne(env) if isinstance(env, gymnasium.Env) else env, pipeline, seats)
