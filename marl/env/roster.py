"""Which seat each of an env's agents has."""

import re
from collections.abc import Container, Hashable, Sequence
from typing import Any

from marl.env.conventions import space_of
from marl.errors import MarlError
from marl.spaces.seat_spaces import AgentSpaces

SPARE_SEATS = 4
"""Agents that spawn get this many times the seats that random play needs, since those that have learned live longer."""


def family_of(agent: Hashable) -> str:
    """The name that spawned agents of one kind share: `zombie` for `zombie_12` and for the seat `zombie#3`."""
    return re.sub(r"[-_#]?\d+$", "", str(agent)) or "agent"


class Roster:
    """Gives agents their seats in one copy of an env.

    An env with `possible_agents`, or with the same agents in every episode, has a seat for each. In any other, an agent
    that arrives takes a free seat of its family, such as `zombie#3`. With no `seats` given, the roster grows to hold
    every agent that comes, which is how they are found.
    """

    def __init__(self, env: Any, seats: dict[str, AgentSpaces] | None = None) -> None:
        possible: Sequence[Hashable] = getattr(env, "possible_agents", None) or ()
        self.spawns = not possible if seats is None else not possible and all("#" in name for name in seats)
        self._env, self._grows = env, seats is None
        if seats is None:
            seats = {str(agent): self._spaces_of(agent) for agent in possible}
        self.names, self.spaces = list(seats), list(seats.values())
        self.arrivals: dict[str, AgentSpaces] = {}
        """All agents that have come while the roster grew."""
        self._seat_of: dict[Hashable, int] = {}

    def seat(self, agent: Hashable) -> int:
        """The agent's seat, which a new agent is given now."""
        if agent not in self._seat_of:
            self._seat_of[agent] = self._free_seat(agent) if self.spawns else self._own_seat(agent)
        return self._seat_of[agent]

    def agent_in(self, seat: int) -> Hashable:
        """The env's own name for the agent in a seat."""
        return next(agent for agent, its_seat in self._seat_of.items() if its_seat == seat)

    def keep(self, agents: Container[Hashable]) -> None:
        """Free the seats of spawned agents other than `agents`."""
        if self.spawns:
            self._seat_of = {agent: seat for agent, seat in self._seat_of.items() if agent in agents}

    def _own_seat(self, agent: Hashable) -> int:
        if str(agent) not in self.names:
            raise MarlError(
                f"the env has an agent '{agent}' beside {', '.join(self.names)}. "
                "List every agent that can appear in its possible_agents, or leave that out and set env.spawns."
            )
        return self.names.index(str(agent))

    def _free_seat(self, agent: Hashable) -> int:
        family, spaces, taken = family_of(agent), self._spaces_of(agent), self._seat_of.values()
        kin = [seat for seat, name in enumerate(self.names) if family_of(name) == family]
        free = [seat for seat in kin if seat not in taken and self.spaces[seat] == spaces]
        if not free and not self._grows:
            raise MarlError(
                f"there is no free seat for the agent '{agent}': random play suggested {len(kin)} seats for its kind. "
                "List every agent that can appear in the env's possible_agents."
            )
        if not free:
            free = [len(self.names)]
            self.names.append(f"{family}#{len(kin)}")
            self.spaces.append(spaces)
        if self._grows:
            self.arrivals[str(agent)] = spaces
        return free[0]

    def _spaces_of(self, agent: Hashable) -> AgentSpaces:
        return AgentSpaces.of(space_of(self._env, "observation", agent), space_of(self._env, "action", agent))
