"""The observation of a team."""

from dataclasses import dataclass
from typing import Any

from marl.spaces.action_tree import Idle
from marl.spaces.seat_spaces import MASK_KEY, find_mask


@dataclass(frozen=True)
class TeamObservation:
    """The members' observations and infos, with None for a member who does not act, and the env's state."""

    members: list[Any]
    infos: list[Any]
    state: Any = None

    def info(self) -> dict[str, Any]:
        """The team's info, whose action mask is the tuple of the members' masks."""
        masks = tuple(
            Idle.IDLE if observation is None else find_mask(observation, info)
            for observation, info in zip(self.members, self.infos, strict=True)
        )
        return {MASK_KEY: masks} if any(mask is not None for mask in masks) else {}
