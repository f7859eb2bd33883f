"""Several agents in one seat."""

from collections.abc import Container, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from marl.env.games import ABSENT, ACTING, TERMINATED, TRUNCATED, AgentStep, Game, TurnGame
from marl.spaces.team_observation import TeamObservation

_UNSEEN = AgentStep(0, ABSENT, 0.0)


class AgentGroup:
    """Merges the steps of a team's members, over one episode, into the steps of the team's seat.

    The seat acts whenever a member must, earns the members' mean reward, and ends when the last of them has left.
    """

    def __init__(self, seat: int, members: list[int], game: Game, sees_state: bool) -> None:
        self._seat, self._members, self._game, self._sees_state = seat, members, game, sees_state
        self.gone: set[int] = set()
        self._earned = 0.0
        self._advances: dict[int, float] = {}
        """The rewards already counted for members whose next turn will report them again."""
        self._state: Any = None

    def gather(self, agent_steps: Mapping[int, AgentStep], is_over: bool) -> AgentStep | None:
        """The seat's step, if it has one. `agent_steps` are keyed by agent, in the order that they came."""
        own = {agent: seen for agent, seen in agent_steps.items() if agent in self._members}
        if not own and len(self.gone) == len(self._members):
            return None
        self._earned += sum(seen.reward - self._advances.pop(agent, 0.0) for agent, seen in own.items())
        shown = {agent: seen for agent, seen in own.items() if seen.status == ACTING}
        self.gone = (self.gone | own.keys()) - shown.keys()
        if not shown and not is_over and len(self.gone) < len(self._members):
            return None
        reward = self._collect(told=own)
        if shown:
            return self._agent_step(ACTING, reward, shown)
        cut = [
            (agent, seen) for agent, seen in own.items() if seen.status == TRUNCATED and seen.observation is not None
        ]
        if not cut:
            return AgentStep(self._seat, TERMINATED, reward)
        would_act = cut[:1] if isinstance(self._game, TurnGame) else cut
        return self._agent_step(TRUNCATED, reward, dict(would_act))

    def _collect(self, told: Container[int]) -> float:
        """The mean reward since the seat last acted. A waiting member's reward counts at once."""
        for agent, owed in self._game.owed().items():
            if agent in self._members and agent not in told:
                self._earned += owed - self._advances.get(agent, 0.0)
                self._advances[agent] = owed
        earned, self._earned = self._earned, 0.0
        return earned / len(self._members)

    def _agent_step(self, status: int, reward: float, shown: Mapping[int, AgentStep]) -> AgentStep:
        steps = [shown.get(agent, _UNSEEN) for agent in self._members]
        if self._sees_state and status == ACTING:
            self._state = self._game.env_state()
        elif self._sees_state:
            with suppress(Exception):  # Many envs make their state from `agents`, which is empty by now.
                last = self._game.env_state()
                self._state = last if np.shape(last) == np.shape(self._state) else self._state
        observation = TeamObservation([own.observation for own in steps], [own.info for own in steps], self._state)
        return AgentStep(self._seat, status, reward, observation, [own.previous for own in steps], observation.info())
