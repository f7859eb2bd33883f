"""Players that can be seated in a game: trained ones, scripts, `random`, `mcts` and `console`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.networks.designs import name_of
from marl.networks.network import Network
from marl.policies.lineup import Lineup
from marl.policies.policy import Policy, RandomPolicy, ScriptedPolicy
from marl.policies.searching import MCTSPolicy
from marl.store import code

RANDOM, CONSOLE, MCTS = "random", "console", "mcts"
_USUAL_PLAYOUTS = 1000


@dataclass(frozen=True)
class PlayerSpec:
    """A player by name, from which a policy is made for each seat."""

    name: str
    lineup: Lineup | None = None
    function: Callable[..., Any] | None = None
    """Gives a scripted player's actions, where its name is not that of code."""
    _policies: dict[object, Policy] = field(default_factory=dict, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Sent to a worker as its policy file would be, so that the user's classes are found again by name."""
        return _player_spec_of, (self.name, self.lineup and self.lineup.state())

    @property
    def code(self) -> list[str]:
        """The texts that may name code which it needs in order to play. The env that it was trained on is not one."""
        if not self.lineup:
            return [self.name]
        return [text for own in self.lineup.networks.values() for text in (own.settings.encoder, name_of(type(own)))]

    @property
    def is_scripted(self) -> bool:
        """Whether the player is a function, and so needs raw observations."""
        return self.lineup is None and bool(self.function or code.is_reference(self.name))

    @property
    def simulations(self) -> int:
        """The simulations that it searches each move with; 0 if it does not search."""
        if self.lineup:
            return self.lineup.simulations
        name, _, count = self.name.partition(":")
        return int(count or _USUAL_PLAYOUTS) if name == MCTS and not self.is_scripted else 0

    def drawn(self, rng: np.random.Generator) -> PlayerSpec:
        """The player for one episode: a draw if this is a mixture, and otherwise itself."""
        return replace(self, lineup=self.lineup.draw(rng)) if self.lineup and self.lineup.mixture else self

    def sampling(self, sample: bool | None) -> PlayerSpec:
        """This player with fresh policies, which draw their actions or are greedy as `sample` says, if it does."""
        return PlayerSpec(self.name, self.lineup and self.lineup.sampling(sample), self.function)

    def playing(self, policy: str) -> PlayerSpec:
        """This trained player with one of its policies in every seat."""
        assert self.lineup
        return self if len(self.lineup.networks) == 1 else replace(self, lineup=self.lineup.only(policy))

    def policy(self, game: GameSpec, seat: str, seed: int, rng: np.random.Generator) -> Policy | None:
        """The policy for `seat`; None for the console. `seed` is for random play, and `rng` for sampling."""
        if self.name == CONSOLE:
            return None
        # A batch has one shape, so seats with unlike spaces get a policy each.
        key = self.network(game, seat) if self.lineup else game.seats[seat]
        if key not in self._policies:
            if self.lineup and isinstance(key, Network):
                self._policies[key] = self.lineup.search_with(key, rng) or self.lineup.policy_of(key, rng)
            elif self.is_scripted:
                self._policies[key] = ScriptedPolicy(self.name, self.function or code.load(self.name), game)
            elif self.simulations:
                self._policies[key] = MCTSPolicy(self.simulations, seed)
            else:
                self._policies[key] = RandomPolicy(seed)
        return self._policies[key]

    def network(self, game: GameSpec, seat: str) -> Network:
        """The trained network for a seat, if it fits. Agents are matched by name, or else by their order."""
        if not self.lineup:
            raise MarlError(f"'{self.name}' is not a trained policy.")
        own, refusal = self.lineup.agents, f"{self.name} cannot play '{seat}' in {game.env.describe()}"
        agents, first = list(game.agent_spaces), game.members[seat][0]
        if len(own) != len(agents) and self.lineup.pipeline.perspective in ("indicator", "both"):
            raise MarlError(f"{refusal}: it was trained among {len(own)} agents, and here are {len(agents)}.")
        agent = agents[first] if agents[first] in own else own[first % len(own)]
        is_team = seat in game.team_spaces
        network = self.lineup.network_of(self.lineup.seat_of(agent) if is_team else agent, whole_team=is_team)
        if network.view.spaces != game.seats[seat]:
            hint = " Leave its agents out of mapping.teams." if is_team and not self.lineup.teams else ""
            trained, here = network.view.spaces.describe(), game.seats[seat].describe()
            raise MarlError(f"{refusal}: it was trained on ({trained}), and this seat has ({here}).{hint}")
        return network


def _player_spec_of(name: str, state: dict[str, Any] | None) -> PlayerSpec:
    return PlayerSpec(name, Lineup.of(state) if state else None)
