"""simple_spread with the algorithm that `--algo` names. Scripted play earns -8.

Targets within 10 minutes: -14 for the best team Q-learner, and -12 for `mappo`.
"""

from common import learning_runs, show_returns

for run in learning_runs(__doc__, "simple_spread", minutes=4):
    show_returns(run, 300)
