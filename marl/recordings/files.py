"""A recording on disk: a folder of .npz files, each of which has whole episodes and describes itself."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from compression import zstd
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from pydantic import PositiveInt

from marl.arrays import Array
from marl.env.games import ACTING, TERMINATED, TRUNCATED
from marl.env.settings import EnvSettings
from marl.env.spec import GameSpec
from marl.errors import DamagedFileError, MarlError
from marl.pipeline.settings import PipelineSettings
from marl.recordings.trajectory import TURN, Trajectory
from marl.settings import Arguments, Settings
from marl.spaces.seat_spaces import AgentSpaces
from marl.store.files import check_format, write_atomically, writing

FORMAT = 1
_TRAJECTORY = np.dtype([(name, "<i8") for name in ("episode", "agent", "player", "turns", "bytes")])
_LARGEST_FILE = 2**25  # In bytes. A crash loses no more than this.
_FILES = "episodes-*.npz"


class Source(Settings):
    """Where episodes were played. An env that was recorded in the user's own loop has no id."""

    env: EnvSettings = EnvSettings(id="")
    wrappers: list[Arguments] = []
    frame_skip: PositiveInt = 1
    turn_based: bool

    @classmethod
    def of(cls, game: GameSpec, pipeline: PipelineSettings) -> Source:
        """The source of the episodes that marl plays in a game."""
        env = EnvSettings(**game.env.model_dump(include={"id", "kwargs", "spawns", "split_tuples"}))
        return cls(env=env, wrappers=game.wrappers, frame_skip=pipeline.frame_skip, turn_based=game.turn_based)

    def describe(self) -> str:
        """The env, and how it was stepped."""
        wrappers = "".join(f", {wrapper}" for wrapper in self.wrappers)
        stepping = "turn-based" if self.turn_based else f"frame skip {self.frame_skip}"
        return f"{self.env.describe() or 'an unnamed env'} ({stepping}{wrappers})"


class RecordingWriter:
    """Adds episodes to a recording, which is made if there is none. Several processes may add to one."""

    def __init__(self, path: str | os.PathLike[str], source: Source, agents: Mapping[str, AgentSpaces]) -> None:
        """A folder that cannot take these episodes is refused here, before any is played."""
        self._path, self._source, self._agents = Path(path).expanduser().absolute(), source, agents
        self._waiting: list[Trajectory] = []
        self._episodes = self._bytes = 0
        if files := _files_in(self._path):
            _check_alike(self._path, _read_about(files[0])[:2], source, agents)
        elif self._path.is_file() or any(self._path.glob("[!.]*")):
            raise MarlError(f"{path} exists, and is not a recording. Choose another folder.")
        with writing(self._path):
            self._path.mkdir(parents=True, exist_ok=True)

    def add(self, trajectories: Sequence[Trajectory], players: Mapping[str, str]) -> None:
        """Add an episode, unless nobody acted in it. `players` has the name of each agent's player."""
        if all(len(own) < 2 for own in trajectories):
            return
        self._waiting += [
            replace(own, player=players.get(own.agent, ""), episode=self._episodes) for own in trajectories
        ]
        self._episodes += 1
        self._bytes += sum(len(own.payload()) + own.table.nbytes + own.actions.nbytes for own in trajectories)
        if self._bytes > _LARGEST_FILE:
            self.close()

    def close(self) -> None:
        """Write the episodes that are waiting. More may be added afterwards."""
        if not self._waiting:
            return
        content = _encode(self._source, self._agents, self._waiting)
        with writing(self._path), filelock.FileLock(self._path / ".lock"):
            last = max((file.stem.partition("-")[2] for file in _files_in(self._path)), default="")
            write_atomically(self._path / _FILES.replace("*", f"{int(last or -1) + 1:06}"), content)
        self._waiting, self._episodes, self._bytes = [], 0, 0


class Recording:
    """The episodes in a recording's folder, or in one of its files. Observations are read when they are asked for."""

    source: Source
    agents: dict[str, AgentSpaces]
    trajectories: list[Trajectory]
    """Each agent's part in each episode, in the order of the episodes, which are numbered from 0."""
    episodes: int

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.agents, self.trajectories, self.episodes = Path(path).expanduser(), {}, [], 0
        if not (files := [self.path] if self.path.is_file() else _files_in(self.path)):
            raise MarlError(f"there is no recording in {path}. Make one with: marl match A B --save-episodes FOLDER")
        self.source = _read_about(files[0])[0]
        for file in files:
            source, agents, players = _read_about(file)
            _check_alike(self.path, (self.source, self.agents), source, agents)
            self.agents |= agents
            self.trajectories += _read_trajectories(file, agents, players, self.episodes)
            self.episodes = self.trajectories[-1].episode + 1

    def __repr__(self) -> str:
        return f"Recording({str(self.path)!r}, episodes={self.episodes})"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Within the block, what goes wrong with a recording's contents is an error that names it."""
    faults = (OSError, EOFError, ValueError, TypeError, LookupError, zipfile.BadZipFile, zlib.error, zstd.ZstdError)
    try:
        yield
    except faults as error:
        reason = " ".join(str(error).split())[:200].rstrip(".")
        raise DamagedFileError(f"{path} is damaged, or is not a marl recording: {reason}.") from error


def _files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob(_FILES) if file.stem.partition("-")[2].isdecimal())


def _check_alike(
    path: Path, known: tuple[Source, Mapping[str, AgentSpaces]], source: Source, agents: Mapping[str, AgentSpaces]
) -> None:
    if known[0] != source:
        raise MarlError(f"the recording {path} is of {known[0].describe()}, and cannot also hold {source.describe()}.")
    for agent in (agent for agent in agents if known[1].get(agent, agents[agent]) != agents[agent]):
        raise MarlError(
            f"in the recording {path}, '{agent}' has {known[1][agent].describe()}, and not {agents[agent].describe()}."
        )


def _encode(source: Source, known: Mapping[str, AgentSpaces], trajectories: list[Trajectory]) -> bytes:
    agents = {**known, **{own.agent: own.spaces for own in trajectories}}  # In the env's order, with any that spawned.
    players = [*dict.fromkeys(own.player for own in trajectories)]
    about = {
        "format": FORMAT,
        "source": source.model_dump(mode="json"),
        "agents": {agent: spaces.model_dump() for agent, spaces in agents.items()},
        "players": players,
    }
    numbers, payloads = {agent: number for number, agent in enumerate(agents)}, [own.payload() for own in trajectories]
    index = [
        (own.episode, numbers[own.agent], players.index(own.player), len(own), len(payload))
        for own, payload in zip(trajectories, payloads, strict=True)
    ]
    np.savez_compressed(
        file := io.BytesIO(),
        about=json.dumps(about),
        trajectories=np.array(index, _TRAJECTORY),
        turns=np.concatenate([own.table for own in trajectories]),
        actions=np.concatenate([own.actions.ravel() for own in trajectories]),
        payload=np.frombuffer(b"".join(payloads), np.uint8),
    )
    return file.getvalue()


def _read(file: Path, name: str) -> Array:
    with reading(file), zipfile.ZipFile(file) as archive, archive.open(f"{name}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _read_about(file: Path) -> tuple[Source, dict[str, AgentSpaces], list[str]]:
    with reading(file):
        about: dict[str, Any] = json.loads(_read(file, "about").item())
        check_format(file, about["format"], FORMAT)
        agents = {agent: AgentSpaces(**spaces) for agent, spaces in dict(about["agents"]).items()}
        return Source(**about["source"]), agents, [*map(str, about["players"])]


def _read_trajectories(file: Path, agents: dict[str, AgentSpaces], players: list[str], first: int) -> list[Trajectory]:
    """A file's trajectories, whose episodes are numbered on from `first`."""
    index, turns, actions = (_read(file, name) for name in ("trajectories", "turns", "actions"))
    payload, names = cache(partial(_read, file, "payload")), list(agents)

    def piece(start: int, size: int) -> bytes:
        return payload()[start : start + size].tobytes()

    with reading(file):
        _check_tables(index, turns, actions)
        trajectories, turn, number, byte = [], 0, 0, 0
        for episode, agent, player, count, size in index.tolist():
            spaces = agents[names[agent]]
            rows = actions[number : number + count * (width := len(spaces.actions.dimensions))].reshape(count, width)
            parts = turns[turn : turn + count], rows, partial(piece, byte, size)
            trajectories.append(Trajectory(names[agent], spaces, *parts, players[player], first + episode))
            turn, number, byte = turn + count, number + rows.size, byte + size
    return trajectories


def _check_tables(index: Array, turns: Array, actions: Array) -> None:
    if index.dtype != _TRAJECTORY or turns.dtype != TURN or actions.dtype != np.float64:
        raise ValueError("its arrays have other types")
    if index["turns"].min() < 1 or index["turns"].sum() != len(turns):
        raise ValueError("its trajectories do not add up to its turns")
    if index["episode"][0] or not np.isin(np.diff(index["episode"]), (0, 1)).all():
        raise ValueError("its episodes are not numbered in order")
    status, is_last = turns["status"], np.isin(np.arange(len(turns)), index["turns"].cumsum() - 1)
    acts = (status == ACTING) & turns["has_observation"]
    if not np.where(is_last, np.isin(status, (TERMINATED, TRUNCATED)), acts).all():
        raise ValueError("an agent should observe and act on each turn but its last")
    if not (np.isfinite(turns["reward"]).all() and np.isfinite(actions).all()):
        raise ValueError("a reward or an action is NaN or infinite")
