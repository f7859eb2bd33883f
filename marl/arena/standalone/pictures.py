"""The steps of `marl.pipeline.pictures` in a graph, with OpenCV's rounding. Pictures are int32."""

from collections.abc import Sequence

import cv2
import numpy as np

from marl.arena.standalone.graph import Value, concatenate
from marl.arrays import Array
from marl.pipeline.pictures import halve_toward

_GRAY_WEIGHTS = np.array([[9798], [19235], [3735]], np.float32) / 2**15  # Sums of these are exact in float32.
_WEIGHT_UNIT = 2**11


def to_gray(picture: Value) -> Value:
    """An RGB picture in grey."""
    return (picture.astype(np.float32).op("MatMul", _GRAY_WEIGHTS) + 0.5).astype(np.int32)


def resize(picture: Value, old: Sequence[int], new: Sequence[int], interpolation: str) -> Value:
    """A picture of the `old` height and width at the `new` ones."""
    if interpolation == "nearest":
        for axis, (length, target) in enumerate(zip(old, new, strict=True)):
            places = np.arange(length, dtype=np.float32)[None]
            nearest = cv2.resize(places, (target, 1), interpolation=cv2.INTER_NEAREST_EXACT)
            picture = picture.op("Gather", nearest[0].astype(np.int64), axis=axis)
        return picture
    size = np.array(old)
    smallest = halve_toward(np.zeros(old, np.uint8), *new).shape if interpolation == "smooth" else old
    while (halves := size > smallest).any():
        even, size = size + size % 2 * halves, np.where(halves, (size + 1) // 2, size)
        picture = _interpolate(picture.op("Pad", [0, 0, 0, *(even - old), 0], mode="edge"), even, size)
        old = size.tolist()
    return _interpolate(picture, size, np.array(new))


def _interpolate(picture: Value, old: Array, new: Array) -> Value:
    """Linear interpolation in fixed point, along the rows and then down the columns."""

    def weighted(values: Value, axis: int) -> list[Value]:
        places = ((np.arange(new[axis]) + 0.5) * (1 / (new[axis] / old[axis])) - 0.5).astype(np.float32)
        before, share = np.divmod(places.clip(0, old[axis] - 1) if axis else places, 1)
        return [
            values.op("Gather", at.clip(0, old[axis] - 1).astype(np.int64), axis=axis)
            * np.rint(weight * _WEIGHT_UNIT).astype(np.int32).reshape(-1, *[1] * (2 - axis))
            for at, weight in [(before, 1 - share), (before + 1, share)]
        ]

    left, right = weighted(picture, 1)
    above, below = weighted((left + right) // 2**4, 0)
    return (above // 2**16 + below // 2**16 + 2) // 4


def to_points(picture: Value, size: Sequence[int], limit: int, scenery: Array | None, corners: bool) -> Value:
    """A grey picture [height, width] as [3, limit]: the column, row and grey of pixels that are not background."""
    height, width = size
    if scenery is None:
        grid = picture[:: max(1, height // 9), :: max(1, width // 9)].reshape(-1)
        is_lit = ~picture.equals(grid[grid.argsort()[grid.op("Size") // 2]])
    else:
        is_lit = ~picture.equals(scenery.reshape(size))
    if corners:
        framed = picture.op("Pad", [1, 1, 1, 1], np.int32(-1))
        in_row = picture.equals(framed[1:-1, :-2]) & picture.equals(framed[1:-1, 2:])
        in_column = picture.equals(framed[:-2, 1:-1]) & picture.equals(framed[2:, 1:-1])
        is_lit &= ~(in_row | in_column)
    lit = is_lit.reshape(-1).nonzero()
    total = lit.op("Size")
    ranks = (np.arange(limit) * total.maximum(limit) + limit - 1) // limit
    places = concatenate([lit, np.zeros(limit, np.int64)])[ranks][None]
    return concatenate([places % width + 1, places // width + 1, picture.reshape(-1)[places]]) * (ranks < total)


def mirror_points(points: Value, width: int) -> Value:
    """Points [3, limit], flipped left to right."""
    return concatenate([(width - points[:1] + 1) * (points[:1] > 0), points[1:]])
