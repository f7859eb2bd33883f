"""A Connect Four player that looks two moves ahead: it wins if it can, and never hands over a win that it can avoid."""

import random

from scipy.signal import correlate2d

ties = random.Random(0)
LINES = (
    [[1, 1, 1, 1]],
    [[1], [1], [1], [1]],
    [[int(row == column) for column in range(4)] for row in range(4)],
    [[int(row == 3 - column) for column in range(4)] for row in range(4)],
)


def value(board, column, side, depth):
    """What dropping a stone in `column` is worth to `side`: 1, 0 or -1."""
    row = 5 - int(board[:, column].sum())
    board[row, column, side] = 1
    if any((correlate2d(board[..., side], line, "valid") == 4).any() for line in LINES):
        worth = 1
    else:
        replies = open_columns(board) if depth > 1 else []
        worth = -max((value(board, reply, 1 - side, depth - 1) for reply in replies), default=0)
    board[row, column, side] = 0
    return worth


def open_columns(board):
    return [column for column in range(7) if not board[0, column].any()]


def minimax(observation, info):
    board = observation["observation"].copy()
    return max(open_columns(board), key=lambda column: (value(board, column, 0, depth=2), ties.random()))
