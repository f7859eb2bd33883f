"""The pipeline that suits an env when nobody says otherwise."""

from typing import Any

from marl.env.spec import GameSpec
from marl.env.sprites import sprite_pipeline

ATARI_STICKINESS = 0.25
_PICTURE_PIXELS = 48 * 48
_PICTURE_STEPS = {"crop", "grayscale", "resize", "interpolation", "points", "scenery"}


def usual_pipeline(game: GameSpec, given: dict[str, Any], *, tries_points: bool = False) -> dict[str, Any]:
    """The `given` pipeline settings, with the rest chosen from the env's spaces."""
    usual: dict[str, Any] = {"perspective": "indicator" if len(game.agent_spaces) > 1 else "none"}
    pictures = [leaf for spaces in game.agent_spaces.values() for leaf in spaces.leaves if leaf.kind == "picture"]
    # An env that skips frames has been prepared by its author, and one that takes turns has no frames.
    is_raw_atari = game.is_atari and not (game.frame_skippers or game.turn_based)
    if is_raw_atari:
        usual |= {"sticky_actions": 0.0 if game.has_sticky_actions else ATARI_STICKINESS, "frame_skip": 4}
        usual["max_pool"] = bool(pictures) and given.get("frame_skip") != 1
    if game.is_atari:
        usual["reward_clip"] = 1.0
    if pictures:
        height, width, channels = max(leaf.grid for leaf in pictures)
        shrink = (height * width / _PICTURE_PIXELS) ** 0.5
        if shrink >= 1.5:
            usual["resize"] = [max(round(height / shrink), 1), max(round(width / shrink), 1)]
            usual["grayscale"] = all(leaf.grid[2] == 3 for leaf in pictures)
        if channels in (1, 3) and not game.turn_based:  # With other counts, the env has stacked frames itself.
            usual["frame_stack"] = 4
        if tries_points and is_raw_atari and channels == 3 and not given.keys() & _PICTURE_STEPS:
            usual |= sprite_pipeline(game, bool(given.get("corners")))
    return usual | given
