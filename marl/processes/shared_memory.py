"""Memory that a process shares with its workers."""

import shutil
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Any, Self

import numpy as np

from marl.errors import MachineError

_LINUX_FOLDER = Path("/dev/shm")


class SharedBlock(SharedMemory):
    """Shared bytes. `np.asarray` gives an array of them, which keeps the block mapped for as long as it lives."""

    @classmethod
    def of(cls, size: int) -> Self:
        """A new block of zeros. Too little room is refused here, since writing past it would kill the process."""
        if _LINUX_FOLDER.is_dir() and size > (free := shutil.disk_usage(_LINUX_FOLDER).free):
            raise MachineError(
                f"env workers need {size / 1e6:,.0f} MB of shared memory, and {_LINUX_FOLDER} has {free / 1e6:,.0f} MB "
                "free. Enlarge it (in Docker, with --shm-size), lower env.copies, or use --workers 0."
            )
        return cls(create=True, size=size)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        assert self.buf
        return np.frombuffer(self.buf, np.uint8).__array_interface__
