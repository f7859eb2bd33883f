"""Plays episodes for evaluation. A cast is the list of players, one for each of the env's agents."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marl.arrays import derive_seed
from marl.compute.hardware import use_threads
from marl.env.generators import GlobalGenerators
from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.matches.conditions import Conditions
from marl.matches.pairings import Cast, Pairing
from marl.matches.scoring import Played
from marl.pipeline.observation_spec import ObservationSpec
from marl.policies.player_spec import CONSOLE, PlayerSpec
from marl.policies.policy import Policy
from marl.processes.resources import usable_cores
from marl.recordings.files import RecordingWriter, Source
from marl.recordings.trajectory import Trajectory
from marl.replay.buffer import TrajectoryBuffer
from marl.rollouts.runner import EnvRunner
from marl.spaces.seat_spaces import TeamSpaces
from marl.vector.spec import VectorSpec
from marl.vector.sub_env import Episode
from marl.vector.vector_env import VectorEnv

_MOST_COPIES = 32
_USUAL_EPISODE_STEPS, _SECONDS_WORTH_WORKERS = 200, 1.0


@dataclass(frozen=True)
class Seating:
    """The seats and observation specs that a cast of players needs."""

    game: GameSpec
    views: list[ObservationSpec]
    console: bool

    @classmethod
    def of(cls, conditions: Conditions, cast: Cast) -> Seating:
        """The seating for a cast. Raises MarlError, with the reason, if the cast cannot play."""
        game = _with_teams(conditions.game, cast)
        views = game.views(
            conditions.pipeline.model_copy(update={"bins": 0, "actions": "auto", "serve_every": 0, "repeat_limit": 0})
        )
        for seat, (name, leader) in enumerate(zip(game.seats, game.leaders, strict=True)):
            if lineup := (player := cast[leader]).lineup:
                for key in ("frame_skip", "wrappers"):
                    own, here = getattr(lineup.pipeline, key), getattr(conditions.pipeline, key)
                    if own != here:
                        raise MarlError(
                            f"{player.name} was trained with pipeline.{key} = {own}, and this game has {here}."
                        )
                views[seat] = player.network(game, name).view
        return cls(game, views, any(player.name == CONSOLE for player in cast))

    @property
    def kind(self) -> tuple[Any, ...]:
        """A key that is equal for seatings that can share one vector env."""
        observations = (
            (
                view.spaces,
                repr(view.pipeline.sight()),
                view.pipeline.serve_every,
                view.pipeline.repeat_limit,
                view.codec.sizes,
                *view.inputs,
            )
            for view in self.views
        )
        return self.console, tuple(self.game.leaders), *observations


def _with_teams(game: GameSpec, cast: Cast) -> GameSpec:
    """The game with one seat for each team that a player controls centrally."""
    teams, team_spaces = dict(game.teams), {}
    for player in {id(player): player for player in cast}.values():
        own = {agent for agent, its in zip(game.agents, cast, strict=True) if its is player}
        for name, members in player.lineup.teams.items() if player.lineup else ():
            assert player.lineup
            network = player.lineup.networks.get(player.lineup.seating[name] or "")
            spaces = network and network.view.spaces
            if not isinstance(spaces, TeamSpaces) or spaces.decentralized or own.isdisjoint(members):
                continue
            if not own.issuperset(members) or tuple(map(game.agent_spaces.get, members)) != spaces.members:
                raise MarlError(
                    f"{player.name} controls {', '.join(members)} as one team, "
                    f"and they are not one side of {game.env.id} with the spaces that it knows."
                )
            name = next((known for known, its in teams.items() if its == members), f"team of {members[0]}")
            teams[name], team_spaces[name] = members, spaces
    return replace(game, teams=teams, team_spaces=team_spaces) if team_spaces else game


class _CastMatchmaker:
    """Assigns the casts to episodes in order, and samples each mixture anew for each episode."""

    def __init__(self, game: GameSpec, casts: Sequence[Cast], seed: int, sample: bool | None) -> None:
        # Fresh policies, so that their generators follow this seed whatever the players have played before.
        own = {id(player): player.sampling(sample) for cast in casts for player in cast}
        self._casts = enumerate([own[id(player)] for player in cast] for cast in casts)
        self._game, self._rng = game, np.random.default_rng(derive_seed(seed, "draws"))
        self._seats = [
            (name, leader, derive_seed(seed, name)) for name, leader in zip(game.seats, game.leaders, strict=True)
        ]
        self._playing: dict[int, int] = {}
        self.finished: list[tuple[int, Episode]] = []

    def assign(self, copy: int) -> list[Policy | None]:
        self._playing[copy], cast = next(self._casts)
        drawn = {id(player): player.drawn(self._rng) for player in cast}
        return [drawn[id(cast[leader])].policy(self._game, name, seed, self._rng) for name, leader, seed in self._seats]

    def record_episode(self, episode: Episode) -> None:
        self.finished.append((self._playing[episode.copy], episode))


@contextmanager
def saving(conditions: Conditions, path: str | os.PathLike[str] | None) -> Iterator[Conditions]:
    """Conditions under which episodes are added to the recording in `path`, if there is one."""
    if not path:
        yield conditions
        return
    source = Source.of(conditions.game, conditions.pipeline)
    with closing(RecordingWriter(path, source, conditions.game.agent_spaces)) as recording:
        yield replace(conditions, recording=recording)


def play_casts(
    conditions: Conditions, casts: Sequence[Cast], first_come: bool = False
) -> Iterator[tuple[int, Episode]]:
    """Play one episode with each cast, and yield it with the cast's index. All must have one `Seating.kind`."""
    with seated(conditions, casts, first_come) as (_, steps):
        for finished in steps:
            yield from finished


@contextmanager
def seated(
    conditions: Conditions, casts: Sequence[Cast], first_come: bool = False
) -> Iterator[tuple[VectorEnv, Iterator[list[tuple[int, Episode]]]]]:
    """Open a vector env for the casts. Gives it, and an iterator that plays a step and yields finished episodes."""
    seating = Seating.of(conditions, casts[0])
    # Such envs are slow to create, so half as many are used where each would play only one or two games.
    are_few_long_games = seating.game.family.has_long_games and _MOST_COPIES < len(casts) <= 2 * _MOST_COPIES
    spec = VectorSpec(
        seating.game,
        conditions.pipeline,
        seating.views,
        copies=min(len(casts), _MOST_COPIES // (2 if are_few_long_games else 1)),
        seed=conditions.seed,
        episode_steps=conditions.max_steps,
        episodes=len(casts),
        first_come=first_come,
        refereed=True,
        console=seating.console,
        is_searched=any(player.simulations for cast in casts for player in cast),
        keeps_raw=any(player.is_scripted for cast in casts for player in cast),
        records=bool(conditions.recording),
    )
    matchmaker = _CastMatchmaker(seating.game, casts, conditions.seed, conditions.sample)
    workers = 0 if first_come else _workers_for(conditions, len(casts))
    # Scripted players may draw from the global generators.
    generators = GlobalGenerators(derive_seed(conditions.seed, "scripts")) if spec.keeps_raw else nullcontext()

    def save(number: int, trajectories: list[Trajectory]) -> None:
        if conditions.recording:
            names = (player.name for player in casts[number])
            conditions.recording.add(trajectories, dict(zip(seating.game.agent_spaces, names, strict=True)))
            trajectories.clear()

    def steps(runner: EnvRunner) -> Iterator[list[tuple[int, Episode]]]:
        while not runner.is_over:
            with generators:
                runner.start_step()
            runner.finish_step()
            finished, matchmaker.finished = matchmaker.finished, []
            for number, episode in finished:
                save(number, episode.trajectories)
            yield finished

    with ExitStack() as undo, closing(VectorEnv(spec, workers)) as vector:
        use_threads(1, undo)
        buffer = TrajectoryBuffer.of(spec)
        yield vector, steps(EnvRunner(vector, buffer, matchmaker, conditions.random_steps, conditions.epsilon))
        if len(casts) == 1 and not workers and (left := vector.local_copy()).is_playing and left.recorder:
            save(0, left.recorder.trajectories())  # A person has left in the middle of the game.


def _workers_for(conditions: Conditions, episodes: int) -> int:
    if conditions.workers is not None:
        return conditions.workers
    game, steps = conditions.game, episodes * min(conditions.max_steps, _USUAL_EPISODE_STEPS)
    return usable_cores() if game.family.has_long_games or game.step_seconds * steps > _SECONDS_WORTH_WORKERS else 0


def play_episodes(conditions: Conditions, cast: Cast, count: int) -> list[Episode]:
    """Play `count` episodes with one cast."""
    return [episode for _, episode in play_casts(conditions, [cast] * count)]


def play_pairings(conditions: Conditions, pairings: Sequence[Pairing]) -> list[Played]:
    """Play one game for each pairing, and return them in the same order."""
    kinds = {id(own): Seating.of(conditions, own.cast).kind for own in {id(own): own for own in pairings}.values()}
    played: dict[int, Played] = {}
    for turn, kind in enumerate(dict.fromkeys(kinds.values())):
        numbers = [number for number, pairing in enumerate(pairings) if kinds[id(pairing)] == kind]
        reseeded = replace(conditions, seed=derive_seed(conditions.seed, "seating", turn))
        for place, episode in play_casts(reseeded, [pairings[number].cast for number in numbers]):
            played[numbers[place]] = pairings[numbers[place]].played(episode)
    return [played[number] for number in range(len(pairings))]


def own_cast(game: GameSpec, player_spec: PlayerSpec, find: Callable[[str], PlayerSpec]) -> Cast:
    """The cast that a trained player was trained in: its own seats, and any fixed players in theirs."""
    if not player_spec.lineup:
        raise MarlError(f"'{player_spec.name}' is not a trained policy, so it needs an opponent.")
    fixed = player_spec.lineup.fixed
    players = {player: find(player) for player in fixed.values()}
    return [players[fixed[agent]] if agent in fixed else player_spec for agent in game.agent_spaces]
