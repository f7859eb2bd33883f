"""Steps some copies of an env, and writes what their seats see into arrays that processes can share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from marl.env.games import ABSENT, ACTING, AgentStep
from marl.errors import UnfitEnvError, playing
from marl.pipeline.observation_spec import action_rows
from marl.spaces.seat_spaces import find_mask
from marl.vector.spec import VectorSpec
from marl.vector.sub_env import Episode, SubEnv

OUTCOME, OPENING = 0, 1
"""The phases of a step: what the actions led to, then the first turn of each episode that has just begun."""
_ALIGNMENT = 64


@dataclass
class StepInfo:
    """What a step brings that does not fit in arrays."""

    episodes: list[Episode] = field(default_factory=list)
    raw: dict[int, tuple[Any, Any]] = field(default_factory=dict)


class SharedBuffers:
    """The arrays of one step, in one block of memory that workers can share. The first axis is the phase."""

    def __init__(self, spec: VectorSpec, allocate: Callable[[int], Any] = bytearray) -> None:
        """`allocate` gives a block of zeros with at least so many bytes."""
        seats, (parts, dtype) = len(spec.sources), action_rows(spec.views)
        layout: list[tuple[tuple[int, ...], DTypeLike]] = [
            ((2, int(spec.sources[-1]) + 1, max(view.frame_bytes for view in spec.views)), np.uint8),
            ((seats, parts), dtype),
            ((2, seats), np.float32),
            ((2, seats), np.int8),
            ((2, seats), np.bool_),
            ((2, seats, max(view.action_count for view in spec.views)), np.bool_),
        ]
        sizes = [-(-prod(shape) * np.dtype(kind).itemsize // _ALIGNMENT) * _ALIGNMENT for shape, kind in layout]
        self.block = allocate(sum(sizes))
        self.frames, self.actions, self.rewards, self.status, self.lost_life, self.masks = (
            part.view(kind)[: prod(shape)].reshape(shape)
            for part, (shape, kind) in zip(np.split(np.asarray(self.block), np.cumsum(sizes)), layout, strict=False)
        )


class SubEnvs:
    """A range of a vector's env copies. An episode that ends is followed by the next within the same step."""

    def __init__(
        self, spec: VectorSpec, shared: SharedBuffers, indices: range, saved: list[dict[str, Any]] | None = None
    ) -> None:
        """`saved` has the state of each of the vector's copies, if they are to go on from there."""
        self._vector_spec, self._shared, self._saved, self._first = spec, shared, saved, indices.start
        self._seat_count, self._shares_screen = len(spec.views), spec.shares_screen
        self._seats = slice(indices.start * self._seat_count, indices.stop * self._seat_count)
        self._sources = spec.sources.tolist()
        self._writers = [{view: view.writer(frames) for view in dict.fromkeys(spec.views)} for frames in shared.frames]
        self.copies = {index: SubEnv(spec, index) for index in indices}
        envs = [getattr(copy.game, "env", copy) for copy in self.copies.values()]
        if len({id(getattr(env, "unwrapped", env)) for env in envs}) < len(envs):
            raise UnfitEnvError(f"{spec.game.env.id} returns the same env on every call. Make a new one each time.")
        self._rows = list(zip(shared.status, shared.rewards, shared.masks, strict=True))
        self._unmasked = np.zeros_like(shared.masks[0, self._seats])
        for place, view in enumerate(spec.views):
            self._unmasked[place :: self._seat_count, : view.action_count] = view.codec.legal().ravel()
        self._queues = 1 if spec.first_come else spec.copies
        self._episodes_left = [
            inf if spec.episodes is None else len(range(queue, spec.episodes, self._queues))
            for queue in range(self._queues)
        ]
        self._has_begun = False

    def advance(self) -> StepInfo:
        """Start or restore the first episodes, on the first call; afterwards, play the shared actions."""
        step_info, shared = StepInfo(), self._shared
        shared.status[:, self._seats] = ABSENT
        shared.masks[:, self._seats] = self._unmasked
        with playing(self._vector_spec.game.env.id):
            if self._has_begun:
                actions = shared.actions[self._seats].reshape(len(self.copies), -1).tolist()
                running = [copy for copy in self.copies.values() if copy.is_playing]
                steps = (self._step(copy, actions[copy.index - self._first], step_info) for copy in running)
                # Emulators run faster back to back. Other envs may share an array, so each is read at once.
                for copy, agent_steps in zip(running, list(steps) if self._shares_screen else steps, strict=True):
                    self._write(OUTCOME, copy.index, agent_steps, step_info)
            elif self._saved:
                self._restore(self._saved, step_info)
            for index in [episode.copy for episode in step_info.episodes] if self._has_begun else self.copies:
                if not self.copies[index].is_playing and self._episodes_left[index % self._queues]:
                    self._episodes_left[index % self._queues] -= 1
                    self._write(OPENING, index, self.copies[index].begin(), step_info)
            for writers in self._writers:
                for writer in writers.values():
                    writer.flush()
        self._has_begun = True
        return step_info

    def state(self) -> list[dict[str, Any]]:
        """The saved state of each env copy."""
        with playing(self._vector_spec.game.env.id):
            return [copy.state() for copy in self.copies.values()]

    def close(self) -> None:
        """Close the envs."""
        for copy in self.copies.values():
            copy.game.close()

    def _restore(self, saved: list[dict[str, Any]], step_info: StepInfo) -> None:
        for index, copy in self.copies.items():
            copy.restore(saved[index])
            for step in copy.seen if self._vector_spec.keeps_raw else ():
                if step.status == ACTING:
                    step_info.raw[index * self._seat_count + step.seat] = (step.observation, step.info or {})

    def _step(self, copy: SubEnv, actions: list[Any], step_info: StepInfo) -> list[AgentStep]:
        if not self._vector_spec.pipeline.life_ends_return:
            return copy.step(actions, step_info.episodes)
        before, agent_steps = copy.game.lives(), copy.step(actions, step_info.episodes)
        first = copy.index * self._seat_count
        self._shared.lost_life[OUTCOME, first : first + len(before)] = np.less(copy.game.lives(), before)
        return agent_steps

    def _write(self, phase: int, copy: int, agent_steps: list[AgentStep], step_info: StepInfo) -> None:
        views, writers, needs_frame = self._vector_spec.views, self._writers[phase], True
        statuses, rewards, masks = self._rows[phase]
        for place, status, reward, observation, previous, info in agent_steps:
            seat, view = copy * self._seat_count + place, views[place]
            statuses[seat], rewards[seat] = status, reward
            if (mask := find_mask(observation, info)) is not None:
                masks[seat, : view.action_count] = view.codec.legal(mask).ravel()
            if needs_frame and observation is not None:
                writers[view].put(self._sources[seat], observation, previous)
                needs_frame = not self._shares_screen
            if self._vector_spec.keeps_raw and status == ACTING:
                step_info.raw[seat] = (observation, info or {})
