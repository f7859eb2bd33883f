"""Several agents in one seat."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from marl.env.action_tree import Idle
from marl.env.games import ACTING, TERMINATED, TRUNCATED, Sighting
from marl.env.spaces import MASK_KEY, find_mask


@dataclass(frozen=True)
class TeamObservation:
    """What a team's seat sees. Lists have a value for each member, which is None for one who does not act."""

    members: list[Any]
    infos: list[Any]
    state: Any = None

    def info(self) -> dict[str, Any]:
        """The members' masks, as the mask of a tuple of their actions."""
        masks = tuple(
            Idle.IDLE if observation is None else find_mask(observation, info)
            for observation, info in zip(self.members, self.infos, strict=True)
        )
        return {MASK_KEY: masks} if any(mask is not None for mask in masks) else {}


class Huddle:
    """Gathers the sightings of a team's members, over one episode, into those of its seat.

    The seat acts whenever a member must, earns the members' mean reward, and ends when the last of them has left.
    """

    def __init__(self, seat: int, members: list[int], read_state: Callable[[], Any] | None, turn_based: bool) -> None:
        self._seat, self._members, self._read_state, self._turn_based = seat, members, read_state, turn_based
        self.earned = 0.0
        self.gone: set[int] = set()

    def gather(self, sightings: Mapping[int, Sighting], is_over: bool) -> Sighting | None:
        """The seat's sighting in a step, if it has one. `sightings` are by agent, in the order that they came."""
        own = [seen for agent, seen in sightings.items() if agent in self._members]
        if not own and len(self.gone) == len(self._members):
            return None
        self.earned += sum(seen[2] for seen in own) / len(self._members)
        shown = {seen[0]: seen for seen in own if seen[1] == ACTING}
        self.gone = (self.gone | {seen[0] for seen in own}) - shown.keys()
        status = ACTING
        if not shown:
            if not is_over and len(self.gone) < len(self._members):
                return None
            cut = [seen for seen in own if seen[1] == TRUNCATED and seen[3] is not None]
            shown = {seen[0]: seen for seen in (cut[:1] if self._turn_based else cut)}  # Those who would have acted.
            status = TRUNCATED if shown else TERMINATED
        reward, self.earned = self.earned, 0.0
        if not shown:
            return self._seat, status, reward, None, None, None
        seen, previous, infos = ([shown[m][at] if m in shown else None for m in self._members] for at in (3, 4, 5))
        observation = TeamObservation(seen, infos, self._read_state() if self._read_state else None)
        return self._seat, status, reward, observation, previous, observation.info()
