"""The steps of `marl.pipeline.sprites` and `marl.pipeline.components` in a graph, for one screen and one agent."""

import numpy as np

from marl.arena.standalone.graph import Value, concatenate
from marl.pipeline.components import GAP
from marl.pipeline.sprite_settings import SpriteSettings
from marl.pipeline.sprites import BLOCK, GRIDS, OFFSET_SCALE, REGION_GRID, SMALL_AREA, SpriteViews

_BLANK, _UNLIT = -1, -2
"""The grey of a made-up first component, which stands for no sprite, and of the pixels that are part of none."""


def sprite_view(screen: Value, views: SpriteViews, settings: SpriteSettings, agent: int) -> Value:
    """An agent's row of `SpriteViews`, from a grey screen [height, width]."""
    height, width = views.scenery.shape[1:]
    if settings.console_greys:
        sample = screen[::16, ::16].reshape(-1)
        is_console = sample.equals(settings.console_greys[0][0]).sum(0) > sample.equals(settings.floor).sum(0)
        screen = is_console.where(views.recolouring.astype(np.int32), np.arange(256, dtype=np.int32))[screen]
    is_scenery = screen.equals(views.scenery[0]) | screen.equals(views.scenery[1])
    greys = screen.graph.constant(np.where(views.greys, np.arange(256), _UNLIT), np.int32)[screen]
    grey, area, boxes = _find_components(is_scenery.where(_UNLIT, greys), width)

    seated = settings.players[agent:] + settings.players[:agent]
    usual, spread, own_grey = (np.array([getattr(own, key) for own in seated]) for key in ("usual", "spread", "grey"))
    misfit = (boxes[:, None, :4] - usual) / spread
    players = grey[:, None].equals(own_grey).where((misfit * misfit).sum(2), np.inf).op("ArgMin", keepdims=0)
    centre = (players[0] > 0).where(boxes[players[0]][:2], np.array([width, height]) / 2)

    is_other = (grey > _BLANK) & grey.indices()[:, None].equals(players).sum(1).equals(0)
    kind = is_other.where(2 * grey.graph.constant(views.kinds[agent])[grey] + ~(area > SMALL_AREA), -1)
    nearest = (boxes[:, :2] - centre).op("Abs").sum(1).argsort()[:, None]
    fits = kind[nearest].equals(np.repeat(np.arange(len(views.room)), views.room))
    places = np.concatenate([np.arange(room) + 1 for room in views.room])
    others = (nearest * (fits & fits.astype(np.int64).op("CumSum", 0).equals(places))).sum(0)
    stored = boxes * np.array([1, 1, 1, 1, OFFSET_SCALE, OFFSET_SCALE]) + np.array([0, 0, 0, 0, 128, 128])
    stored = stored.op("Clip", 0.0, 255.0) * (grey > _BLANK)[:, None]

    flips = centre > views.lines
    around = screen.equals(settings.floor).astype(np.float32), centre, flips.where(-1.0, 1.0), (width, height)
    parts = [stored[concatenate([players, others])].op("Transpose"), flips, _regions(*around), *_ground(*around)]
    return concatenate([part.astype(np.uint8).reshape(-1) for part in parts])


def _find_components(greys: Value, width: int) -> tuple[Value, Value, Value]:
    """The grey, area and box of each component of the lit pixels, in the order of `find_components`."""
    reach, stride = GAP + 1, width + GAP + 1
    margin = np.full((reach + 1) * stride, _UNLIT, np.int32)  # Negative indices end up here too.
    margin[0] = _BLANK
    line = concatenate([greys.pad(0, reach, _UNLIT).reshape(-1), margin])
    begins = ~line.equals(concatenate([margin[-1:], line[:-1]]))
    edges = begins.nonzero()
    is_lit = line[edges[:-1]] > _UNLIT
    starts, ends = edges[:-1].op("Compress", is_lit), edges[1:].op("Compress", is_lit)
    grey, run_at = line[starts], (begins & (line > _UNLIT)).astype(np.int32).op("CumSum", 0) - 1

    # Of two runs that touch, one has a pixel just left of the other's start, in a nearby row.
    nearby = starts[:, None] + (stride * np.arange(-reach, reach + 1)[:, None] - np.arange(reach + 1)).ravel()
    first = _label(line[nearby].equals(grey[:, None]).where(run_at[nearby], starts.indices()[:, None]))
    _, members, labels = greys.graph.node("Unique", [grey * first.op("Size") + first], [np.int64] * 3)

    def reduced(values: Value, reduction: str) -> Value:
        initial = members * 0 if reduction == "add" else values[members]
        return initial.op("ScatterElements", labels, values, reduction=reduction)[:, None]

    row, column, length = starts // stride, starts % stride, ends - starts
    spans, area = [(column, column + length), (row, row + 1)], reduced(length, "add")
    low = concatenate([reduced(start, "min") for start, _ in spans], axis=1)
    high = concatenate([reduced(end, "max") for _, end in spans], axis=1)
    centroid = concatenate([reduced(length * (start + end), "add") for start, end in spans], axis=1) / (2 * area)
    return grey[members], area.reshape(-1), concatenate([centroid, high - low, centroid - (low + high) / 2], axis=1)


def _label(neighbours: Value) -> Value:
    """The lowest node in each node's connected component. An edge may be listed in the row of either of its ends."""

    def step(labels: Value) -> Value:
        own, other = labels[:, None], labels[neighbours]
        higher, lower = own.maximum(other).reshape(-1), own.minimum(other).reshape(-1)
        labels = labels.op("ScatterElements", higher, lower, reduction="min")
        for _ in range(4):  # Each halves the chains of labels, and costs much less than a step.
            labels = labels[labels]
        return labels

    return neighbours.indices().settled(step)


def _ground(is_floor: Value, centre: Value, signs: Value, size: tuple[int, int]) -> list[Value]:
    """Each grid's cells around `centre`, as the share of each that is not floor."""
    grids = []
    for side, width, height in GRIDS:
        edges = np.outer([width, height], np.arange(side + 1) - side / 2)
        lines = (centre[:, None] + signs[:, None] * edges + 0.5).op("Floor")
        is_before = [(lines[axis][:, None] > np.arange(size[axis])).astype(np.float32) for axis in range(2)]
        columns, rows = ((own[1:] - own[:-1]).op("Abs") for own in is_before)
        cells = rows.op("MatMul", is_floor).op("MatMul", columns.op("Transpose")).astype(np.int64)
        grids.append(255 - cells * 255 // (width * height))
    return grids


def _regions(is_floor: Value, centre: Value, signs: Value, size: tuple[int, int]) -> Value:
    """For each point of a grid around `centre`, how small the connected floor there is."""
    (side, *cell), (high, wide) = REGION_GRID, BLOCK.shape
    down, across = -(-size[1] // high), -(-size[0] // wide)
    whole = is_floor.pad(-size[1] % high, -size[0] % wide, 1).reshape(down, high, across, wide)
    blocks = whole.op("ReduceMin", [1, 3], keepdims=0).astype(np.int64)
    framed, is_open = blocks.pad(1, 1, 0), blocks.reshape(-1)
    steps = [(blocks * framed[:-1, 1:]).reshape(-1, 1), (blocks * framed[1:, :-1]).reshape(-1, 1) * across]
    labels = _label(is_open.indices()[:, None] + concatenate(steps, axis=1))
    areas = (labels * 0).op("ScatterElements", labels, is_open, reduction="add")

    points = centre[:, None] + signs[:, None] * np.outer(cell, np.arange(side) - side // 2)
    points = points.maximum(0).minimum(np.array(size)[:, None] - 1).astype(np.int64)
    at = points[1][:, None] // high * across + points[0] // wide
    return 255 - 255 * (areas[labels[at]] / (down * across)).op("Sqrt")
