"""Policies that search copies of the env: with a network, or with random playouts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pettingzoo import AECEnv

from marl.arrays import Array
from marl.env.wrappers import without_checks
from marl.errors import MarlError, brief, playing, user_code
from marl.networks.policy_value import PolicyValueNetwork
from marl.policies.policy import RandomPolicy, Turn, for_acting
from marl.search.copying import Chance
from marl.search.gumbel import Finding, GumbelSearch
from marl.search.position import Position, Rules
from marl.search.uct import uct
from marl.spaces.codec import ActionCodec
from marl.spaces.seat_spaces import AgentSpaces


class SearchPolicy:
    """Gumbel search that a network guides. With `samples`, actions are drawn from the improved policy."""

    def __init__(
        self,
        network: PolicyValueNetwork,
        simulations: int,
        samples: bool,
        rng: np.random.Generator,
        captures: bool = True,
    ) -> None:
        self.network, self._simulations, self._samples, self._rng = network, simulations, samples, rng
        self._outputs = for_acting(lambda *seen: torch.cat(network.policy_and_values(seen), dim=1), network, captures)
        self._search = GumbelSearch(self._evaluate, network.head_settings.discount, self._shaped)

    def act(self, turn: Turn) -> Array:
        """The action that search finds for each seat."""
        return np.array([finding.action for finding in self.search(turn)])

    def search(self, turn: Turn) -> list[Finding]:
        """What search finds in each seat's position."""
        with playing(_env_id(turn)), _new_chance(self._rng) as chance:
            return self._findings(_positions(turn, chance, turn.codec), chance)

    def act_in(self, env: Any, agents: list[str], agent: int) -> Any:
        """The env's own action for the agent with that number, whose turn it must be in the user's `env`."""
        view, name = self.network.view, agents[agent]
        assert isinstance(view.spaces, AgentSpaces)
        if not isinstance(env, AECEnv):
            raise MarlError(f"`act` searches a PettingZoo AEC env, such as make_env() gives, and got {brief(env)}.")
        with user_code("searching a copy of the env"), _new_chance(self._rng) as chance:
            mover = env.agent_selection
            if str(mover) != name or env.terminations[mover] or env.truncations[mover]:
                raise MarlError(f"this player is '{name}', which has no move to make in the env that `act` was given.")
            rules = Rules(dict.fromkeys(agents, view.spaces), view.codec)
            before, position = rules.position_in(without_checks(env)).key(), rules.position(env, chance)
            if position.key() != before:
                raise MarlError("a copy of the env does not show the same position. Give it a clone() method.")
            (finding,) = self._findings([position], chance)
            if rules.position_in(without_checks(env)).key() != before:
                raise MarlError("searching a copy of the env has changed the env itself. Give it a clone() method.")
        return view.codec.decode(finding.action)

    def _findings(self, positions: list[Position], chance: Chance) -> list[Finding]:
        return self._search(positions, self._simulations, chance, self._rng if self._samples else None)

    def _evaluate(self, positions: Sequence[Position]) -> tuple[Array, Array]:
        view, count, players = self.network.view, len(positions), self.network.head_settings.players
        size = count + -count % (1 << max(count.bit_length() - 3, 1))  # With fewer sizes, most have a captured graph.
        frames, movers = np.zeros((size, view.frame_bytes), np.uint8), np.zeros(size, np.int64)
        writer = view.writer(frames)
        for row, position in enumerate(positions):
            writer.put(row, position.observation)
            movers[row] = position.mover
        writer.flush()
        outputs = self._outputs(*map(self.network.tensor, view.present(frames[:, None], movers))).cpu().numpy()
        places = (np.arange(players) - movers[:count, None]) % players
        return outputs[:count, :-players], outputs[np.arange(count)[:, None], places - players]

    def _shaped(self, reward: float) -> float:
        pipeline = self.network.view.pipeline
        limit = pipeline.reward_clip or abs(reward)
        return max(-limit, min(reward, limit)) * pipeline.reward_scale

    def __reduce__(self) -> tuple[Any, ...]:
        return SearchPolicy, (self.network, self._simulations, self._samples, self._rng)  # With its own graphs.


class MCTSPolicy(RandomPolicy):
    """Monte Carlo tree search with random playouts, which needs no training."""

    def __init__(self, simulations: int, seed: int) -> None:
        super().__init__(seed)
        self._simulations = simulations

    def act(self, turn: Turn) -> Array:
        """The action that search finds for each seat."""
        with playing(_env_id(turn)), _new_chance(self.rng) as chance:
            return np.array([uct(own, self._simulations, self.rng, chance) for own in _positions(turn, chance)])


def _new_chance(rng: np.random.Generator) -> Chance:
    return Chance(int(rng.integers(2**31)))


def _env_id(turn: Turn) -> str:
    assert turn.vector
    return turn.vector.vector_spec.game.env.id


def _positions(turn: Turn, chance: Chance, codec: ActionCodec | None = None) -> list[Position]:
    """The position of each seat in `turn`, in a copy of its env."""
    assert turn.vector
    rules = Rules(turn.vector.vector_spec.game.agent_spaces, codec)
    games: list[Any] = [turn.vector.local_copy(seat // len(rules.spaces)).game for seat in turn.indices.seats.tolist()]
    return [rules.position(game.env, chance) for game in games]
