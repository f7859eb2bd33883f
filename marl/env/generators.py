"""Python's and numpy's global generators, which some envs draw from in place of their own."""

import random

import numpy as np


class GlobalGenerators:
    """Seeded states for both. Within each `with` block they stand in for the program's own, and run on."""

    def __init__(self, seed: int) -> None:
        self._python = random.Random(seed).getstate()
        self._numpy: np.random.BitGenerator = np.random.MT19937(seed)

    def __enter__(self) -> None:
        self.swap()

    def __exit__(self, *error: object) -> None:
        self.swap()

    def swap(self) -> None:
        """Exchange these states for the current ones."""
        python, numpy = random.getstate(), np.random.get_bit_generator()  # type: ignore[attr-defined]
        random.setstate(self._python)
        np.random.set_bit_generator(self._numpy)  # type: ignore[attr-defined]
        self._python, self._numpy = python, numpy
