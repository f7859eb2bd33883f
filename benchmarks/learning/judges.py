"""Judges: functions that take a trained run and its case's options, and return figures by name.

`tournament` takes all of a case's runs at once, and `deep_sea_episodes` takes a trainer, which it steps itself.
"""

import runpy
import tempfile
import time
from dataclasses import replace
from statistics import fmean

import numpy as np
from common import marl as command
from common import metrics, snapshot_steps
from scipy.stats import binom

import marl
from learning.cases import ROOT, located

MATCH_FIGURES = {
    "win rate": lambda tally: tally["wins"] / tally["games"],
    "score": lambda tally: tally["score"],
    "margin": lambda tally: tally["mean_margin"],
}


def matches(run, opponents, openings=0):
    """A match against each opponent: a `player`, or the run's own first snapshot from `snapshot_minutes` on.

    With an opponent's `simulations`, the run searches with so many, and 0 is its network alone.
    """
    figures = {}
    for opponent in opponents:
        if minutes := opponent.get("snapshot_minutes"):
            label, player = f"its {minutes}-minute snapshot", _snapshot_after(run, minutes)
        else:
            label, player = opponent["player"].rpartition(".py:")[2], located(opponent["player"])
        if player is None:  # The run was too short to have that snapshot.
            continue
        own = f"{run}:{opponent['simulations']}" if "simulations" in opponent else run
        label += " without search" * (opponent.get("simulations") == 0)
        result = command("match", own, player, "--games", opponent["games"], "--openings", openings)
        by_seat = {f" as {agent}": tally for agent, tally in result["by_seat"].items()}
        for name in opponent["figures"]:
            for seat, tally in (by_seat if opponent.get("by_seat") else {"": result}).items():
                figures[f"{name} against {label}{seat}"] = MATCH_FIGURES[name](tally)
    return figures


def searched_matches(run, opponents, openings=0):
    """The figures of `matches`, and the processor seconds that a move takes in a game of the run against itself."""
    lineup = marl.load(run)
    env, seconds = lineup.make_env(), []
    env.reset(seed=1)
    players = {agent: lineup.player(agent) for agent in env.possible_agents}
    for agent in env.agent_iter():
        observation, _, terminated, truncated, info = env.last()
        if terminated or truncated:
            break
        start = time.process_time()
        env.step(players[agent].act(observation, info, env=env))
        seconds.append(time.process_time() - start)
    return matches(run, opponents, openings) | {"seconds a move": fmean(seconds)}


def _snapshot_after(run, minutes):
    first = min((record["step"] for record in metrics(run) if record["seconds"] >= 60 * minutes), default=np.inf)
    return next((f"{run}@{step}" for step in snapshot_steps(run) if step >= first), None)


def tournament(runs, games):
    """Each final policy's Elo rating in a round robin of them all."""
    players = [f"{run}@latest" for run in runs]
    with tempfile.TemporaryDirectory() as out:
        results = command("tournament", *players, "--games", games, "--out", out)
    ratings = {rating["player"]: rating for rating in results["ratings"]}
    return [
        {"Elo": round(rating["elo"]), "95% interval, either way": round(rating["interval"][1] - rating["elo"])}
        for rating in map(ratings.get, results["players"])
    ]


def returns(run, episodes, summed=False, beside_random=""):
    """An agent's mean return, or the agents' sum. `beside_random` adds its `difference` or `ratio` to random play's."""
    combine = sum if summed else fmean
    trained = combine(own["mean"] for own in command("eval", run, "--episodes", episodes)["returns"].values())
    if not beside_random:
        return {"return": trained}
    random = combine(_random_returns(marl.load(run).make_env(), episodes))
    figures = {"return": trained, "return of random play": random}
    if beside_random == "ratio":
        return figures | {"ratio to random": trained / random if random else None}
    return figures | {"difference from random": trained - random}


def lead_over_random(run, episodes):
    """A team's summed return, or among rivals a side's mean against random players, beside that of random play.

    The run clearly leads if the two 95% intervals lie apart.
    """
    if marl.load(run).game.kind == "cooperative":
        both = [command("eval", run, "--episodes", episodes, "--epsilon", epsilon)["returns"] for epsilon in (0, 1)]
    else:
        options = "random", "--games", episodes, "--env", run / "config.toml"
        both = [{"a": command("match", player, *options)["returns"]["a"]} for player in (run, "random")]
    (trained, low, _), (random, _, high) = (
        np.sum([[own["mean"], *own["interval"]] for own in returns.values()], axis=0) for returns in both
    )
    return {"return": trained, "return of random play": random, "clearly leads": bool(low > high)}


def _random_returns(env, episodes):
    """Each agent's mean return under random play in a parallel env."""
    totals = dict.fromkeys(env.possible_agents, 0.0)
    for episode in range(episodes):
        env.reset(seed=episode)
        for index, agent in enumerate(env.agents):
            env.action_space(agent).seed(100 * episode + index)
        while env.agents:
            _, rewards, *_ = env.step({agent: env.action_space(agent).sample() for agent in env.agents})
            for agent, reward in rewards.items():
                totals[agent] += reward
    return [total / episodes for total in totals.values()]


def _greedy_action(lineup, agent, observation, info=None):
    """The greedy action of a new player. The exact judges below need it to be the same every time."""
    return lineup.player(agent, sample=False).act(observation, info)


def game_tree(run):
    """For each seat of a small board game, the lines of play that the policy loses, over all opponents' moves."""
    lineup = marl.load(run)
    env = lineup.make_env()

    def lost_lines(agent, moves):
        env.reset()
        for move in moves:
            env.step(move)
        observation, _, terminated, _, info = env.last()
        if terminated:
            return int(env.rewards[agent] < 0)
        if env.agent_selection == agent:
            choices = [_greedy_action(lineup, agent, observation, info)]
        else:
            choices = observation["action_mask"].nonzero()[0].tolist()
        return sum(lost_lines(agent, (*moves, choice)) for choice in choices)

    return {f"lost lines as {agent}": lost_lines(agent, ()) for agent in env.possible_agents}


def kuhn_exploitability(run):
    """OpenSpiel's exact exploitability of the run's policy, or of its mixture of policies."""
    import pyspiel  # An extra that no other judge needs.
    from open_spiel.python import policy
    from open_spiel.python.algorithms import exploitability, policy_aggregator

    game, lineup = pyspiel.load_game("kuhn_poker"), marl.load(run)

    def tabular(seating, player):
        table, member = policy.TabularPolicy(game), replace(lineup, seating=seating, mixture=[])
        for state, probabilities in zip(table.states, table.action_probability_array, strict=True):
            if state.current_player() == player:
                action = _greedy_action(member, f"player_{player}", np.array(state.observation_tensor(player)))
                probabilities[:] = np.eye(2)[action]
        return table

    sides = lineup.mixture or [[(1.0, lineup.seating)]] * 2
    tables = [[tabular(seating, player) for _, seating in side] for player, side in enumerate(sides)]
    weights = [[weight for weight, _ in side] for side in sides]
    mixed = policy_aggregator.PolicyAggregator(game).aggregate([0, 1], tables, weights)
    return {"exploitability": exploitability.exploitability(game, mixed)}


def exploitability(run):
    """The exact exploitability of the run's policy in one of OpenSpiel's small games."""
    return {"exploitability": command("exploit", run, "--exact")["exploitability"]}


def equilibrium_distance(run):
    """In weighted rock, paper and scissors, the most that an action's probability is off the equilibrium's."""
    lineup, equilibrium = marl.load(run), runpy.run_path(str(ROOT / "envs/weighted_rps.py"))["EQUILIBRIUM"]
    players = [lineup.player(agent) for agent in lineup.agents]
    for player in players:
        player.act(0)
    return {"distance": max(float(abs(player.probabilities() - equilibrium).max()) for player in players)}


def access_control_rate(run):
    """The policy's exact reward rate in access control."""
    lineup = marl.load(run)
    return {"reward a step": exact_reward_rate(lambda *state: _greedy_action(lineup, None, np.array(state)))}


def exact_reward_rate(accepts):
    """The reward rate of `accepts(free servers, customer)`, from the stationary distribution of free servers."""
    servers, freeing, pays = map(
        runpy.run_path(str(ROOT / "envs/access_control.py")).get, ("SERVERS", "FREEING", "PAY")
    )
    counts = np.arange(servers + 1)
    transitions, rewards = np.zeros((servers + 1, servers + 1)), np.zeros(servers + 1)
    for free in counts:
        for customer, pay in enumerate(pays):
            is_served = bool(free and accepts(free, customer))
            left = free - is_served
            transitions[free] += binom.pmf(counts - left, servers - left, freeing) / len(pays)
            rewards[free] += pay * is_served / len(pays)
    return np.linalg.matrix_power(transitions, 2**14)[0] @ rewards


def better_loop(run):
    """Whether the policy takes the loop with the higher reward rate, where discounting prefers the other."""
    return {"takes the better loop": bool(_greedy_action(marl.load(run), None, 0))}


def deep_sea_episodes(trainer):
    """bsuite's rule: the episode by which under 90% of all have missed the treasure, or None if not in time."""
    limit, episodes, finds = min(10_000, 2 ** trainer.config.env.kwargs["size"] + 99), 0, 0
    while episodes < limit and not trainer.is_done:
        for episode in trainer.step()[: limit - episodes]:
            episodes, finds = episodes + 1, finds + (episode.returns[0] > 0.5)
            if finds > 0.1 * episodes:
                return {"episodes to solve": episodes}
    return {"episodes to solve": None}
