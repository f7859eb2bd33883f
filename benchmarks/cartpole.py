"""`ppo` on CartPole. Target: a return of 475 within a minute."""

from common import learning_runs, mean_return

for run in learning_runs(__doc__, "CartPole-v1", "--algo", "ppo", minutes=0.5, seeds=(0, 1, 2)):
    print(f"  mean return over 100 episodes: {mean_return(run, 100):.1f}")
