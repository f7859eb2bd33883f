"""Python's and numpy's global generators, which some envs draw from in place of their own."""

import pickle
import random
from typing import Self

import numpy as np


class GlobalGenerators:
    """Seeded states of both global generators, which stand in for the program's within each `with` block."""

    def __init__(self, seed: int, numpy: np.random.BitGenerator | None = None) -> None:
        """`numpy` is the one to use for numpy's, in place of a new one of its usual kind."""
        self._python = self._first_python = random.Random(seed).getstate()
        self._numpy: np.random.BitGenerator = numpy or np.random.MT19937(seed)
        self._seed = seed

    @property
    def were_used(self) -> bool:
        """Whether anything has drawn from these states, in the blocks that have ended."""
        now, first = (pickle.dumps(numpy.state) for numpy in (self._numpy, np.random.MT19937(self._seed)))
        return self._python != self._first_python or now != first

    def __enter__(self) -> Self:
        self.swap()
        return self

    def __exit__(self, *error: object) -> None:
        self.swap()

    def swap(self) -> None:
        """Exchange these states for the current ones."""
        python, numpy = random.getstate(), np.random.get_bit_generator()
        random.setstate(self._python)
        np.random.set_bit_generator(self._numpy)
        self._python, self._numpy = python, numpy
