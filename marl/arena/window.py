"""The window in which a person plays."""

import os
from collections.abc import Sequence
from time import monotonic, sleep

import pygame

from marl.arrays import Array

_UP, _RIGHT, _LEFT, _DOWN, _FIRE = "URLDF"
_KEYS = {pygame.K_UP: _UP, pygame.K_RIGHT: _RIGHT, pygame.K_LEFT: _LEFT, pygame.K_DOWN: _DOWN, pygame.K_SPACE: _FIRE}
_MOVES = ["U", "R", "L", "D", "UR", "UL", "DR", "DL"]
_JOYSTICK = [set(held) for held in ("", "F", *_MOVES, *(move + "F" for move in _MOVES))]
"""The keys that are held for each joystick code."""
_LARGEST_SIDE = 900


class Window:
    """A pygame window that shows frames and keeps track of the keyboard."""

    def __init__(self) -> None:
        self.is_open, self.typed = True, ""
        self.lines: list[str] = []
        """The lines that have been typed and entered."""
        self._held: set[str] = set()
        self._tapped: set[str] = set()
        self._next_frame = 0.0

    @classmethod
    def open(cls) -> Window | None:
        """A new window, or None if there is no display."""
        try:
            pygame.display.init()
        except pygame.error:
            return None
        has_display = pygame.display.get_driver() not in ("offscreen", "dummy") or os.environ.get("SDL_VIDEODRIVER")
        return cls() if has_display else None

    def show(self, picture: Array, caption: str, frame_rate: float) -> None:
        """Draw a frame when it is due, and read the keyboard."""
        surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
        scale = min(_LARGEST_SIDE / max(surface.get_size()), 2)
        surface = pygame.transform.scale_by(surface, scale)
        screen = pygame.display.get_surface()
        if not screen or screen.get_size() != surface.get_size():
            screen = pygame.display.set_mode(surface.get_size())
        screen.blit(surface, (0, 0))
        pygame.display.set_caption(f"marl: {caption}")
        pygame.display.flip()
        # pygame's own clock counts whole milliseconds, and so would run Atari games 4% too fast.
        sleep(max(self._next_frame - monotonic(), 0))
        self._next_frame = max(self._next_frame + 1 / frame_rate, monotonic() - 0.1)
        self._tapped.clear()
        for event in pygame.event.get():
            self._handle(event)

    def joystick(self, codes: Sequence[int]) -> int:
        """The action whose joystick code covers the most of the held keys, and no other key."""
        held = self._held | self._tapped
        if not any(_UP in _JOYSTICK[code] for code in codes):  # A paddle controller has only left and right.
            held = {{_UP: _RIGHT, _DOWN: _LEFT}.get(key, key) for key in held}
        return max(range(len(codes)), key=lambda at: len(_JOYSTICK[codes[at]]) if _JOYSTICK[codes[at]] <= held else -1)

    def close(self) -> None:
        """Take the window off the screen."""
        pygame.display.quit()

    def _handle(self, event: pygame.Event) -> None:
        key = getattr(event, "key", None)
        if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
            self.is_open = False
        elif event.type == pygame.KEYUP and key in _KEYS:
            self._held.discard(_KEYS[key])
        elif event.type == pygame.KEYDOWN:
            if key in _KEYS:
                self._held.add(_KEYS[key])
                self._tapped.add(_KEYS[key])
            if key in (pygame.K_RETURN, pygame.K_KP_ENTER):
                self.lines.append(self.typed)
                self.typed = ""
            elif key == pygame.K_BACKSPACE:
                self.typed = self.typed[:-1]
            elif event.unicode.isprintable():
                self.typed += event.unicode
