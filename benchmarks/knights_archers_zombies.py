"""knights_archers_zombies with default settings. Target: 3 times the random return, within 10 minutes."""

from common import learning_runs, marl

from marl import load

EPISODES = 50


def random_return(env):
    """The mean over episodes of the team's return."""
    total = 0.0
    for episode in range(EPISODES):
        env.reset(seed=episode)
        for index, agent in enumerate(env.agents):
            env.action_space(agent).seed(10 * episode + index)
        while env.agents:
            total += sum(env.step({agent: env.action_space(agent).sample() for agent in env.agents})[1].values())
    return total / EPISODES


for run in learning_runs(__doc__, "knights_archers_zombies", minutes=10):
    trained = sum(result["mean"] for result in marl("eval", run, "--episodes", EPISODES)["returns"].values())
    random = random_return(load(run).make_env())
    print(f"  team return {trained:.2f}, random {random:.2f}: {trained / random:.1f} times")
