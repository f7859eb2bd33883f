"""Helpers that every layer shares: the array type, derived seeds, and allocator tuning."""

import ctypes
import platform
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def derive_seed(seed: int, *purpose: str | int) -> int:
    """An independent seed for one purpose. It is never 0, which the Atari emulator takes to mean the clock."""
    sequence = np.random.SeedSequence([seed, zlib.crc32(repr(purpose).encode())])
    return int(sequence.generate_state(1)[0]) % (2**31 - 1) + 1


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's large temporaries back to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
