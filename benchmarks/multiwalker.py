"""multiwalker with default settings, which are `ppo`'s. Target: better than random."""

from common import learning_runs, show_returns

for run in learning_runs(__doc__, "multiwalker", minutes=3):
    show_returns(run, 50)
