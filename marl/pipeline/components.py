"""Finds the connected components of one grey in pictures, as the sprites of a game."""

from dataclasses import dataclass

import numpy as np
import scipy

from marl.arrays import Array

GAP = 2  # A sprite's parts may be this many pixels apart, as when it is drawn in stripes.


@dataclass(frozen=True)
class Components:
    """The components of a batch of pictures. Each array has a row for each component."""

    picture: Array
    grey: Array
    area: Array
    boxes: Array
    """The centroid's column and row, the width and height, and the centroid's offset from the middle of the box."""


def find_components(batch: Array, scenery: Array, greys: Array) -> Components:
    """The components of the pixels in `batch` [count, height, width] that match neither layer of `scenery`.

    `greys` says of each grey whether to look at it. Pixels are joined into runs along their rows first, so the cost
    follows the sprites' outlines and not the pictures' size.
    """
    count, height, width = batch.shape
    lit = np.flatnonzero(batch != scenery[0])
    grey = batch.take(lit)
    is_kept = greys[grey] & (grey != scenery[1].take(lit % (height * width)))
    lit, grey = lit[is_kept], grey[is_kept]
    begins = np.flatnonzero((np.diff(lit, prepend=-2) != 1) | (np.diff(grey, prepend=0) != 0) | (lit % width == 0))
    grey, length = grey[begins].astype(np.int64), np.diff(begins, append=len(lit))
    picture, row, column = np.unravel_index(lit[begins], batch.shape)

    # On this line, runs of different greys, pictures or rows are too far apart to touch.
    stride = width + 2 * (GAP + 1)
    starts = ((grey * count + picture) * (height + GAP + 1) + row) * stride + column
    order = starts.argsort()
    labels = np.empty(len(order), np.int64)
    total, labels[order] = _label_runs(starts[order], (starts + length)[order], stride)

    area = np.bincount(labels, length, total)
    low, high = np.full((2, total), np.inf), np.zeros((2, total))
    centroid = np.empty((2, total))
    for axis, (start, end) in enumerate([(column, column + length), (row, row + 1)]):
        np.minimum.at(low[axis], labels, start.astype(float))
        np.maximum.at(high[axis], labels, end.astype(float))
        centroid[axis] = np.bincount(labels, length * (start + end) / 2, total) / area
    member = np.empty(total, np.int64)
    member[labels] = np.arange(len(labels))
    boxes = np.concatenate([centroid, high - low, centroid - (low + high) / 2]).T
    return Components(picture[member], grey[member], area, boxes)


def _label_runs(starts: Array, ends: Array, stride: int) -> tuple[int, Array]:
    """The number of components, and each run's. Runs are sorted, and `stride` apart where one is below another."""
    if not len(starts):
        return 0, starts
    # Of two runs that touch, one is the first that the other touches in that row.
    shifts = stride * np.array([rows for rows in range(-GAP - 1, GAP + 2) if rows])[:, None]
    first = np.searchsorted(ends, starts + shifts - GAP).clip(max=len(starts) - 1)
    own = np.arange(len(starts))
    touches = (starts[first] <= ends + shifts + GAP) & (ends[first] >= starts + shifts - GAP)
    is_followed = np.append(starts[1:] <= ends[:-1] + GAP, False)
    neighbours = np.vstack([np.where(touches, first, own), own + is_followed]).T
    pointers = np.arange(0, neighbours.size + 1, neighbours.shape[1])
    graph = scipy.sparse.csr_array((np.ones(neighbours.size), neighbours.ravel(), pointers), shape=(len(own),) * 2)
    return scipy.sparse.csgraph.connected_components(graph, directed=False)
