"""OpenSpiel's games, named as `openspiel:leduc_poker`."""

from bisect import bisect
from itertools import accumulate
from operator import sub
from typing import Any

import numpy as np
import pyspiel
from gymnasium import spaces

from marl.arrays import Array
from marl.env.adapters import SimultaneousEnv, TurnTakingEnv
from marl.env.conventions import ByAgent
from marl.env.description import Description, Information, Kind
from marl.env.sequence_form import SequenceForm
from marl.errors import MarlError, choose
from marl.spaces.seat_spaces import MASK_KEY

_TYPE, _SIMULTANEOUS = pyspiel.GameType, int(pyspiel.PlayerId.SIMULTANEOUS)
_KINDS: dict[Any, Kind] = {
    _TYPE.Utility.ZERO_SUM: "contest",
    _TYPE.Utility.CONSTANT_SUM: "contest",
    _TYPE.Utility.IDENTICAL: "cooperative",
}


def game_names() -> list[str]:
    """The games that have observations as tensors, and players who take turns or move together."""
    return sorted(
        kind.short_name for kind in pyspiel.registered_games() if _is_playable(kind) and kind.default_loadable
    )


def _is_playable(kind: Any) -> bool:
    has_tensors = kind.provides_information_state_tensor or kind.provides_observation_tensor
    return bool(has_tensors and kind.dynamics != _TYPE.Dynamics.MEAN_FIELD)


def make_game(name: str, information_state: bool = True, render_mode: str | None = None, **parameters: Any) -> Any:
    """The game as a PettingZoo env with masks in `info`. Without `information_state`, players see observations."""
    known = next(kind for kind in pyspiel.registered_games() if kind.short_name == name).parameter_specification
    game = pyspiel.load_game(name, {choose(f"parameter of {name}", key, known): parameters[key] for key in parameters})
    if not _is_playable(game.get_type()):
        raise MarlError(f"OpenSpiel's {name} has no observation tensors or is a mean-field game, so it cannot be used.")
    takes_turns = game.get_type().dynamics == _TYPE.Dynamics.SEQUENTIAL
    return (TurnTakingEnv if takes_turns else SimultaneousEnv)(OpenSpielEnv(game, information_state, render_mode))


class OpenSpielEnv:
    """An OpenSpiel game with dicts by agent. It plays the chance nodes itself."""

    metadata = {"render_modes": ["ansi"]}

    def __init__(self, game: Any, information_state: bool, render_mode: str | None) -> None:
        self._game, self._type, self.render_mode = game, game.get_type(), render_mode
        self._rng = np.random.default_rng()
        self.possible_agents = [f"player_{number}" for number in range(game.num_players())]
        self._is_perfect = self._type.information == _TYPE.Information.PERFECT_INFORMATION
        self._recalls = not self._type.provides_observation_tensor or (
            information_state and self._type.provides_information_state_tensor and not self._is_perfect
        )
        self._shape = game.information_state_tensor_shape() if self._recalls else game.observation_tensor_shape()
        self.observation_space = spaces.Box(-np.inf, np.inf, self._shaped(np.zeros(self._shape)).shape, np.float32)
        self.action_space = spaces.Discrete(game.num_distinct_actions())

    def description(self) -> Description | None:
        """The game's kind; None where OpenSpiel does not tell it, or does not tell the sides."""
        kind, count = _KINDS.get(self._type.utility), len(self.possible_agents)
        if not kind or (kind == "contest" and count > 2):
            return None
        return Description(kind, list(range(count)), kind == "contest", "a known env")

    def information(self) -> Information:
        """What the players can see. A game that draws by itself may keep its future draws in its state."""
        if not self._is_perfect:
            return "hidden"
        return "unsure" if self._type.chance_mode == _TYPE.ChanceMode.SAMPLED_STOCHASTIC else "perfect"

    def observe(self, agent: str) -> Array:
        """What the agent knows now."""
        return self._seen(self._state, self.possible_agents.index(agent))

    def clone(self) -> OpenSpielEnv:
        """A copy of the game under way, for search, which gives it another generator."""
        twin = object.__new__(OpenSpielEnv)
        vars(twin).update(vars(self), _state=self._state.clone())
        return twin

    def sequence_form(self, most_histories: int) -> SequenceForm | None:
        """The whole game tree; None if it has more histories, or the game draws by itself."""
        if self._type.chance_mode == _TYPE.ChanceMode.SAMPLED_STOCHASTIC:
            return None
        return SequenceForm.of(self._game, self._seen, most_histories)

    def reset(self, seed: int | None = None) -> tuple[ByAgent, ByAgent]:
        """Deal a new game."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._state, self._paid = self._game.new_initial_state(), [0.0] * len(self.possible_agents)
        return self._next_turn()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        """Play the action of each agent that was asked."""
        if self._state.is_simultaneous_node():
            self._state.apply_actions([int(actions.get(own, pyspiel.INVALID_ACTION)) for own in self.possible_agents])
        else:
            self._state.apply_action(int(*actions.values()))
        observations, infos = self._next_turn()
        paid, self._paid = self._paid, self._state.returns()
        rewards = dict(zip(self.possible_agents, map(sub, self._paid, paid, strict=True), strict=True))
        return observations, rewards, dict.fromkeys(rewards, self._state.is_terminal()), {}, infos

    def render(self) -> str:
        """The whole state as text."""
        return str(self._state)

    def _next_turn(self) -> tuple[ByAgent, ByAgent]:
        state = self._state
        while state.is_chance_node():
            outcomes, odds = zip(*state.chance_outcomes(), strict=True)
            edges = [*accumulate(odds)]
            state.apply_action(outcomes[bisect(edges, self._rng.random() * edges[-1], hi=len(edges) - 1)])
        mover, observations, infos = state.current_player(), {}, {}
        for player, agent in enumerate(self.possible_agents):
            if mover in (player, _SIMULTANEOUS) and any(mask := state.legal_actions_mask(player)):
                observations[agent], infos[agent] = self._seen(state, player), {MASK_KEY: np.array(mask, np.int8)}
        return observations, infos

    def _seen(self, state: Any, player: int) -> Array:
        return self._shaped((state.information_state_tensor if self._recalls else state.observation_tensor)(player))

    def _shaped(self, tensor: Any) -> Array:
        """A tensor as an array. A board's planes go on the last axis, as in PettingZoo."""
        array = np.asarray(tensor, np.float32).reshape(self._shape)
        return array.transpose(1, 2, 0) if array.ndim == 3 else array
