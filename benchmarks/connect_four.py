"""Connect Four by self-play, from two random opening moves.

Targets, in each seat and within 15 minutes: 98% against `random`, and 60% against a depth-2 minimax.
"""

from common import HERE, learning_runs, marl, show_by_seat

for run in learning_runs(__doc__, "connect_four", minutes=15):
    show_by_seat("against random", marl("match", run, "random", "--games", 2000, "--openings", 2))
    show_by_seat("against minimax", marl("match", run, f"{HERE}/minimax.py:act", "--games", 1000, "--openings", 2))
