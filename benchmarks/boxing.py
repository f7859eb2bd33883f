"""Boxing by self-play, with default settings. Target: 95% of games won against `random` within 30 minutes."""

from common import learning_runs, marl, show, show_by_seat

for run in learning_runs(__doc__, "boxing", minutes=12):
    show_by_seat("against random", marl("match", run, "random", "--games", 40))
    show("against console", marl("match", run, "console", "--games", 10))
