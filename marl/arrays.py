"""Types and seeds that every layer shares."""

import zlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def derive_seed(seed: int, *purpose: str | int) -> int:
    """An independent seed for one purpose. It is never 0, which the emulator takes to mean the clock."""
    sequence = np.random.SeedSequence([seed, zlib.crc32(repr(purpose).encode())])
    return int(sequence.generate_state(1)[0]) % (2**31 - 1) + 1
