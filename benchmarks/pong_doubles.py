"""Four-player Pong by self-play, as two teams of two. Target: 80% of games won against `random` within 20 minutes."""

from common import learning_runs, marl, show_by_seat

for run in learning_runs(__doc__, "pong-doubles", minutes=3):
    show_by_seat("against random", marl("match", run, "random", "--games", 40))
