"""A trained policy in somebody else's env loop."""

from copy import deepcopy
from typing import Any

import numpy as np

from marl.env.games import ACTING
from marl.env.spaces import find_mask
from marl.env.vector import Report
from marl.env.view import FrameWriter
from marl.errors import MarlError
from marl.networks.network import Network
from marl.policies.policy import GreedyPolicy, Turn
from marl.replay.streams import Streams


class Player:
    """Plays one agent for one episode, through the same view, streams and policy as in training."""

    def __init__(self, network: Network, agent: int, agent_count: int) -> None:
        self._policy, self._view = GreedyPolicy(network), network.view
        self._streams = Streams([self._view] * agent_count, sources=np.zeros(agent_count, np.int64))
        self._report = Report(
            seats=np.array([agent]),
            status=np.array([ACTING]),
            rewards=np.zeros(1),
            lost_life=np.zeros(1, bool),
            masks=np.ones((1, self._view.action_count), bool),
            frames=np.zeros((1, self._view.frame_bytes), np.uint8),
        )
        self._writer = FrameWriter(self._view, self._report.frames)
        self._frame = self._action = 0
        self._previous: Any = None

    def act(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """The best legal action, in the env's own action space.

        Call it on each of this agent's turns (each frame, in Atari) with the env's raw observation.
        Frame skip, preprocessing, stacking and masks happen inside.
        """
        pipeline, actions = self._view.pipeline, self._view.spaces.actions
        legal = actions.legal(find_mask(observation, info))
        if self._frame % pipeline.frame_skip == 0:
            self._see(observation)
        elif pipeline.max_pool and (self._frame + 1) % pipeline.frame_skip == 0:
            self._previous = deepcopy(observation)
        if self._frame % pipeline.frame_skip == 0 or not legal[self._action]:
            turn = Turn(self._streams, self._streams.now(self._report.seats), raw={})
            turn.masks = legal[None]
            self._action = int(self._policy.act(turn)[0])
        self._frame += 1
        return actions.decode(self._action)

    def _see(self, observation: Any) -> None:
        if fault := self._view.spaces.misfit(observation):
            raise MarlError(f"`act` takes the env's raw observation, but {fault}.")
        self._writer.put(0, observation, self._previous)
        self._writer.flush()
        self._streams.record(self._report)
