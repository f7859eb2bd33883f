"""Image preprocessing. Pictures stay uint8, as [height, width, channels]."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np

from marl.arrays import Array


@contextmanager
def one_thread() -> Iterator[None]:
    """Switch OpenCV's own threads off within the block. They would compete with the env copies and with torch."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def to_gray(picture: Array) -> Array:
    """One RGB picture in grey. A grey one passes unchanged."""
    return picture if picture.shape[2] == 1 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None]


def resize(batch: Sequence[Array], size: Sequence[int], interpolation: str) -> Array:
    """A batch of pictures at a new height and width."""
    height, width = size
    resized = np.empty((len(batch), height, width, batch[0].shape[2]), np.uint8)
    method = cv2.INTER_NEAREST_EXACT if interpolation == "nearest" else cv2.INTER_LINEAR
    for picture, target in zip(batch, resized, strict=True):
        source = halve_toward(picture, height, width) if interpolation == "smooth" else picture
        cv2.resize(source, (width, height), target, interpolation=method)
    return resized


def halve_toward(picture: Array, height: int, width: int) -> Array:
    """Average pairs of pixels until linear interpolation would skip none. INTER_AREA takes five times as long."""
    while True:
        rows, columns = picture.shape[:2]
        down, across = 1 + (rows > 1.5 * height), 1 + (columns > 1.5 * width)
        if down == across == 1:
            return picture
        if rows % down or columns % across:
            picture = cv2.copyMakeBorder(picture, 0, rows % down, 0, columns % across, cv2.BORDER_REPLICATE)
        picture = cv2.resize(picture, (picture.shape[1] // across, picture.shape[0] // down))


def to_points(batch: Array, limit: int, scenery: Array | None = None, corners: bool = False) -> Array:
    """Grey pictures as [count, 3, limit]: column, row and grey of each pixel that is not background.

    Columns and rows count from 1, and zeros pad the list. The background is `scenery`, or else one grey: the median
    of a coarse grid of the picture. A picture with more than `limit` such pixels keeps an evenly spread sample.
    With `corners`, a pixel between two of its own grey, in its row or in its column, is left out.
    """
    count, height, width, _ = batch.shape
    pixels = batch.reshape(count, -1)
    if scenery is None:
        grid = np.sort(batch[:, :: max(1, height // 9), :: max(1, width // 9)].reshape(count, -1))
        scenery = grid[:, grid.shape[1] // 2, None]
    lit = np.flatnonzero(pixels != scenery)
    if corners:
        lit = lit[~(_is_between(pixels, lit, 1, width) | _is_between(pixels, lit, width, height))]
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


def _is_between(pixels: Array, places: Array, stride: int, length: int) -> Array:
    before, own, after = (pixels.take(places + step, mode="clip") for step in (-stride, 0, stride))
    position = places // stride % length
    return (before == own) & (after == own) & (position > 0) & (position < length - 1)


def to_text(picture: Array) -> str:
    """A picture as compressed text, short enough to be a setting."""
    return base64.b64encode(zlib.compress(picture.tobytes(), 9)).decode()


def from_text(text: str) -> Array:
    """The pixels that `to_text` packed, in one row; empty if `text` is not a packed picture."""
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    except ValueError, zlib.error:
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
