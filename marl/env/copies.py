"""Steps some copies of an env, and writes what their seats see into arrays that processes can share."""

import mmap
from dataclasses import dataclass, field
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from marl.arrays import Array, derive_seed
from marl.env.games import ABSENT, ACTING, TRUNCATED, Sighting
from marl.env.referee import PongReferee
from marl.env.settings import PipelineSettings
from marl.env.spaces import find_mask
from marl.env.spec import GameSpec
from marl.env.view import FrameWriter, View
from marl.errors import MarlError, user_code

_MOST_EMPTY_EPISODES = 100
_STATUS = itemgetter(1)
OUTCOME, OPENING = 0, 1
"""The phases of a step: what the actions led to, then the first turn of each episode that has just begun."""


@dataclass(frozen=True)
class Plan:
    """Everything about a vector of seats. Seat number = copy * agents + agent."""

    game: GameSpec
    pipeline: PipelineSettings
    views: list[View]
    """How each agent sees. In a match they come from different players' pipelines."""
    copies: int
    seed: int
    episode_steps: int = 0
    """Env steps after which an episode is truncated; 0 for never."""
    episodes: int | None = None
    """Episodes to play in all, shared evenly so that short ones are not favoured; None for no end."""
    refereed: bool = False
    """Whether stalling forfeits, and play is fingerprinted."""
    console: bool = False
    keeps_raw: bool = False
    """Whether acting seats' raw observations and infos are passed on, as scripted players need."""

    @property
    def shares_screen(self) -> bool:
        """Whether all seats of a copy have the same frame."""
        return self.game.is_fast and all(view.pipeline.sight() == self.views[0].pipeline.sight() for view in self.views)

    @property
    def sources(self) -> Array:
        """For each seat, the row of `Slate.frames` that it sees."""
        seats = np.arange(self.copies * len(self.views))
        return seats // len(self.views) if self.shares_screen else seats


@dataclass(frozen=True)
class Episode:
    """A finished episode. Lists have a value for each agent."""

    copy: int
    steps: int
    returns: list[float]
    scores: list[float]
    """What decides the game: the scoreboard in Pong, the return elsewhere."""
    sides: list[int]
    """Agents with the same number win and lose together."""
    capped: bool
    """Whether an Atari game was stopped by a cap on its length."""
    forfeiter: int | None
    fingerprint: int
    """Equal for episodes with the same actions and rewards."""


@dataclass
class News:
    """What a step brings that does not fit in arrays."""

    episodes: list[Episode] = field(default_factory=list)
    raw: dict[int, tuple[Any, Any]] = field(default_factory=dict)


class Slate:
    """The arrays of one step, in memory that forked workers share. The first axis is the phase."""

    def __init__(self, plan: Plan) -> None:
        seats = len(plan.sources)
        self.actions = _shared((seats,), np.int64)
        self.status = _shared((2, seats), np.int8)
        self.rewards = _shared((2, seats), np.float32)
        self.lost_life = _shared((2, seats), np.bool_)
        self.masks = _shared((2, seats, max(view.action_count for view in plan.views)), np.bool_)
        self.frames = _shared((2, plan.sources[-1] + 1, max(view.frame_bytes for view in plan.views)), np.uint8)


def _shared(shape: tuple[int, ...], dtype: type) -> Array:
    return np.frombuffer(mmap.mmap(-1, prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)


class _Copy:
    """One game, and the tally of its current episode."""

    def __init__(self, plan: Plan, index: int) -> None:
        self.index, self._plan = index, plan
        pools = any(view.pipeline.max_pool for view in plan.views)
        gray = all(view.pipeline.grayscale for view in plan.views) and not plan.keeps_raw
        self.game = plan.game.new_game(
            plan.pipeline.model_copy(update={"max_pool": pools}), gray=gray, console=plan.console
        )
        self.episodes_left = np.inf if plan.episodes is None else len(range(index, plan.episodes, plan.copies))
        self._seeds = plan.game.seeds(derive_seed(plan.seed, "copy", index))
        self._is_pong, self._sides = plan.game.is_pong, plan.game.sides

    def begin(self) -> list[Sighting]:
        for _ in range(_MOST_EMPTY_EPISODES):
            self._seen = self.game.reset(next(self._seeds))
            if ACTING in map(_STATUS, self._seen):
                break
        else:
            raise MarlError(f"the env {self._plan.game.env.id} has no agent that can act after reset().")
        self._steps = self._fingerprint = 0
        self._returns = [0.0] * len(self._plan.views)
        self._referee = PongReferee(self.game.emulator, len(self._returns)) if self._is_pong else None
        self._tally()
        return self._seen

    def step(self, actions: list[int], episodes: list[Episode]) -> list[Sighting]:
        plan, forfeiter = self._plan, None
        if plan.refereed:
            moves = [
                (seat, float(reward), actions[seat]) for seat, status, reward, *_ in self._seen if status == ACTING
            ]
            self._fingerprint = hash((self._fingerprint, *moves))
        self._seen = self.game.step(actions)
        self._steps += 1
        if self._referee:
            self._referee.watch(self._seen)
            forfeiter = self._referee.staller if plan.refereed else None
        goes_on = ACTING in map(_STATUS, self._seen)
        if goes_on and (self._steps == plan.episode_steps or forfeiter is not None):
            self._seen, goes_on = self.game.cut(self._seen), False
        self._tally()
        if not goes_on:
            self.episodes_left -= 1
            capped = bool(plan.game.cartridge) and forfeiter is None and TRUNCATED in map(_STATUS, self._seen)
            if plan.console and len(self._returns) == 2:  # The emulator reports only the player's side of each point.
                self._returns[1] = -self._returns[0]
            scores = self._referee.scores if self._referee else self._returns
            fingerprint = hash((self._fingerprint, *self._returns))
            episodes.append(
                Episode(self.index, self._steps, self._returns, scores, self._sides, capped, forfeiter, fingerprint)
            )
        return self._seen

    def _tally(self) -> None:
        for seen in self._seen:
            self._returns[seen[0]] += float(seen[2])


class Copies:
    """A range of a plan's copies. An episode that ends is followed by the next within the same step."""

    def __init__(self, plan: Plan, slate: Slate, indices: range) -> None:
        self._plan, self._slate = plan, slate
        self._agent_count, self._shares_screen = len(plan.views), plan.shares_screen
        self._seats = slice(indices.start * self._agent_count, indices.stop * self._agent_count)
        self._sources = plan.sources.tolist()
        self._writers = [{view: FrameWriter(view, frames) for view in plan.views} for frames in slate.frames]
        self._copies = {index: _Copy(plan, index) for index in indices}
        self._rows = list(zip(slate.status, slate.rewards, slate.masks, strict=True))
        self._has_begun = False

    def advance(self) -> News:
        """Start the first episodes, on the first call; afterwards, play the slate's actions."""
        news = News()
        self._slate.status[:, self._seats], self._slate.masks[:, self._seats] = ABSENT, True
        with user_code(f"the env {self._plan.game.env.id}"):
            if self._has_begun:
                actions = self._slate.actions.reshape(-1, self._agent_count).tolist()
                playing = [copy for copy in self._copies.values() if copy.episodes_left]
                steps = (self._step(copy, actions[copy.index], news) for copy in playing)
                # Emulators run faster back to back. Other envs may share an array, so each is read at once.
                for copy, sightings in zip(playing, list(steps) if self._shares_screen else steps, strict=True):
                    self._write(OUTCOME, copy.index, sightings, news)
            for index in [episode.copy for episode in news.episodes] if self._has_begun else self._copies:
                if self._copies[index].episodes_left:
                    self._write(OPENING, index, self._copies[index].begin(), news)
            for writers in self._writers:
                for writer in writers.values():
                    writer.flush()
        self._has_begun = True
        return news

    def close(self) -> None:
        """Close the envs."""
        for copy in self._copies.values():
            copy.game.close()

    def _step(self, copy: _Copy, actions: list[int], news: News) -> list[Sighting]:
        if not self._plan.pipeline.life_ends_return:
            return copy.step(actions, news.episodes)
        before, sightings = copy.game.lives(), copy.step(actions, news.episodes)
        first = copy.index * self._agent_count
        self._slate.lost_life[OUTCOME, first : first + len(before)] = np.less(copy.game.lives(), before)
        return sightings

    def _write(self, phase: int, copy: int, sightings: list[Sighting], news: News) -> None:
        views, writers, needs_frame = self._plan.views, self._writers[phase], True
        statuses, rewards, masks = self._rows[phase]
        for agent, status, reward, observation, previous, info in sightings:
            seat, view = copy * self._agent_count + agent, views[agent]
            statuses[seat], rewards[seat] = status, reward
            if (mask := find_mask(observation, info)) is not None:
                masks[seat, : view.action_count] = view.spaces.actions.legal(mask)
            if needs_frame and observation is not None:
                writers[view].put(self._sources[seat], observation, previous)
                needs_frame = not self._shares_screen
            if self._plan.keeps_raw and status == ACTING:
                news.raw[seat] = (observation, info or {})
