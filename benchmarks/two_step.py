"""The two-step game at an epsilon of 1, on 5 seeds. Targets: VDN earns 7, and QMIX and central DQN earn 8."""

import tempfile

from common import ENVS, machine

import marl

print(machine())
for algo in ("vdn", "qmix", "central-dqn"):
    earned = []
    for seed in range(5):
        with tempfile.TemporaryDirectory() as out:
            learner = {"epsilon_start": 1, "epsilon_end": 1}
            run = marl.train(
                ENVS / "two_step.py", algo=algo, steps="4k", seed=seed, learner=learner, out=out, quiet=True
            )
            earned.append(marl.evaluate(run, episodes=1).returns["agent_0"].mean)
    print(f"{algo}: {earned} after {run.step:,} env steps and {run.seconds:.0f} s each", flush=True)
