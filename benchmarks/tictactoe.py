"""Tic-tac-toe by self-play, against every possible opponent. Target: no lost line in either seat, within 5 minutes."""

from collections import Counter

from common import learning_runs

import marl


def outcomes(lineup, env, agent, moves=()):
    """Count the rewards of `agent` at the end of every line of play that starts with `moves`."""
    env.reset()
    for move in moves:
        env.step(move)
    observation, _, terminated, _, info = env.last()
    if terminated:
        return Counter([env.rewards[agent]])
    if env.agent_selection == agent:
        choices = [lineup.player(agent).act(observation, info)]
    else:
        choices = observation["action_mask"].nonzero()[0].tolist()
    return sum((outcomes(lineup, env, agent, (*moves, choice)) for choice in choices), Counter())


for run in learning_runs(__doc__, "tictactoe", minutes=0.75, seeds=(0, 1, 2)):
    lineup = marl.load(run)
    env = lineup.make_env()
    for agent in env.possible_agents:
        lines = outcomes(lineup, env, agent)
        print(f"  as {agent}: {lines[1]} lines won, {lines[0]} drawn, {lines[-1]} lost", flush=True)
