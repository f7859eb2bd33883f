"""Two loops, of which discounting prefers the worse. Target: `apo` takes the better in 30 s. Try `--algo ppo` too."""

from common import ENVS, learning_runs

import marl

for run in learning_runs(__doc__, ENVS / "two_loops.py", "--algo", "apo", minutes=0.45, seeds=(0, 1, 2)):
    print(f"  takes the {('worse', 'better')[marl.load(run).player().act(0)]} loop")
