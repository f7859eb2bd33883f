"""What kind of game an env is, and who is on whose side. All defaults and verdicts read this description."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from marl.errors import MarlError, choose
from marl.settings import Settings

type Kind = Literal["contest", "cooperative", "mixed", "unsure"]
type Information = Literal["perfect", "hidden", "unsure"]


class GameSettings(Settings):
    """What kind of game the env is. marl knows this of library envs, and finds it for others by random play."""

    kind: Literal["contest", "cooperative", "mixed", "unsure"] = "unsure"
    """In a `contest` one side wins, in a `cooperative` game all agents have one goal, and in a `mixed` one each side
    has its own. With `unsure` marl finds out, and plays it as mixed if it cannot."""
    sides: list[list[str]] = []
    """The agents that win and lose together, as in `[["red_*"], ["blue_*"]]`. Any other agent is a side of its own."""
    information: Literal["perfect", "hidden", "unsure"] = "unsure"
    """Whether players who take turns see all that there is, which search needs. With `unsure` marl probes the env."""


@dataclass(frozen=True)
class Description:
    """A game's kind and sides, and how they are known."""

    kind: Kind
    sides: list[int]
    """For each agent, the number of the first agent of its side."""
    has_rivals: bool
    """Whether one side's gain can be another's loss, so that they must not be trained as one team."""
    basis: str = ""
    information: Information = "unsure"
    """It is `perfect` if the players take turns and see everything, so that none needs to be unpredictable."""
    information_basis: str = ""
    has_own_rewards: bool = False
    """Whether a cooperative game is known to pay each agent only for what it does itself."""

    def groups(self, agents: Sequence[str]) -> list[list[str]]:
        """The agents of each side."""
        pairs = list(zip(agents, self.sides, strict=True))
        return [[agent for agent, own in pairs if own == side] for side in sorted(set(self.sides))]

    def settings(self, agents: Sequence[str]) -> GameSettings:
        """The settings to store, so that the game need not be probed again."""
        return GameSettings(kind=self.kind, sides=self.groups(agents), information=self.information)

    def describe(self, agents: Sequence[str]) -> str:
        """The description in a line."""
        if len(agents) == 1:
            return "one agent"
        groups = [
            f"{own[0]} and {len(own) - 1} more" if len(own) > 4 else " + ".join(own) for own in self.groups(agents)
        ]
        sides = "" if self.kind == "cooperative" else f", with the sides {' | '.join(groups)}"
        if self.kind == "unsure":
            return f"unsure, as {self.basis}. It is played as mixed{sides}. Set game.kind to say what it is."
        return f"{self.kind}{sides}" + f" ({self.basis})" * bool(self.basis)

    def describe_information(self) -> str:
        """What the players of a turn-based game can see, and how that is known; empty for any other game."""
        finding = "perhaps hidden" if self.information == "unsure" else self.information
        return f"{finding} information ({self.information_basis})" * bool(self.information_basis)


def sides_by(keys: Iterable[Hashable]) -> list[int]:
    """The sides in which agents with equal keys are together."""
    firsts: dict[Hashable, int] = {}
    return [firsts.setdefault(key, agent) for agent, key in enumerate(keys)]


def with_groups(sides: Sequence[Hashable], agents: Sequence[str], groups: Iterable[list[str]]) -> list[int]:
    """`sides`, but with the agents of each group taken out to form a side of their own."""
    group_of = {agent: ("group", number) for number, group in enumerate(groups) for agent in group}
    return sides_by(group_of.get(agent, side) for agent, side in zip(agents, sides, strict=True))


def spell_groups(groups: dict[str, list[str]], agents: Sequence[str]) -> dict[str, list[str]]:
    """Groups of agents, spelled as the env does and with patterns such as `red_*` written out. Keys name settings."""
    group_of: dict[str, str] = {}
    for key, names in groups.items():
        for name in names:
            matched = [agent for agent in agents if "*" in name and fnmatchcase(agent, name)]
            for agent in matched or [choose(f"agent in {key}", name, agents)]:
                if group_of.setdefault(agent, key) != key:
                    raise MarlError(f"'{agent}' is in both {group_of[agent]} and {key}.")
        if key not in group_of.values():
            raise MarlError(f"{key} has no agents.")
    return {key: [agent for agent, own in group_of.items() if own == key] for key in groups}
