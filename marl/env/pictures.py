"""The pipeline's picture steps. Pictures stay uint8, as [height, width, channels]."""

import base64
import zlib
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from scipy import sparse

from marl.arrays import Array

# marl spends its cores on env copies and torch; OpenCV's own pool would compete with both.
cv2.setNumThreads(0)
_INTERPOLATIONS = {"linear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST_EXACT, "area": cv2.INTER_AREA}


def to_gray(picture: Array) -> Array:
    """One RGB picture in grey. A grey one passes unchanged."""
    return picture if picture.shape[2] == 1 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None]


def resize(batch: Sequence[Array], size: Sequence[int], interpolation: str) -> Array:
    """A batch of pictures at a new height and width."""
    height, width = size
    old_height, old_width, channels = batch[0].shape
    resized = np.empty((len(batch), height, width, channels), np.uint8)
    is_fractional_area = interpolation == "area" and (old_height % height or old_width % width)
    if is_fractional_area:  # Two sparse products take under half of OpenCV's time here, and any number of channels.
        rows, columns = _coverage(old_height, height), _coverage(old_width, width)
        for source, target in zip(batch, resized, strict=True):
            for channel in range(channels):
                turned = columns @ cv2.transpose(rows @ source[..., channel].astype(np.float32))
                target[..., channel] = cv2.transpose(cv2.convertScaleAbs(turned))
    else:
        for source, target in zip(batch, resized, strict=True):
            scaled = cv2.resize(source, (width, height), interpolation=_INTERPOLATIONS[interpolation])
            target[...] = scaled.reshape(target.shape)
    return resized


@cache
def _coverage(old: int, new: int) -> sparse.csr_array:
    """The share that each old pixel has in each new one, along one axis."""
    edges, pixels = np.arange(new + 1)[:, None] * old / new, np.arange(old)
    overlap = np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)
    return sparse.csr_array((overlap.clip(min=0) * new / old).astype(np.float32))


def to_points(batch: Array, limit: int, scenery: Array | None = None) -> Array:
    """Grey pictures as [count, 3, limit]: column, row and grey of each pixel that is not background.

    Columns and rows count from 1, and zeros pad the list. The background is `scenery`, or else one grey: the median
    of a coarse grid of the picture. A picture with more than `limit` such pixels keeps an evenly spread sample.
    """
    count, height, width, _ = batch.shape
    pixels = batch.reshape(count, -1)
    if scenery is None:
        grid = np.sort(batch[:, :: max(1, height // 9), :: max(1, width // 9)].reshape(count, -1))
        scenery = grid[:, grid.shape[1] // 2, None]
    lit = np.flatnonzero(pixels != scenery)
    picture, place = np.divmod(lit, height * width)
    totals = np.bincount(picture, minlength=count)
    rank = np.arange(len(lit)) - (totals.cumsum() - totals)[picture]
    if totals.max() > limit:
        crowd = np.maximum(totals, limit)[picture]
        kept = rank * limit % crowd < limit
        picture, place, rank = picture[kept], place[kept], (rank * limit // crowd)[kept]
    points = np.zeros((count, 3, limit), np.uint8)
    points[picture, :, rank] = np.stack([place % width + 1, place // width + 1, pixels[picture, place]], axis=1)
    return points


def to_text(picture: Array) -> str:
    """A picture, short enough to be a setting."""
    return base64.b64encode(zlib.compress(picture.tobytes(), 9)).decode()


def from_text(text: str) -> Array:
    """The pixels of `to_text`, in one row; none if the text is not of that kind."""
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    except (ValueError, zlib.error):
        return np.empty(0, np.uint8)


def mirror(pictures: Array) -> Array:
    """Pictures [..., height, width, channels], flipped left to right."""
    return cv2.flip(pictures.reshape(-1, *pictures.shape[-2:]), 1).reshape(pictures.shape)


def mirror_points(points: Array, width: int) -> Array:
    """Point lists [..., 3, limit], flipped left to right."""
    flipped = points.copy()
    columns = points[..., 0, :]
    flipped[..., 0, :] = (width - columns + 1) * (columns > 0)
    return flipped
