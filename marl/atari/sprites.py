"""Finds out whether an Atari game is a few sprites moving over fixed scenery, which suits `pipeline.points`."""

from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.env.spec import GameSpec
from marl.pipeline import pictures
from marl.pipeline.settings import PipelineSettings

_SAMPLES, _FRAMES_APART = 150, 32  # Holding each random action this long carries sprites all over the screen.
_MOST_POINTS = 256
_MARGIN = 0.14  # Of the screen's height.
_LEAST_TURNOVER = 0.35  # What stays lit from sample to sample is a trail or a wall, which keypoints cannot describe.
_MOST_EDGES = 0.16  # Busier scenery is a board or a maze, which has to be seen.


def sprite_pipeline(game: GameSpec, corners: bool) -> dict[str, Any]:
    """Pipeline settings that show the game's sprites as points; empty if the game is not sprites on scenery."""
    height, width, _ = game.agent_spaces[game.agents[0]].leaves[0].grid
    steps: dict[str, Any] = {"grayscale": True, "resize": [height // 2, width // 2], "interpolation": "nearest"}
    screens = _sample_screens(game, PipelineSettings(frame_skip=_FRAMES_APART, max_pool=True, **steps))[1:]
    top, bottom = _field_of_play(screens)
    screens = screens[:, top:bottom]
    steps |= {"crop": [2 * top, 2 * bottom, 0, width], "resize": [bottom - top, width // 2]}
    scenery = np.sort(screens, axis=0)[len(screens) // 2]
    lit = (screens != scenery).sum(axis=(1, 2, 3))
    turnover = np.median((screens[1:] != screens[:-1]).sum(axis=(1, 2, 3))) / max(np.median(lit), 1)
    edges = (scenery[1:] != scenery[:-1]).mean() + (scenery[:, 1:] != scenery[:, :-1]).mean()
    usual_count = np.percentile(lit, 90)
    if not 0 < usual_count <= _MOST_POINTS or turnover < _LEAST_TURNOVER or edges > _MOST_EDGES:
        return {}
    if corners:
        listed = pictures.to_points(screens, _MOST_POINTS, scenery.ravel(), corners)
        usual_count = np.percentile(np.count_nonzero(listed[:, 0], axis=1), 90)
    points = min(16 * int(np.ceil(1.5 * usual_count / 16)), _MOST_POINTS)
    return steps | {"points": points, "scenery": pictures.to_text(scenery), "frame_stack": 4 if points <= 96 else 2}


def _field_of_play(screens: Array) -> tuple[int, int]:
    """The first and last rows of the playing field, without the scores and clocks near the top and bottom edges."""
    height = screens.shape[1]
    changes = (screens != screens[0]).any(axis=(0, 2, 3))
    bands = np.flatnonzero(np.diff(changes, prepend=False, append=False)).reshape(-1, 2).tolist()
    top = max((end for _, end in bands if end <= _MARGIN * height), default=0)
    return top, min((start for start, _ in bands if start >= (1 - _MARGIN) * height), default=height)


def _sample_screens(game: GameSpec, pipeline: PipelineSettings) -> Array:
    view = game.views(pipeline)[0]
    frames = np.zeros((_SAMPLES, view.frame_bytes), np.uint8)
    writer = view.writer(frames)
    with closing(game.new_game(pipeline)) as copy:
        for row, seen in enumerate(islice(game.random_play(copy), _SAMPLES)):
            writer.put(row, *seen[0][3:5])
    writer.flush()
    return view.present(frames[:, None], np.zeros(_SAMPLES, int))[0][:, 0]
