"""One copy of an env behind one interface, whether its agents move together, take turns, or number one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from pettingzoo import AECEnv

from marl.env.roster import Roster
from marl.pipeline.settings import PipelineSettings
from marl.spaces.seat_spaces import AgentSpaces

ABSENT, ACTING, TERMINATED, TRUNCATED = range(4)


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
        self.env, self.roster = env, Roster(env, seats)
        self.emulator = getattr(env.unwrapped, "ale", None)

    def env_state(self) -> Any:
        return self.env.state()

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
        observations, infos = self.env.reset(seed=seed)
        self._joysticks.reset(seed)
        self.roster.keep(())
        self._live = {agent: self.roster.seat(agent) for agent in self.env.agents}
        if idle := self._joysticks.idle_frames([None] * len(self.roster.names)):
            return self._play(idle, pools=False)
        live = self._live.items()
        return [agent_step((seat, ACTING, 0.0, observations[own], None, infos.get(own))) for own, seat in live]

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
            observations, rewards, terminations, truncations, infos = self.env.step(moves)
            present = self.env.agents
            for agent in moves:
                earned[agent] += rewards.get(agent, 0.0)
                cut = truncations.get(agent) and not terminations.get(agent)
                if cut or terminations.get(agent) or agent not in present:
                    final = observations.get(agent), before.get(agent) if cut else None, infos.get(agent)
                    seen.append(agent_step((live.pop(agent), TRUNCATED if cut else TERMINATED, earned[agent], *final)))
            for agent in present:
                is_new = agent not in earned and agent in observations
                if is_new and not (terminations.get(agent) or truncations.get(agent)):
                    live[agent], earned[agent] = self.roster.seat(agent), rewards.get(agent, 0.0)
            if not live:
                break
            if pools and left == -1:
                before = deepcopy(observations)
        seen += [
            agent_step((seat, ACTING, earned[agent], observations[agent], before.get(agent), infos.get(agent)))
            for agent, seat in live.items()
        ]
        return seen


class TurnGame(_EnvGame):
    """A PettingZoo AEC env."""

    def __init__(self, env: Any, seats: dict[str, AgentSpaces] | None) -> None:
        super().__init__(env, seats)
        self._mover = 0
        self._live: dict[Hashable, int] = {}

    def reset(self, seed: int | None) -> list[AgentStep]:
        self.env.reset(seed=seed)
        self._live = {}
        return self._until_a_turn()

    def step(self, actions: Sequence[Any]) -> list[AgentStep]:
        self.env.step((self.on_frame(actions) if self.on_frame else actions)[self._mover])
        return self._until_a_turn()

    def _until_a_turn(self) -> list[AgentStep]:
        """Step past the agents that are done, whose last rewards come this way, up to one that must act."""
        env, seen = self.env, []
        self.roster.keep(self._live)
        while present := env.agents:
            agent = env.agent_selection
            seat = self._live[agent] = self.roster.seat(agent)
            observation, reward, terminated, truncated, info = env.last()
            if not (terminated or truncated):
                self._mover = seat
                seen.append(agent_step((seat, ACTING, reward, observation, None, info)))
                break
            # Only a truncated agent's observation is learned from, and the next step may change it in place.
            status, final = (TERMINATED, observation) if terminated else (TRUNCATED, deepcopy(observation))
            seen.append(agent_step((self._live.pop(agent), status, reward, final, None, info)))
            env.step(None)
        for agent in [agent for agent in self._live if agent not in present]:
            # The agent has left without the last turn that the API promises, but its reward may still be there.
            seen.append(AgentStep(self._live.pop(agent), TERMINATED, env._cumulative_rewards.get(agent, 0.0)))
        return seen

    def owed(self) -> dict[int, float]:
        env = self.env
        return {self.roster.seat(agent): env._cumulative_rewards.get(agent, 0.0) for agent in env.agents}

    def cut(self, latest: list[AgentStep]) -> list[AgentStep]:
        env = self.env
        waiting = [(agent, self.roster.seat(agent)) for agent in env.agents if agent != env.agent_selection]
        return super().cut(latest) + [
            AgentStep(seat, TRUNCATED, env._cumulative_rewards[agent], env.observe(agent), None, env.infos[agent])
            for agent, seat in waiting
        ]


class _GameOfOne:
    """A Gymnasium env with the interface of a parallel env."""

    agents = possible_agents = ("agent_0",)

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._env, self.unwrapped, self.close, self.render = env, env.unwrapped, env.close, env.render

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self._env.observation_space

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self._env.action_space

    def reset(self, seed: int | None) -> list[dict[str, Any]]:
        return [{"agent_0": value} for value in self._env.reset(seed=seed)]

    def step(self, actions: dict[str, Any]) -> list[dict[str, Any]]:
        return [{"agent_0": value} for value in self._env.step(actions["agent_0"])]


def game_of(env: Any, pipeline: PipelineSettings, seats: dict[str, AgentSpaces] | None) -> ParallelGame | TurnGame:
    """Any env as a game. With no `seats`, they are read off the env."""
    if isinstance(env, AECEnv):
        return TurnGame(env, seats)
    return ParallelGame(_GameOfOne(env) if isinstance(env, gymnasium.Env) else env, pipeline, seats)
