"""A trained policy in somebody else's env loop."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.arrays import Array
from marl.env.games import ACTING
from marl.env.roster import family_of
from marl.errors import MarlError
from marl.networks.playing import Playing
from marl.policies.policy import GreedyPolicy, SamplingPolicy, Turn
from marl.policies.searching import SearchPolicy
from marl.replay.buffer import TrajectoryBuffer
from marl.spaces.seat_spaces import AgentSpaces, TeamSpaces, find_mask
from marl.spaces.team_observation import TeamObservation
from marl.vector.vector_env import StepBatch


class _Seat:
    """One seat for one episode, played through the same pipeline, buffer and policy as in training."""

    def __init__(self, policy: GreedyPolicy | SamplingPolicy, agent: int) -> None:
        self._policy, self._view = policy, policy.network.view
        self._buffer = TrajectoryBuffer([self._view], sources=np.zeros(1, np.int64), agents=[agent])
        self._batch = StepBatch(
            seats=np.zeros(1, np.int64),
            status=np.array([ACTING]),
            rewards=np.zeros(1),
            lost_life=np.zeros(1, bool),
            masks=np.ones((1, self._view.action_count), bool),
            frames=np.zeros((1, self._view.frame_bytes), np.uint8),
        )
        self._writer = self._view.writer(self._batch.frames)
        self._frame = 0
        self._previous: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy's writer would go on pointing at the original's memory, so it makes its own."""
        return vars(self) | {"_writer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._writer = self._view.writer(self._batch.frames)

    def inputs(self) -> list[Array]:
        """The last decision's observations, any state that it began with, and its mask: an exported model's inputs."""
        turn = self._last_turn()
        return [*turn.observations, *turn.states[:1], turn.masks]

    def probabilities(self) -> Array | list[Array]:
        """The odds that the last action was drawn with, in the order of the action space. Greedy play gives a one-hot.

        An action that is chosen part by part gives an array for each part, which is empty for a continuous one.
        """
        policy, turn = self._policy, self._last_turn()
        *seen, legal = map(policy.network.tensor, (*turn.inputs(policy.network), turn.masks))
        playing = Playing(policy.network, isinstance(policy, SamplingPolicy), getattr(policy, "epsilon", 0.0))
        with torch.no_grad():
            return self._by_part(playing(seen, legal, torch.full(legal.shape, 0.5, device=legal.device))[1])

    def values(self) -> Array | list[Array]:
        """The discounted return that was expected at the last decision, in the env's own rewards after any clipping.

        A Q-learner gives one for each action, laid out as `probabilities`, and a policy gradient its critic's one.
        """
        network = self._policy.network
        with torch.no_grad():
            values = network.estimates(self._last_turn().inputs(network)) / self._view.pipeline.reward_scale
        return values.cpu().numpy() if network.is_stochastic else self._by_part(values)

    def _last_turn(self) -> Turn:
        if not self._frame:
            raise MarlError("there is no decision before the first `act`.")
        return self._turn

    def _by_part(self, batch: Tensor) -> Array | list[Array]:
        codec, table = self._view.codec, batch[0].cpu().numpy()
        return table if codec.is_index else [row[:size] for row, size in zip(table, codec.sizes, strict=True)]

    def _act(self, observation: Any, mask: Any, picture: Any) -> Any:
        """The action for one frame. `picture` is what to keep of it for `max_pool`."""
        pipeline, codec = self._view.pipeline, self._view.codec
        legal, decides = codec.legal(mask), self._frame % pipeline.frame_skip == 0
        if decides:
            self._writer.put(0, observation, self._previous)
            self._writer.flush()
            self._batch.masks[0] = legal.ravel()
            self._buffer.record(self._batch)
            self._turn = Turn(self._buffer, self._buffer.now(self._batch.seats), raw={})
        elif pipeline.max_pool and (self._frame + 1) % pipeline.frame_skip == 0:
            self._previous = deepcopy(picture)
        if not decides and mask is not None and not codec.allows(legal, self._action):
            self._turn.masks, decides = legal[None], True
        if decides:
            self._action: Any = self._policy.act(self._turn)[0].tolist()
        if decides:
            self._buffer.record_actions(self._turn.indices, np.array(self._action))
        self._frame += 1
        return codec.decode(self._action)


class Player(_Seat):
    """Plays one agent for one episode."""

    def __init__(
        self, policy: GreedyPolicy | SamplingPolicy, agent: int, search: SearchPolicy | None, agents: list[str]
    ) -> None:
        super().__init__(policy, agent)
        self._search, self._agent, self._agents = search, agent, agents

    def act(self, observation: Any, info: dict[str, Any] | None = None, *, env: Any = None) -> Any:
        """A legal action, in the env's own action space.

        Call it on each of this agent's turns (each frame, in Atari) with the env's raw observation.
        Frame skip, preprocessing, stacking and masks happen inside. Given the `env`, a policy of `alphazero`
        searches from a copy of it, and leaves it as it is. Otherwise the network plays alone.
        """
        assert isinstance(self._view.spaces, AgentSpaces)
        _check_form(self._view.spaces, observation)
        action = self._act(observation, find_mask(observation, info), observation)
        if env is None or not self._search:
            return action
        return self._search.act_in(env, self._agents, self._agent)


class TeamPlayer(_Seat):
    """Plays a team for one episode."""

    def __init__(self, policy: GreedyPolicy | SamplingPolicy, first_agent: int, members: list[str]) -> None:
        super().__init__(policy, first_agent)
        self._members = members
        self._places: dict[Any, int] = {}

    def act(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None, state: Any = None
    ) -> dict[Any, Any]:
        """A legal action of each member in `observations`, which should hold those who must act now.

        Other agents in it are ignored. `state` is the env's `state()`, if the team was trained to act on it.
        """
        spaces, acting = self._view.spaces, self._seat(observations)
        assert isinstance(spaces, TeamSpaces)
        if not acting:
            return {}
        if state is None and spaces.state and not spaces.decentralized:
            raise MarlError("this team acts on the env's state, so call act(observations, infos, env.state()).")
        seen: list[Any] = [None] * len(self._members)
        told: list[Any] = [None] * len(self._members)
        for place, agent in acting.items():
            _check_form(spaces.members[place], observations[agent])
            seen[place], told[place] = observations[agent], (infos or {}).get(agent)
        together = TeamObservation(seen, told, state)
        actions = self._act(together, find_mask(None, together.info()), seen)
        return {agent: actions[place] for place, agent in acting.items()}

    def _seat(self, agents: Iterable[Any]) -> dict[int, Any]:
        """The members among `agents`, by place. A spawned one takes the first free place of its family."""
        self._places = {agent: self._places[agent] for agent in agents if agent in self._places}
        for agent in (agent for agent in agents if agent not in self._places):
            for place, member in enumerate(self._members):
                is_kin = member.startswith(f"{family_of(agent)}#") and place not in self._places.values()
                if member == str(agent) or is_kin:
                    self._places[agent] = place
                    break
        return {place: agent for agent, place in self._places.items()}


def _check_form(spaces: AgentSpaces, observation: Any) -> None:
    if fault := spaces.misfit(observation):
        raise MarlError(f"`act` takes the env's raw observation, but {fault}.")
