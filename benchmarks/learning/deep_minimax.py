"""A Connect Four player that looks five moves ahead, with the heuristic of counting the lines that are still open."""

import random

import numpy as np

ties = random.Random(0)
WIN = 1000
COLUMNS = (3, 2, 4, 1, 5, 0, 6)
LINES = [
    sum(1 << (7 * (column + step * across) + row + step * up) for step in range(4))
    for across, up in ((1, 0), (0, 1), (1, 1), (1, -1))
    for column in range(7 - 3 * across)
    for row in range(6)
    if 0 <= row + 3 * up < 6
]
LINE_MASKS = np.array(LINES, np.uint64)
WORTH = np.array([0, 0.01, 0.1, 1])


def bits(plane):
    """A player's stones, with 7 bits for each column from the bottom up."""
    return sum(1 << int(7 * column + 5 - row) for row, column in zip(*plane.nonzero(), strict=True))


def drops(taken):
    """The cell that a stone falls into, for each open column."""
    cells = {column: (taken + (1 << 7 * column)) & (63 << 7 * column) for column in COLUMNS}
    return {column: cell for column, cell in cells.items() if cell}


def has_four(stones):
    return any((pairs := stones & stones >> step) & pairs >> 2 * step for step in (1, 6, 7, 8))


def value(own, other, depth, low=-np.inf, high=np.inf):
    """What the position is worth to `own`, who is to move. A quicker win is worth more."""
    if has_four(other):
        return -WIN - depth
    if not depth:
        ours, theirs = (np.bitwise_count(LINE_MASKS & np.uint64(stones)) for stones in (own, other))
        return round(WORTH[ours] @ (theirs == 0) - WORTH[theirs] @ (ours == 0), 6)
    cells = drops(own | other).values()
    for cell in cells:
        low = max(low, -value(other, own | cell, depth - 1, -high, -low))
        if low >= high:
            break
    return low if cells else 0


def minimax5(observation, info):
    own, other = (bits(observation["observation"][..., side]) for side in (0, 1))
    cells = drops(own | other)
    return max(cells, key=lambda column: (-value(other, own | cells[column], 4), ties.random()))
