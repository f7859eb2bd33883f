"""`FrameWriter` and the seat's perspective in a graph: from one raw observation to a frame of each network input."""

import numpy as np

from marl.arena.standalone import pictures
from marl.arena.standalone.graph import Value, concatenate
from marl.arena.standalone.sprites import sprite_view
from marl.pipeline.observation_spec import AgentObservationSpec
from marl.spaces.seat_spaces import Leaf


def frames_of(view: AgentObservationSpec, agent: int, raw: dict[Leaf, list[Value]]) -> list[Value]:
    """The newest frame of each input but the indicator. `raw` has each leaf, and for `max_pool` its value before."""
    flat, grids = [], []
    for leaf, values in raw.items():
        if leaf.kind == "picture":
            grids.append(_picture(view, agent, leaf, values).astype(np.uint8))
        elif leaf.kind == "board":
            grids.append(_as_grid(leaf, values[0]))
        elif leaf.kind == "vector":
            flat.append(values[0].reshape(-1))
        else:
            numbers = values[0].reshape(-1)[np.repeat(np.arange(len(leaf.sizes)), leaf.sizes)]
            choices = [start + np.arange(size) for start, size in zip(leaf.starts, leaf.sizes, strict=True)]
            flat.append(numbers.equals(np.concatenate(choices)).astype(np.float32))
    return [concatenate(flat), *grids] if flat else grids


def _as_grid(leaf: Leaf, value: Value) -> Value:
    *stack, height, width, channels = range(max(len(leaf.shape), 3))
    if leaf.channels_first:
        height, width, channels = width, channels, height
    if len(leaf.shape) > 2:
        value = value.op("Transpose", perm=[height, width, *stack, channels])
    return value.reshape(*leaf.grid)


def _picture(view: AgentObservationSpec, agent: int, leaf: Leaf, values: list[Value]) -> Value:
    pipeline, (height, width, channels) = view.pipeline, leaf.grid
    top, bottom, left, right = pipeline.crop or (0, height, 0, width)
    size, is_mirrored = [bottom - top, right - left], view.mirrors(np.array(agent))
    cropped = [_as_grid(leaf, value)[top:bottom, left:right] for value in values]
    picture, *previous = (
        pictures.to_gray(own) if pipeline.grayscale and channels > 1 else own.astype(np.int32) for own in cropped
    )
    if previous and view.sprites:
        picture = picture.equals(pipeline.sprites.floor).where(previous[0], picture)
    elif previous:
        picture = picture.maximum(previous[0])
    if pipeline.resize:
        picture, size = pictures.resize(picture, size, pipeline.resize, pipeline.interpolation), pipeline.resize
    if view.sprites:
        return sprite_view(picture.reshape(*size), view.sprites, pipeline.sprites, agent)
    if pipeline.points:
        points = pictures.to_points(picture.reshape(*size), size, pipeline.points, view.scenery, pipeline.corners)
        return pictures.mirror_points(points, size[1]) if is_mirrored else points
    return picture.op("Gather", np.arange(size[1])[::-1], axis=1) if is_mirrored else picture
