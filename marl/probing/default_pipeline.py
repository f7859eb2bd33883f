"""The pipeline that suits an env when nobody says otherwise."""

from typing import Any

from marl.assignments import merged
from marl.env.spec import GameSpec
from marl.pipeline.settings import PipelineSettings
from marl.settings import parse

_PICTURE_PIXELS = 48 * 48


def default_pipeline(game: GameSpec, given: dict[str, Any], *, tries_sprites: bool = False) -> dict[str, Any]:
    """The `given` pipeline settings, with the rest chosen from the env's spaces."""
    usual: dict[str, Any] = {"perspective": "indicator" if len(game.agent_spaces) > 1 else "none"}
    reading = {key: given[key] for key in given.keys() & {"observation_keys", "channels"}}
    leaves_of = parse(PipelineSettings, reading, "pipeline").leaves_of
    pictures = [leaf for spaces in game.agent_spaces.values() for leaf in leaves_of(spaces) if leaf.kind == "picture"]
    if pictures:
        height, width, channels = max(leaf.grid for leaf in pictures)
        shrink = (height * width / _PICTURE_PIXELS) ** 0.5
        if shrink >= 1.5:
            usual["resize"] = [max(round(height / shrink), 1), max(round(width / shrink), 1)]
            usual["grayscale"] = all(leaf.grid[2] == 3 for leaf in pictures)
        if channels in (1, 3) and not game.turn_based:  # With other counts, the env has stacked frames itself.
            usual["frame_stack"] = 4
    return merged(usual | game.family.default_pipeline(game, given, tries_sprites), given)
