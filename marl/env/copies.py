"""Steps some copies of an env, and writes what their seats see into arrays that processes can share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from marl.env.copy import Copy, Episode
from marl.env.games import ABSENT, ACTING, Sighting
from marl.env.plan import Plan
from marl.env.spaces import find_mask
from marl.env.view import action_rows
from marl.errors import user_code

OUTCOME, OPENING = 0, 1
"""The phases of a step: what the actions led to, then the first turn of each episode that has just begun."""
_ALIGNMENT = 64


@dataclass
class News:
    """What a step brings that does not fit in arrays."""

    episodes: list[Episode] = field(default_factory=list)
    raw: dict[int, tuple[Any, Any]] = field(default_factory=dict)


class Slate:
    """The arrays of one step, in one block of memory that workers can share. The first axis is the phase."""

    def __init__(self, plan: Plan, allocate: Callable[[int], Any] = bytearray) -> None:
        """`allocate` gives a block of zeros with at least so many bytes."""
        seats, (parts, dtype) = len(plan.sources), action_rows(plan.views)
        layout: list[tuple[tuple[int, ...], DTypeLike]] = [
            ((2, int(plan.sources[-1]) + 1, max(view.frame_bytes for view in plan.views)), np.uint8),
            ((seats, parts), dtype),
            ((2, seats), np.float32),
            ((2, seats), np.int8),
            ((2, seats), np.bool_),
            ((2, seats, max(view.action_count for view in plan.views)), np.bool_),
        ]
        sizes = [-(-prod(shape) * np.dtype(kind).itemsize // _ALIGNMENT) * _ALIGNMENT for shape, kind in layout]
        self.block = allocate(sum(sizes))
        self.frames, self.actions, self.rewards, self.status, self.lost_life, self.masks = (
            part.view(kind)[: prod(shape)].reshape(shape)
            for part, (shape, kind) in zip(np.split(np.asarray(self.block), np.cumsum(sizes)), layout, strict=False)
        )


class Copies:
    """A range of a plan's copies. An episode that ends is followed by the next within the same step."""

    def __init__(self, plan: Plan, slate: Slate, indices: range, saved: list[dict[str, Any]] | None = None) -> None:
        """`saved` has the state of each of the plan's copies, if they are to go on from there."""
        self._plan, self._slate, self._saved, self._first = plan, slate, saved, indices.start
        self._seat_count, self._shares_screen = len(plan.views), plan.shares_screen
        self._seats = slice(indices.start * self._seat_count, indices.stop * self._seat_count)
        self._sources = plan.sources.tolist()
        self._writers = [{view: view.writer(frames) for view in dict.fromkeys(plan.views)} for frames in slate.frames]
        self.copies = {index: Copy(plan, index) for index in indices}
        self._rows = list(zip(slate.status, slate.rewards, slate.masks, strict=True))
        self._unmasked = np.zeros_like(slate.masks[0, self._seats])
        for place, view in enumerate(plan.views):
            self._unmasked[place :: self._seat_count, : view.action_count] = view.codec.legal().ravel()
        self._queues = 1 if plan.first_come else plan.copies
        self._episodes_left = [
            inf if plan.episodes is None else len(range(queue, plan.episodes, self._queues))
            for queue in range(self._queues)
        ]
        self._has_begun = False

    def advance(self) -> News:
        """Start or restore the first episodes, on the first call; afterwards, play the slate's actions."""
        news, slate = News(), self._slate
        slate.status[:, self._seats] = ABSENT
        slate.masks[:, self._seats] = self._unmasked
        with user_code(f"the env {self._plan.game.env.id}"):
            if self._has_begun:
                actions = slate.actions[self._seats].reshape(len(self.copies), -1).tolist()
                playing = [copy for copy in self.copies.values() if copy.is_playing]
                steps = (self._step(copy, actions[copy.index - self._first], news) for copy in playing)
                # Emulators run faster back to back. Other envs may share an array, so each is read at once.
                for copy, sightings in zip(playing, list(steps) if self._shares_screen else steps, strict=True):
                    self._write(OUTCOME, copy.index, sightings, news)
            elif self._saved:
                self._restore(self._saved, news)
            for index in [episode.copy for episode in news.episodes] if self._has_begun else self.copies:
                if not self.copies[index].is_playing and self._episodes_left[index % self._queues]:
                    self._episodes_left[index % self._queues] -= 1
                    self._write(OPENING, index, self.copies[index].begin(), news)
            for writers in self._writers:
                for writer in writers.values():
                    writer.flush()
        self._has_begun = True
        return news

    def state(self) -> list[dict[str, Any]]:
        """That of each copy."""
        with user_code(f"the env {self._plan.game.env.id}"):
            return [copy.state() for copy in self.copies.values()]

    def close(self) -> None:
        """Close the envs."""
        for copy in self.copies.values():
            copy.game.close()

    def _restore(self, saved: list[dict[str, Any]], news: News) -> None:
        for index, copy in self.copies.items():
            copy.restore(saved[index])
            for place, status, _, observation, _, info in copy.seen if self._plan.keeps_raw else ():
                if status == ACTING:
                    news.raw[index * self._seat_count + place] = (observation, info or {})

    def _step(self, copy: Copy, actions: list[Any], news: News) -> list[Sighting]:
        if not self._plan.pipeline.life_ends_return:
            return copy.step(actions, news.episodes)
        before, sightings = copy.game.lives(), copy.step(actions, news.episodes)
        first = copy.index * self._seat_count
        self._slate.lost_life[OUTCOME, first : first + len(before)] = np.less(copy.game.lives(), before)
        return sightings

    def _write(self, phase: int, copy: int, sightings: list[Sighting], news: News) -> None:
        views, writers, needs_frame = self._plan.views, self._writers[phase], True
        statuses, rewards, masks = self._rows[phase]
        for place, status, reward, observation, previous, info in sightings:
            seat, view = copy * self._seat_count + place, views[place]
            statuses[seat], rewards[seat] = status, reward
            if (mask := find_mask(observation, info)) is not None:
                masks[seat, : view.action_count] = view.codec.legal(mask).ravel()
            if needs_frame and observation is not None:
                writers[view].put(self._sources[seat], observation, previous)
                needs_frame = not self._shares_screen
            if self._plan.keeps_raw and status == ACTING:
                news.raw[seat] = (observation, info or {})
