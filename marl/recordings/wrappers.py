"""Wrappers that record the episodes of somebody else's env loop."""

import os
import weakref
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from marl.env.games import ACTING, TERMINATED, TRUNCATED, AgentStep, game_of
from marl.errors import MarlError, brief, choose
from marl.pipeline.settings import PipelineSettings
from marl.recordings.files import RecordingWriter, Source
from marl.recordings.trajectory import EpisodeRecorder

_ONLY_AGENT = "agent_0"


def save_episodes(env: Any, path: str | os.PathLike[str], *, players: Mapping[str, str] | None = None) -> Any:
    """Wrap an env so that every episode played in it is added to the recording in `path`. `close` writes the last.

    Args:
        env: A PettingZoo AEC or parallel env, or a Gymnasium env.
        path: The recording's folder.
        players: A name for the player of each agent, which `data.players` can select by.
    """
    for kind, wrapper in ((AECEnv, _TurnWrapper), (ParallelEnv, _ParallelWrapper), (gymnasium.Env, _GymnasiumWrapper)):
        if isinstance(env, kind):
            wrapped = wrapper(env)
            wrapped._session = session = _Session(env, path, players or {})
            weakref.finalize(wrapped, session.close)  # Many loops never close their env.
            return wrapped
    raise MarlError(f"save_episodes takes a PettingZoo or Gymnasium env, and {brief(env)} is neither.")


class _Session:
    """Records one episode after another, and knows agents by the env's own names."""

    def __init__(self, env: Any, path: str | os.PathLike[str], players: Mapping[str, str]) -> None:
        self._roster = roster = game_of(env, PipelineSettings(), seats=None).roster
        self._players = {choose("agent", str(agent), roster.names): str(players[agent]) for agent in players}
        agents = dict(zip(roster.names, roster.spaces, strict=True))
        self._writer = RecordingWriter(path, Source(turn_based=isinstance(env, AECEnv)), agents)
        self._new_recorder = partial(EpisodeRecorder, roster.names, roster.spaces)  # Both grow as agents spawn.
        self._recorder = self._new_recorder()
        self.playing: dict[Hashable, None] = {}

    def see(self, steps: Mapping[Any, tuple[Any, ...]]) -> None:
        """Add each agent's observation, reward, termination, truncation and info, as `AECEnv.last` orders them."""
        seen = []
        for agent, (observation, reward, terminated, truncated, info) in steps.items():
            status = TERMINATED if terminated else TRUNCATED if truncated else ACTING
            seen.append(AgentStep(self._roster.seat(agent), status, float(reward), observation, None, info))
            self.playing[agent] = None
            if status != ACTING:
                del self.playing[agent]
        self._recorder.see(seen)
        self._roster.keep(self.playing)

    def act(self, actions: Mapping[Any, Any]) -> None:
        self._recorder.act({self._roster.seat(agent): actions[agent] for agent in self.playing if agent in actions})

    def end_episode(self) -> None:
        trajectories, self._recorder = self._recorder.trajectories(), self._new_recorder()
        self.playing.clear()
        self._roster.keep(())
        self._writer.add(trajectories, self._players)

    def close(self) -> None:
        self.end_episode()
        self._writer.close()


class _TurnWrapper(BaseWrapper):  # type: ignore[misc]
    _session: _Session

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._session.end_episode()
        super().reset(seed=seed, options=options)
        self._finished: set[Hashable] = set()
        self._see()

    def step(self, action: Any) -> None:
        self._session.act({self.env.agent_selection: action})
        super().step(action)
        self._see()

    def close(self) -> None:
        self._session.close()
        super().close()

    def _see(self) -> None:
        """Record the next turn. If the episode is over, that is everyone's, since many loops then stop at once."""
        env = self.env
        done = [agent for agent in env.agents if env.terminations[agent] or env.truncations[agent]]
        agents = done if len(done) == len(env.agents) else [env.agent_selection]
        steps = {
            own: (env.observe(own), env._cumulative_rewards[own], env.terminations[own], env.truncations[own], info)
            for own, info in zip(agents, map(env.infos.get, agents), strict=True)
            if not (own in done and own in self._finished)
        }
        self._finished |= steps.keys() & done
        for agent in self._session.playing.keys() - env.agents:  # It left without its last turn.
            steps[agent] = None, env._cumulative_rewards.get(agent, 0.0), True, False, None
        if steps:
            self._session.see(steps)


class _ParallelWrapper(BaseParallelWrapper):  # type: ignore[misc]
    _session: _Session

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self._session.end_episode()
        observations, infos = result = self.env.reset(seed=seed, options=options)
        self._session.see({own: (observations[own], 0.0, False, False, infos.get(own)) for own in self.env.agents})
        return result

    def step(self, actions: Any) -> Any:
        self._session.act(actions)
        observations, rewards, terminations, truncations, infos = result = self.env.step(actions)
        steps, present = {}, self.env.agents
        for agent in dict.fromkeys([*self._session.playing, *present]):
            cut = truncations.get(agent)
            terminated = terminations.get(agent) or not (cut or agent in present)
            if agent in self._session.playing or (agent in observations and not (terminated or cut)):
                steps[agent] = observations.get(agent), rewards.get(agent, 0.0), terminated, cut, infos.get(agent)
        self._session.see(steps)
        return result

    def close(self) -> None:
        self._session.close()
        super().close()


class _GymnasiumWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    _session: _Session

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._session.end_episode()
        observation, info = result = self.env.reset(seed=seed, options=options)
        self._session.see({_ONLY_AGENT: (observation, 0.0, False, False, info)})
        return result

    def step(self, action: Any) -> Any:
        self._session.act({_ONLY_AGENT: action})
        result = self.env.step(action)
        if self._session.playing:
            self._session.see({_ONLY_AGENT: result})
        return result

    def close(self) -> None:
        self._session.close()
        super().close()
