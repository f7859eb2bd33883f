"""A person at the keyboard. The window is on SDL's virtual display."""

import io
import itertools
import json
from pathlib import Path

import pygame
import pytest
from helpers import NIM, cli

import marl
from marl.arena import window


@pytest.fixture
def keyboard(monkeypatch):
    """Takes the key events for some frames, and gives the pictures that the window had and the time that it waited."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("sys.stdin", io.StringIO())
    script, pictures, clock, frames = {}, [], [0.0], itertools.count()

    def events():
        pictures.append(pygame.surfarray.array3d(pygame.transform.scale(pygame.display.get_surface(), (160, 210))))
        return [pygame.Event(kind, key=key, unicode=chr(key % 128)) for kind, key in script.get(next(frames), [])]

    monkeypatch.setattr(pygame.event, "get", events)
    monkeypatch.setattr(window, "monotonic", lambda: clock[0])
    monkeypatch.setattr(window, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    return script, pictures, clock


def paddle_row(picture):
    column = picture[141, 34:194].astype(int)
    return (column[:, 1] > column[:, 0]).nonzero()[0].mean()


def test_arrow_keys_move_the_paddle_at_60_frames_a_second(keyboard):
    script, pictures, clock = keyboard
    script[70], script[80] = [(pygame.KEYDOWN, pygame.K_UP)], [(pygame.KEYUP, pygame.K_UP)]
    script[90], script[120] = [(pygame.KEYDOWN, pygame.K_DOWN)], [(pygame.KEYDOWN, pygame.K_ESCAPE)]
    played = marl.play("console", env="pong")
    assert (played.agent, played.frames, played.finished, clock[0]) == ("first_0", 120, False, pytest.approx(2))
    assert paddle_row(pictures[88]) < paddle_row(pictures[69]) < paddle_row(pictures[105])


def test_moves_are_typed_in_the_window(keyboard):
    Path("last.py").write_text("def act(seen, info): return seen['action_mask'].nonzero()[0][-1]")
    for frame, letter in enumerate("0\r0\rx\b1\r2\r"):
        keyboard[0][frame] = [(pygame.KEYDOWN, ord(letter))]
    played = marl.play("last.py:act", env="tictactoe")
    assert (played.scores, played.finished, played.frames) == ({"player_1": 1, "player_2": -1}, True, 5)


def test_moves_are_typed_in_the_terminal_where_there_is_no_picture():
    done = cli("play", "random", "--env", NIM, "--as", "player_0", "--json", input="seven\n9\n" + "1\n" * 30)
    assert json.loads(done.stdout)["finished"]
    assert "'9' is not a legal move. Type one of 1, 2, 3" in done.stderr
