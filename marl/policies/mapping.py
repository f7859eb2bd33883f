"""The policy mapping: which policy or fixed player has each seat in each episode."""

from collections.abc import Callable
from typing import Literal

from marl.env.spec import GameSpec
from marl.errors import MarlError, choose, listed, unknown, user_code
from marl.policies.player_spec import CONSOLE, RANDOM
from marl.settings import Settings
from marl.store import code

_EPISODES_CHECKED = 1000


class MappingSettings(Settings):
    """Who plays which agent. `function` decides everything; else `fixed` comes first, then `groups`, then `mode`."""

    teams: dict[str, list[str]] = {}
    """Agents that are controlled as one seat, as in `{chasers = ["adversary_*"]}`. The other settings here take a
    team's name in place of its agents'."""
    team_sees: Literal["observations", "state", "both"] = "observations"
    """Its members' observations, the env's `state()`, or both. A decentralized team uses the state only to learn."""
    mode: Literal["by-spaces", "shared", "per-agent"] = "by-spaces"
    """One policy for agents with equal spaces, one for all, or one for each."""
    groups: dict[str, list[str]] = {}
    """Named policies with their agents, as in `{chasers = ["adversary_0", "adversary_1"]}`."""
    fixed: dict[str, str] = {}
    """Agents that a player plays without learning, as in `{second_0 = "random"}`."""
    rotate: bool = False
    """Move everyone on by one seat each episode."""
    function: str = ""
    """`file.py:function` of (agent, episode) that returns one of `policies` or `players`, or `random`."""
    policies: list[str] = []
    """The trainable policies that `function` may name."""
    players: dict[str, str] = {}
    """The fixed players that `function` may name, as in `{champion = "runs/best"}`."""


class Mapping:
    """A checked mapping. Trainable policies and fixed players are both known by name."""

    def __init__(self, settings: MappingSettings, game: GameSpec) -> None:
        self._settings, self._game, self._agents = settings, game, game.agents
        self._function: Callable[[str, int], str] | None = None
        self._cast: list[str] = []
        self.players: dict[str, str] = {}
        """The player behind each fixed name."""
        self.policies: dict[str, str] = {}
        """The first agent that each trainable policy plays."""
        trainable = self._read_function() if settings.function else self._read_tables()
        if clash := set(trainable) & set(self.players):
            raise MarlError(f"the mapping uses '{clash.pop()}' both for a trainable policy and for a fixed player.")
        self._names = dict.fromkeys([*trainable, *self.players])

        episodes = _EPISODES_CHECKED if settings.function else len(self._agents)
        self.pairs = dict.fromkeys(
            pair for episode in range(episodes) for pair in zip(self._agents, self._ask(episode), strict=True)
        )
        """The (agent, name) pairs of the first episodes."""
        for agent, name in self.pairs:
            if name not in self.players:
                self.policies.setdefault(name, agent)
        if not self.policies:
            raise MarlError("the mapping never seats a trainable policy, so there is nothing to train.")
        if idle := [name for name in trainable if name not in self.policies]:
            raise MarlError(f"the mapping never seats the trainable policy '{idle[0]}' in {episodes} episodes.")
        for agent, name in self.pairs:
            self._check_fit(agent, name)
        self._check_console()

    def names(self, episode: int) -> list[str]:
        """Who plays each agent in an episode. Episodes are numbered over all copies, in the order they begin."""
        names = self._ask(episode)
        if self._function:
            for agent, name in zip(self._agents, names, strict=True):
                self._check_fit(agent, name)
        return names

    def seating(self) -> dict[str, str | None]:
        """The trainable policy that plays each agent outside training: its first one, or else any that fits."""
        seats = self._game.seats
        choices = [
            *self.pairs,
            *((agent, name) for name, home in self.policies.items() for agent in seats if seats[agent] == seats[home]),
        ]
        return {agent: next((n for a, n in choices if a == agent and n in self.policies), None) for agent in seats}

    def trained_as(self) -> dict[str, list[int]]:
        """The numbers of the env's agents that each trainable policy plays."""
        members = self._game.members
        return {
            policy: [agent for seat, name in self.pairs if name == policy for agent in members[seat]]
            for policy in self.policies
        }

    def fixed_seats(self) -> dict[str, str]:
        """The agents that fixed players have in the first episode."""
        first = zip(self._agents, self._ask(0), strict=True)
        members = {seat: self._game.teams.get(seat, [seat]) for seat in self._agents}
        return {agent: self.players[name] for seat, name in first if name in self.players for agent in members[seat]}

    def describe(self) -> str:
        """Each name with the agents that it plays."""
        casts = []
        for name in dict.fromkeys(name for _, name in self.pairs):
            agents = listed([agent for agent, its_name in self.pairs if its_name == name])
            casts.append(f"{name}{' (fixed)' if name in self.players else ''}: {agents}")
        manner = f"by {self._settings.function}; " if self._function else "rotating; " if self._settings.rotate else ""
        return manner + "; ".join(casts)

    def _ask(self, episode: int) -> list[str]:
        if not self._function:
            shift = episode % len(self._cast) if self._settings.rotate else 0
            return self._cast[shift:] + self._cast[:shift]
        with user_code(f"mapping.function {self._settings.function}"):
            names = [self._function(agent, episode) for agent in self._agents]
            for name in names:
                if name not in self._names:
                    raise unknown("policy from mapping.function", str(name), self._names)
        return names

    def _read_function(self) -> list[str]:
        settings = self._settings
        if settings.groups or settings.fixed or settings.rotate:
            raise MarlError("mapping.function seats every agent, so leave out mapping.groups, fixed and rotate.")
        if not settings.policies:
            raise MarlError("mapping.function needs mapping.policies, the names of the policies to train.")
        self._function = code.load(settings.function)
        self.players = {RANDOM: RANDOM} | settings.players
        return settings.policies

    def _read_tables(self) -> list[str]:
        settings, seats = self._settings, self._game.seats
        if settings.policies or settings.players:
            raise MarlError(
                "mapping.policies and mapping.players are the names for mapping.function, which is not set."
            )
        cast: dict[str, str] = {}
        for name, agents in settings.groups.items():
            for given in agents:
                agent = choose(f"agent in mapping.groups.{name}", given, seats)
                if cast.setdefault(agent, name) != name:
                    raise MarlError(f"mapping.groups puts '{agent}' in both '{cast[agent]}' and '{name}'.")
        fixed = {choose("agent in mapping.fixed", agent, seats): player for agent, player in settings.fixed.items()}
        rest = [agent for agent in seats if agent not in cast and agent not in fixed]
        all_alike = len({seats[agent] for agent in rest}) == 1
        for agent in rest:
            if settings.mode == "per-agent":
                cast[agent] = agent
            elif settings.mode == "shared" or all_alike:
                cast[agent] = "shared"
            else:
                cast[agent] = next(other for other in rest if seats[other] == seats[agent])
        self.players = {player: player for player in fixed.values()}
        self._cast = [(cast | fixed)[agent] for agent in seats]
        return [*settings.groups, *(cast[agent] for agent in rest)]

    def _check_fit(self, agent: str, name: str) -> None:
        seats, home = self._game.seats, self.policies.get(name, agent)
        if home != agent and seats[home] != seats[agent]:
            raise MarlError(
                f"the mapping gives the policy '{name}' agents whose spaces do not fit: "
                f"'{home}' ({seats[home].describe()}) and '{agent}' ({seats[agent].describe()})."
            )

    def _check_console(self) -> None:
        if CONSOLE in self.players.values():
            agents = self._game.console_agents()
            if self._function or self._settings.rotate or agents != [a for a, name in self.pairs if name == CONSOLE]:
                raise MarlError(f"`console` must play exactly {', '.join(agents)}, in every episode, by mapping.fixed.")
