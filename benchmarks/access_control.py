"""Access control, judged by the policy's exact reward rate. Target for `apo`: 2.70 on 3 seeds; the best is 2.748.

To see what discounting costs, add: --algo ppo --set learner.discount=0.8
"""

import runpy

import numpy as np
from common import ENVS, learning_runs
from scipy.stats import binom

import marl

FILE = ENVS / "access_control.py"
SERVERS, FREEING, PAY = map(runpy.run_path(str(FILE)).get, ("SERVERS", "FREEING", "PAY"))


def exact_rate(accepts):
    """From the stationary distribution of the number of free servers."""
    counts = np.arange(SERVERS + 1)
    moves, rewards = np.zeros((SERVERS + 1, SERVERS + 1)), np.zeros(SERVERS + 1)
    for free in counts:
        for customer, pay in enumerate(PAY):
            is_served = bool(free and accepts(free, customer))
            left = free - is_served
            moves[free] += binom.pmf(counts - left, SERVERS - left, FREEING) / len(PAY)
            rewards[free] += pay * is_served / len(PAY)
    return np.linalg.matrix_power(moves, 2**14)[0] @ rewards


assert round(exact_rate(lambda free, customer: True), 3) == 2.181
for run in learning_runs(__doc__, FILE, "--algo", "apo", minutes=0.5, seeds=(0, 1, 2)):
    lineup = marl.load(run)
    print(f"  reward a step: {exact_rate(lambda *seen, lineup=lineup: lineup.player().act(np.array(seen))):.3f}")
