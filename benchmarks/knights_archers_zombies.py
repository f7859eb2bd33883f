"""knights_archers_zombies with default settings. Target: 3 times the random return, within 10 minutes."""

from common import learning_runs, show_returns

for run in learning_runs(__doc__, "knights_archers_zombies", minutes=10):
    show_returns(run, 50)
