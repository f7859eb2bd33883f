"""A team's observation spec. A team's frame holds its members' frames and the env's state, side by side."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.errors import MarlError
from marl.pipeline.observation_spec import AgentObservationSpec, Input, ObservationSpec
from marl.pipeline.settings import PipelineSettings
from marl.spaces.seat_spaces import AgentSpaces, TeamSpaces
from marl.spaces.team_observation import TeamObservation


@dataclass(frozen=True)
class MemberGroup:
    """The members who have equal spaces. Their inputs come as one batch, [batch * members, ...]."""

    view: AgentObservationSpec
    members: list[int]
    """The members' indices in the team."""
    inputs: slice
    """The slice of the team's inputs that belongs to these members."""
    offset: int
    stored: int
    """The number of frames that these members take up: one if they share a frame."""

    def frames_in(self, frames: Array) -> Array:
        """These members' part of the team's frames, as [..., stored, bytes]."""
        own = frames[..., self.offset : self.offset + self.stored * self.view.frame_bytes]
        return own.reshape(*own.shape[:-1], self.stored, -1)


class TeamObservationSpec(ObservationSpec):
    """The observation spec of a team. Its inputs are each member group's, then flags of who acts, then the state's."""

    spaces: TeamSpaces

    def __init__(
        self, spaces: TeamSpaces, pipeline: PipelineSettings, agent_count: int, teams: list[list[int]]
    ) -> None:
        """`teams` lists the agents of each team in the env. Any team of the right size may use this spec."""
        super().__init__(spaces, pipeline, decentralized=spaces.decentralized)
        self._teams = np.zeros((agent_count, len(spaces.members)), np.int64)
        for team in (team for team in teams if len(team) == len(spaces.members)):
            self._teams[team[0]] = team
        self.kinds: list[MemberGroup] = []
        for own in dict.fromkeys(spaces.members if spaces.sees_members else ()):
            view = AgentObservationSpec(own, pipeline, agent_count)
            members = [place for place, other in enumerate(spaces.members) if other == own]
            stored = 1 if spaces.share_frame else len(members)
            first = len(self.inputs)
            self.inputs += [
                replace(spec, repeats=len(members) if spaces.decentralized else stored) for spec in view.inputs
            ]
            self.kinds.append(MemberGroup(view, members, slice(first, len(self.inputs)), self.frame_bytes, stored))
            self.frame_bytes += stored * view.frame_bytes

        # A shared frame may be other teams' too, so it cannot say anything about this one.
        flag_count = 0 if spaces.share_frame else len(spaces.members)
        self.flags = slice(self.frame_bytes, self.frame_bytes + flag_count)
        self.frame_bytes += -(-flag_count // 4) * 4
        self.overview = slice(len(self.inputs) if spaces.state else 0, None)
        """The slice of the inputs that a centralized critic or a mixer reads."""
        if flag_count:
            self.inputs.append(Input("vector", (1, flag_count), is_unit=True))

        self.state_offset, self.state_view = self.frame_bytes, None
        if spaces.state:
            state = AgentSpaces(leaves=spaces.state, actions=spaces.members[0].actions)
            whole = pipeline.model_copy(update={"observation_keys": []})
            self.state_view = AgentObservationSpec(state, whole, agent_count)
            self.inputs += self.state_view.inputs
            self.frame_bytes += self.state_view.frame_bytes

    @cached_property
    def main_input(self) -> Input:
        """The members' main input, or the state's if the team sees only that; never the flags of who acts."""
        return super().main_input if self.kinds or not self.state_view else self.state_view.main_input

    def present(self, frames: Array, agents: Array) -> list[Array]:
        arrays = []
        for kind in self.kinds:
            repeats = self.inputs[kind.inputs.start].repeats
            own = kind.frames_in(frames).swapaxes(1, 2).repeat(repeats // kind.stored, axis=1)
            if self.spaces.decentralized and frames.shape[1] > 1 and not frames[..., self.flags].all():
                _begin_at_arrival(own, frames[..., self.flags][..., kind.members].swapaxes(1, 2))
            observers = self._teams[agents][:, kind.members[:repeats]].ravel()
            arrays += kind.view.present(own.reshape(-1, *own.shape[2:]), observers)
        if self.flags.stop > self.flags.start:
            arrays.append(frames[:, -1:, self.flags].astype(np.float32))
        if self.state_view:
            arrays += self.state_view.present(frames[..., self.state_offset :], agents)
        return arrays

    def writer(self, frames: Array) -> TeamWriter:
        return TeamWriter(self, frames)

    def describe_grids(self) -> list[str]:
        views = [*(kind.view for kind in self.kinds), self.state_view]
        return [text for view in filter(None, views) for text in view.describe_grids()]

    def floats(self, frames: Array) -> list[Array]:
        members = [part for kind in self.kinds for part in kind.view.floats(kind.frames_in(frames))]
        return members + (self.state_view.floats(frames[..., self.state_offset :]) if self.state_view else [])


def _begin_at_arrival(stacks: Array, acts: Array) -> None:
    """In [batch, members, stack, bytes], a newcomer's first frame is repeated, as it is when the member plays alone."""
    for time in reversed(range(stacks.shape[2] - 1)):
        is_before = ~acts[..., time:].all(axis=-1)
        stacks[is_before, time] = stacks[is_before, time + 1]


class TeamWriter:
    """Writes a team's observations into rows of `frames`. A member who does not act is all zeros."""

    def __init__(self, view: TeamObservationSpec, frames: Array) -> None:
        self._view, self._frames = view, frames
        self._writers = {
            member: kind.view.writer(kind.frames_in(frames)[:, place])
            for kind in view.kinds
            for place, member in enumerate(kind.members[: kind.stored])
        }
        self._state_writer = view.state_view.writer(frames[:, view.state_offset :]) if view.state_view else None

    def put(self, row: int, observation: TeamObservation, previous: Any = None) -> None:
        """Take a copy of `observation`. `previous` has each member's frame before it, for `max_pool`."""
        seen, previous = observation.members, previous or [None] * len(observation.members)
        present = [member for member, own in enumerate(seen) if own is not None]
        if self._view.spaces.share_frame:
            first = seen[present[0]]
            if not all(seen[member] is first or np.array_equal(seen[member], first) for member in present):
                raise MarlError("a team's members shared one picture at first, and now see different ones.")
            seen, previous = [first], [previous[present[0]]]
        else:
            if len(present) < len(seen):
                self._frames[row, : self._view.state_offset] = 0
            self._frames[row, self._view.flags] = [own is not None for own in seen]
        for member, writer in self._writers.items():
            if seen[member] is not None:
                writer.put(row, seen[member], previous[member])
        if self._state_writer and observation.state is not None:
            self._state_writer.put(row, observation.state)

    def flush(self) -> None:
        """Process and write the pictures that `put` has queued."""
        for writer in filter(None, (*self._writers.values(), self._state_writer)):
            writer.flush()


def observation_spec_of(
    spaces: AgentSpaces | TeamSpaces, pipeline: PipelineSettings, agent_count: int, teams: list[list[int]]
) -> ObservationSpec:
    """The observation spec of an agent or a team."""
    if isinstance(spaces, TeamSpaces):
        return TeamObservationSpec(spaces, pipeline, agent_count, teams)
    return AgentObservationSpec(spaces, pipeline, agent_count)
