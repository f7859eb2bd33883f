"""pistonball's 20 pistons with `vdn`. Target: clearly better than random.

For continuous pistons, add: --algo ppo --set env.kwargs.continuous=true
"""

from common import learning_runs, show_returns

for run in learning_runs(__doc__, "pistonball", "--algo", "vdn", minutes=5):
    show_returns(run, 30)
