"""Kuhn poker, judged by OpenSpiel's exact exploitability. Target for `psro`: 0.03 within 10 minutes.

To see plain self-play, add: --selfplay latest
"""

from dataclasses import replace

import numpy as np
import pyspiel
from common import ENVS, learning_runs
from open_spiel.python import policy
from open_spiel.python.algorithms import exploitability, policy_aggregator

import marl

GAME = pyspiel.load_game("kuhn_poker")


def table_of(lineup, player):
    """What a lineup that is no mixture does as one player, at each of that player's information states."""
    table = policy.TabularPolicy(GAME)
    for state, odds in zip(table.states, table.action_probability_array, strict=True):
        if state.current_player() == player:
            odds[:] = np.eye(2)[lineup.player(f"player_{player}").act(np.array(state.observation_tensor(player)))]
    return table


for run in learning_runs(__doc__, ENVS / "kuhn_poker.py", "--selfplay", "psro", minutes=3):
    lineup = marl.load(run)
    sides = lineup.mixture or [[(1.0, lineup.seating)]] * 2
    tables = [
        [table_of(replace(lineup, seating=seating, mixture=[]), player) for _, seating in side]
        for player, side in enumerate(sides)
    ]
    weights = [[odds for odds, _ in side] for side in sides]
    mixed = policy_aggregator.PolicyAggregator(GAME).aggregate([0, 1], tables, weights)
    print(
        f"  exploitability {exploitability.exploitability(GAME, mixed):.4f}, with {[*map(len, sides)]} policies a side"
    )
