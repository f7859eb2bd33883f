"""One copy of an env, episode after episode: its seeds, its seats, its tally, and how it is saved."""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np

from marl.arrays import Array, derive_seed
from marl.env.agent_group import AgentGroup
from marl.env.games import ACTING, TERMINATED, TRUNCATED, AgentStep
from marl.env.generators import GlobalGenerators
from marl.env.info import InfoTally
from marl.errors import MarlError
from marl.pipeline.observation_spec import action_rows
from marl.recordings.trajectory import EpisodeRecorder, Trajectory
from marl.spaces.seat_spaces import find_mask
from marl.vector.spec import VectorSpec

LONGEST_JOURNAL = 50_000
"""The env steps that are kept in order to play a copy again up to where it was saved."""
_STEPS_BETWEEN_SEEDS = 1000
_MOST_EMPTY_EPISODES = 100
_STATUS = attrgetter("status")


@dataclass(frozen=True)
class Episode:
    """A finished episode. Lists have a value for each of the env's own agents."""

    copy: int
    steps: int
    returns: list[float]
    scores: list[float]
    """What decides the game: the scoreboard where rewards do not tell, or else the mean return of the agent's side."""
    sides: list[int]
    """Each agent's side. Agents with the same number win and lose together."""
    capped: bool
    """Whether a cap on its length stopped a game of a family in which that is a draw."""
    forfeiter: int | None
    fingerprint: int
    """A hash that is equal for episodes with the same actions and rewards."""
    stopped: bool = False
    """Whether marl's own limit on steps ended the episode, where the env would have gone on."""
    info: dict[int, dict[str, float]] = field(default_factory=dict)
    """The metrics from each agent's `info`, by the agent's number."""
    learning: list[int] = field(default_factory=list)
    """In training, the agents that the live policies played."""
    trajectories: list[Trajectory] = field(default_factory=list)
    """All that was seen and done, if the episode is for a recording."""
    cut_rewards: dict[int, float] = field(default_factory=dict)
    """The last reward of each agent whose episode was truncated at the end."""

    @property
    def is_cut(self) -> bool:
        """Whether a limit on its length ended the episode, and not the game's own rules."""
        return self.capped or self.stopped

    def mean_info(self, agents: Iterable[int]) -> dict[str, float]:
        """Each metric from `info`, as the mean over those of `agents` that have it."""
        values = defaultdict(list)
        for agent in agents:
            for name, value in self.info.get(agent, {}).items():
                values[name].append(value)
        return {name: sum(own) / len(own) for name, own in values.items()}


class SubEnv:
    """One env copy, which takes policies' actions by seat and returns agent steps by seat."""

    def __init__(self, vector_spec: VectorSpec, index: int) -> None:
        self.index, self._vector_spec, spec = index, vector_spec, vector_spec.game
        pools = any(view.pipeline.max_pool for view in vector_spec.views)
        needs_raw = vector_spec.keeps_raw or vector_spec.records
        gray = all(view.pipeline.grayscale for view in vector_spec.views) and not needs_raw
        self._seed, self._seedings = derive_seed(vector_spec.seed, "copy", index), 0
        self._generators = GlobalGenerators(self._seed) if spec.draws_globally else None
        """The copy's own global generators, so that it plays the same in any worker and after a resume."""
        with self._generators or nullcontext():
            pipeline = vector_spec.pipeline.model_copy(update={"max_pool": pools})
            self.game = spec.new_game(pipeline, gray=gray, console=vector_spec.console)
        self.is_playing = False
        self.seen: list[AgentStep] = []
        self.recorder: EpisodeRecorder | None = None
        self._sides, self._members = spec.sides, list(spec.members.values())
        self._is_team = [name in spec.team_spaces for name in spec.seats]
        self._decoders = [view.codec.decode_row for view in vector_spec.views]
        self._width, action_dtype = action_rows(vector_spec.views)
        # These games read only acting agents' actions, and an index from 0 needs no decoding.
        self._takes_indices = (spec.family.has_fast_path or spec.turn_based) and all(
            view.codec.is_plain for view in vector_spec.views
        )
        self._journal: array[Any] = array(action_dtype.char)
        """The actions since the env was last seeded."""
        self._keeps_journal = vector_spec.episodes is None and not spec.family.has_fast_path
        self._steps_since_seed, self._info_setting = 0, spec.env.info

    def begin(self) -> list[AgentStep]:
        """Start an episode."""
        for _ in range(_MOST_EMPTY_EPISODES):
            if (seed := self._next_seed()) and self._generators:
                self._generators = GlobalGenerators(seed)
            with self._generators or nullcontext():
                seen = self.game.reset(seed)
            if ACTING in map(_STATUS, seen):
                break
        else:
            raise MarlError(f"the env {self._vector_spec.game.env.id} has no agent that can act after reset().")
        self._steps = self._fingerprint = 0
        self._returns = [0.0] * len(self._sides)
        self._referee = self._vector_spec.game.family.referee(self.game)
        self._groups = self._new_groups() if self._vector_spec.game.team_spaces else {}
        self.is_playing = True
        self._tally: InfoTally | None = None
        if self._vector_spec.records:
            agents = self._vector_spec.game.agent_spaces
            self.recorder = EpisodeRecorder([*agents], [*agents.values()])
        self._take(seen)
        if self._tally:
            self._tally.end_reset()
        return self.seen

    def step(self, actions: list[Any], episodes: list[Episode]) -> list[AgentStep]:
        """Play the seats' rows of actions, end to end. If the episode ends, it is added to `episodes`."""
        vector_spec, referee = self._vector_spec, self._referee if self._vector_spec.refereed else None
        if vector_spec.refereed:
            acting = [step for step in self.seen if step.status == ACTING]
            played = [(step.seat, float(step.reward), *self._row(actions, step.seat)) for step in acting]
            self._fingerprint = hash((self._fingerprint, *played))
        self._steps += 1
        self._steps_since_seed += 1
        if self._keeps_journal and self._steps_since_seed <= LONGEST_JOURNAL:
            self._journal.extend(actions)
        moves = actions if self._takes_indices else self._own_actions(actions)
        if self.recorder:
            self.recorder.act({step.seat: moves[step.seat] for step in self._agents_seen if step.status == ACTING})
        if self._generators:
            with self._generators:
                seen = self.game.step(moves)
        else:
            seen = self.game.step(moves)
        if vector_spec.game.truncates_for_good:
            seen = [step._replace(status=TERMINATED) if step.status == TRUNCATED else step for step in seen]
        if self._referee:
            seen = self._referee.with_true_rewards(seen)
        if referee:
            referee.watch(seen)
        self.is_playing = ACTING in map(_STATUS, seen)
        is_called = self.is_playing and bool(referee and referee.is_over)
        is_stopped = self.is_playing and self._steps == vector_spec.episode_steps and not is_called
        if is_called or is_stopped:
            seen, self.is_playing = self.game.cut(seen), False
        self._take(seen)
        if not self.is_playing:
            episodes.append(self._episode(seen, is_called, is_stopped))
        return self.seen

    @property
    def scores(self) -> list[float]:
        """What each agent has scored in the episode so far: by the referee, or else its return."""
        return self._referee.scores if self._referee else self._returns

    def state(self) -> dict[str, Any]:
        """The copy's saved state: the emulator's, or else the seed and actions that lead here."""
        state: dict[str, Any] = {"seedings": self._seedings}
        if self._vector_spec.game.family.has_fast_path:
            state |= {"game": self.game.state(), "steps": self._steps, "returns": self._returns}
            state["gone"] = [sorted(group.gone) for group in self._groups.values()]
        elif self._steps_since_seed <= LONGEST_JOURNAL:
            state |= {"journal": np.array(self._journal), "digest": self._digest()}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to `state`. If that cannot be done, `is_playing` is false afterwards."""
        self._seedings = state["seedings"] - 1
        self.begin()
        if self._vector_spec.game.family.has_fast_path:
            seen = self.game.restore(state["game"])
            for group, gone in zip(self._groups.values(), state["gone"], strict=True):
                group.gone = set(gone)
            self._take(seen)
            self._steps, self._returns = state["steps"], state["returns"]
        elif not ("journal" in state and self._play_journal(state["journal"]) and self._digest() == state["digest"]):
            self.is_playing, self._seedings, self._steps_since_seed = False, state["seedings"], _STEPS_BETWEEN_SEEDS

    def _play_journal(self, journal: Array) -> bool:
        """Play the saved actions again, and return whether all were legal, as in an env that follows its seed."""
        for actions in map(np.ndarray.tolist, journal.reshape(-1, len(self._members) * self._width)):
            for step in self.seen:
                codec, mask = self._vector_spec.views[step.seat].codec, find_mask(step.observation, step.info)
                if step.status == ACTING and not codec.allows(codec.legal(mask), self._row(actions, step.seat)):
                    return False
            self.step(actions, [])
            if not self.is_playing:
                self.begin()
        return True

    def _digest(self) -> int:
        spaces = list(self._vector_spec.game.agent_spaces.values())
        digest = zlib.crc32(np.array(self._returns).tobytes())
        for step in self._agents_seen:
            for leaf in spaces[step.seat].leaves if step.status == ACTING else ():
                digest = zlib.crc32(np.asarray(leaf.pick(step.observation)).tobytes(), digest)
        return digest

    def _next_seed(self) -> int | None:
        """The seed for the next reset. A library's env is slow to seed, so it mostly gets None."""
        is_due = self._keeps_journal and self._steps_since_seed >= _STEPS_BETWEEN_SEEDS
        if self._seedings and self.seen and not (is_due or self._vector_spec.game.needs_seeds):
            return None
        self._seedings += 1
        self._steps_since_seed = 0
        del self._journal[:]
        return hash((self._seed, self._seedings)) % (2**31 - 1) + 1

    def _row(self, actions: list[Any], seat: int) -> list[Any]:
        return actions[seat * self._width : (seat + 1) * self._width]

    def _own_actions(self, chosen: list[Any]) -> list[Any]:
        """The env's own action for each agent that acts."""
        actions: list[Any] = [None] * len(self._sides)
        for seen in self.seen:
            if seen.status == ACTING:
                seat = seen.seat
                action = self._decoders[seat](self._row(chosen, seat))
                if not self._is_team[seat]:
                    actions[self._members[seat][0]] = action
                    continue
                for agent, own, observation in zip(self._members[seat], action, seen.observation.members, strict=True):
                    actions[agent] = None if observation is None else own
        return actions

    def _take(self, seen: list[AgentStep]) -> list[AgentStep]:
        """Add up the agents' rewards and infos, and turn the agents' steps into the seats' steps."""
        for step in seen:
            self._returns[step.seat] += float(step.reward)
            if step.info and self._info_setting:
                self._tally = self._tally or InfoTally(self._info_setting)
                self._tally.add(step.seat, step.info)
        if self.recorder:
            self.recorder.see(seen)
        self.seen = self._agents_seen = seen
        if self._groups:
            by_agent, self.seen = {step.seat: step for step in seen}, []
            for seat, (first, *_) in enumerate(self._members):
                if seat in self._groups:
                    self.seen += filter(None, [self._groups[seat].gather(by_agent, is_over=not self.is_playing)])
                elif first in by_agent:
                    self.seen.append(by_agent[first]._replace(seat=seat))
        return self.seen

    def _new_groups(self) -> dict[int, AgentGroup]:
        spec = self._vector_spec.game
        return {
            seat: AgentGroup(seat, self._members[seat], self.game, bool(team.state))
            for seat, team in enumerate(map(spec.team_spaces.get, spec.seats))
            if team
        }

    def _episode(self, last: list[AgentStep], is_called: bool, is_stopped: bool) -> Episode:
        """The episode that has just ended. `is_called` says whether the referee ended it."""
        returns, sides, referee = self._returns, self._sides, self._referee
        capped = self._vector_spec.game.family.draws_cut_games and not is_called and TRUNCATED in map(_STATUS, last)
        if self._vector_spec.console:
            returns[1:] = self.game.console_returns(returns[0])
        scores = self.scores
        if not referee and len(set(sides)) < len(sides):
            means = {
                side: fmean(own for own, its in zip(returns, sides, strict=True) if its == side) for side in {*sides}
            }
            scores = [means[side] for side in sides]
        fingerprint, forfeiter = hash((self._fingerprint, *returns)), referee.forfeiter if referee else None
        info = self._tally.metrics() if self._tally else {}
        result = self.index, self._steps, returns, scores, sides, capped, forfeiter, fingerprint, is_stopped
        cut = {step.seat: float(step.reward) for step in last if step.status == TRUNCATED}
        return Episode(
            *result, info, trajectories=self.recorder.trajectories() if self.recorder else [], cut_rewards=cut
        )
