"""Reads an emulator's screen into one array that is reused."""

from typing import Any

import numpy as np
from multi_agent_ale_py.ale_python_interface import ale_lib

from marl.arrays import Array

_UNKNOWN = 255  # No Atari colour is this bright.
_MOST_CHANGED_WORDS = 600


class Screen:
    """A buffer that one of the emulator's C functions fills with the screen or the RAM."""

    def __init__(self, handle: int, shape: tuple[int, ...], function: Any) -> None:
        self.pixels = np.zeros(shape, np.uint8)
        self._handle, self._function, self._address = handle, function, self.pixels.ctypes.data

    def read(self) -> None:
        """Bring `pixels` up to date."""
        self._function(self._handle, self._address)

    def show(self, pixels: Array) -> None:
        """Hold `pixels` until the next `read`."""
        self.pixels[:] = pixels


class GrayScreen(Screen):
    """A grayscale screen that converts only changed pixels, since palette indices are ten times cheaper to fetch."""

    def __init__(self, handle: int, shape: tuple[int, ...]) -> None:
        super().__init__(handle, (*shape[:2], 1), ale_lib.getScreenGrayscale)
        self._words = self.pixels.reshape(-1).view(np.uint64)  # Eight pixels are compared at a time.
        self._palettes = [(words, words.ctypes.data) for words in np.full((2, len(self._words)), 2**64 - 1, np.uint64)]
        self._grays = bytes([_UNKNOWN]) * 256

    def show(self, pixels: Array) -> None:
        super().show(pixels)
        self._palettes[0][0][:] = 2**64 - 1  # So that everything counts as changed.

    def read(self) -> None:
        self._palettes.reverse()
        (new, address), (old, _) = self._palettes
        ale_lib.getScreen(self._handle, address)
        changed = (new != old).nonzero()[0]
        grays = new[changed].tobytes().translate(self._grays) if len(changed) < _MOST_CHANGED_WORDS else None
        if grays is not None and _UNKNOWN not in grays:
            self._words[changed] = np.frombuffer(grays, np.uint64)
            return
        super().read()
        if grays is not None:  # The emulator does not tell its palette, so it is learned from what it draws.
            table = np.frombuffer(self._grays, np.uint8).copy()
            table[new.view(np.uint8)] = self.pixels.ravel()
            self._grays = table.tobytes()
