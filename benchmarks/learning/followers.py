"""Scripted Pong players that move toward the ball, from the raw screen."""

import numpy as np

COLUMNS = {"first_0": 141, "second_0": 17}
BACKGROUND_RED, BALL_RED = 144, 236
NOOP, FIRE, UP, DOWN, UP_FIRE, DOWN_FIRE = range(6)


def _follow(screen, agent, slack, moves):
    court = screen[34:194, :, 0]
    ball, paddle = np.nonzero(court == BALL_RED)[0], np.flatnonzero(court[:, COLUMNS[agent]] != BACKGROUND_RED)
    if not (len(ball) and len(paddle)):
        return FIRE
    gap = ball.mean() - np.median(paddle)
    return moves[0] if abs(gap) <= slack else moves[1 if gap < 0 else 2]


def steady(observation, info, agent):
    """Presses FIRE only to serve."""
    return _follow(observation, agent, 8, (NOOP, UP, DOWN))


def hard_hitting(observation, info, agent):
    """Holds FIRE, which steepens its returns."""
    return _follow(observation, agent, 6, (FIRE, UP_FIRE, DOWN_FIRE))
