"""A run's last two checkpoints, and the pieces of replay and the snapshots that they need."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from marl.errors import DamagedFileError, MarlError
from marl.policies.lineup import Lineup
from marl.replay.buffer import TrajectoryBuffer
from marl.store.files import write_atomically
from marl.store.run_folder import RunFolder
from marl.store.tensors import encode_state, load_state, save_state

_LARGEST_PIECE = 2**24  # Its copies then fit in memory that is reused, which is several times faster than fresh.


@dataclass
class Saved:
    """A checkpoint, and the run folder that holds what it names."""

    state: dict[str, Any]
    folder: RunFolder
    notes: list[str] = field(default_factory=list)
    """What the user should know about how it was found."""
    is_earlier: bool = False
    """Whether it is the checkpoint before the last, which is lost."""
    newer: Lineup | None = None
    """The run's policies, if they are newer than the checkpoint and it cannot lead to them again."""

    @classmethod
    def latest(cls, folder: RunFolder) -> Saved | None:
        """The newest checkpoint that can be read; None if there has never been one."""
        faults = []
        for file in (file for file in (folder.checkpoint, folder.earlier_checkpoint) if file.exists()):
            try:
                saved = cls(load_state(file, "checkpoint"), folder, is_earlier=file != folder.checkpoint)
            except DamagedFileError as error:
                faults.append(str(error))
                continue
            if faults:
                saved.notes.append(f"{faults[0]} Going on from the checkpoint before, at step {saved.state['step']:,}.")
            return saved
        if folder.policy.exists():
            raise MarlError(
                f"{faults[0] if faults else f'{folder.path} has lost its checkpoint.'} "
                f"To go on from its policy, use: marl train --init {folder.path}"
            )
        return None

    def keep_what_is_whole(self, is_repeatable: bool) -> None:
        """Do without the replay if any of it is lost, and take the policy file's weights if they are the newest.

        Those are left alone where the run `is_repeatable` and has its replay, since it then comes to them again.
        """
        try:
            for _ in self.pieces():
                pass
        except DamagedFileError as error:
            self.state |= {"experience": None, "pieces": []}
            self.notes.append(str(error))
        policy = readable_policy(self.folder)
        if policy and policy.step > self.state["step"] and not (is_repeatable and self.state["experience"]):
            logged = [record["seconds"] for record in self.folder.records() if record["step"] <= policy.step]
            seconds = max([self.state["seconds"], *logged])
            self.state |= {"experience": None, "pieces": [], "step": policy.step, "seconds": seconds}
            self.newer = policy
            self.notes.append(f"The weights are those of the policy file, at step {policy.step:,}.")

    def pieces(self) -> Iterator[dict[str, Any]]:
        """The pieces of the trajectory buffer, oldest first. A migration may have put some in the checkpoint itself."""
        for piece in self.state["pieces"]:
            yield load_state(self.folder.piece(piece["number"]), "replay")
            yield from piece.get("inline", [])


def readable_policy(folder: RunFolder) -> Lineup | None:
    """The run's policy file, unless that is missing or damaged."""
    with suppress(DamagedFileError):
        return Lineup.read(folder.policy)
    return None


class Checkpoints:
    """Writes checkpoints. Each adds what is new in the buffer as a piece, and deletes pieces that none needs."""

    def __init__(self, folder: RunFolder, resumed: Saved | None) -> None:
        self._folder = folder
        self._needs = [_needs_of(resumed.state)] if resumed else []
        self._pieces: list[dict[str, Any]] = resumed.state["pieces"] if resumed else []
        self._last_number = max(folder.piece_numbers(), default=0)
        if resumed and resumed.is_earlier:  # The newest file is bad, and must not push the good one out.
            write_atomically(folder.checkpoint, folder.earlier_checkpoint.read_bytes())

    def save(self, state: dict[str, Any], buffer: TrajectoryBuffer) -> None:
        """Write a checkpoint. If that fails, the last one is left as it was."""
        kept = [piece for piece in self._pieces if not buffer.has_overwritten(piece["buffer"])]
        if sum(piece["bytes"] for piece in kept) > 2 * buffer.bytes:  # A seat that seldom acts keeps old ones alive.
            kept = []
        try:
            pieces = kept + list(self._write_pieces(buffer, kept[-1]["buffer"] if kept else None))
            state = state | {"pieces": pieces}
            write_atomically(
                self._folder.checkpoint, encode_state("checkpoint", state), self._folder.earlier_checkpoint
            )
            self._pieces, self._needs = pieces, [*self._needs[-1:], _needs_of(state)]
        finally:
            needed = {number for numbers, _ in self._needs for number in numbers}
            for number in set(self._folder.piece_numbers()) - needed:
                self._folder.piece(number).unlink()

    @property
    def snapshots_needed(self) -> set[str]:
        """The names of the snapshots that either checkpoint has in its pool or in play."""
        return {name for _, names in self._needs for name in names}

    def _write_pieces(self, buffer: TrajectoryBuffer, since: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
        for piece in buffer.extract(since, _LARGEST_PIECE):
            self._last_number += 1
            save_state(file := self._folder.piece(self._last_number), "replay", piece)
            yield {"number": self._last_number, "bytes": file.stat().st_size, "buffer": buffer.state()}


def _needs_of(state: dict[str, Any]) -> tuple[list[int], list[str]]:
    return [piece["number"] for piece in state["pieces"]], state["snapshots"]
