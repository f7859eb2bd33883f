"""Trains briefly on an env, and plays the saved policy in the env's own plain loop."""

import gymnasium
from pettingzoo import AECEnv

import marl


def train_and_play(env_id, out, turns=100, kwargs=None):
    """Returns the run and how many actions were played. An illegal one fails an assertion."""
    learner = {"learning_starts": 40, "update_every": 16, "batch_size": 16}
    options = {
        "algo": "dqn",
        "steps": 120,
        "workers": 0,
        "threads": 1,
        "learner": learner,
        "env": {"copies": 2, "kwargs": kwargs or {}},
        "set": ["evaluation.games=0"],
    }
    run = marl.train(env_id, out=out, quiet=True, **options)
    lineup = marl.load(run)
    env, played = lineup.make_env(), 0
    players = {agent: lineup.player(agent) for agent in lineup.agents}

    def legal_action(agent, observation, info):
        nonlocal played
        action = players[agent].act(observation, info)
        mask = observation.get("action_mask") if isinstance(observation, dict) else info.get("action_mask")
        assert (env.action_space if isinstance(env, gymnasium.Env) else env.action_space(agent)).contains(action)
        assert mask is None or mask[action]
        played += 1
        return action

    if isinstance(env, gymnasium.Env):
        (observation, info), ends = env.reset(seed=1), ()
        while played < turns and not any(ends):
            observation, _, *ends, info = env.step(legal_action("agent_0", observation, info))
    elif isinstance(env, AECEnv):
        env.reset(seed=1)
        for agent in env.agent_iter(turns):
            observation, _, terminated, truncated, info = env.last()
            env.step(None if terminated or truncated else legal_action(agent, observation, info))
    else:
        observations, infos = env.reset(seed=1)
        while env.agents and played < turns:
            actions = {agent: legal_action(agent, observations[agent], infos[agent]) for agent in env.agents}
            observations, *_, infos = env.step(actions)
    env.close()
    return run, played
