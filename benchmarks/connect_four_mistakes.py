"""Counts a player's moves in Connect Four that throw away a win or a draw, by a perfect solver.

It plays both seats against a depth-5 minimax, from two random opening moves. The solver, bitbully, is under the AGPL,
so it is installed into a venv of its own and only run as a program.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
from common import HERE, python_with
from learning.deep_minimax import minimax5

import marl


def own_moves(lineup, agent, rng):
    """Yield each move that the lineup makes in one game, after the columns that led there."""
    env, player, moves = lineup.make_env(), lineup.player(agent), ""
    env.reset()
    for mover in env.agent_iter():
        observation, _, is_over, _, info = env.last()
        if is_over:
            return
        if len(moves) < 2:
            move = int(rng.integers(7))
        elif mover == agent:
            yield moves, (move := player.act(observation, info, env=env))
        else:
            move = minimax5(observation, info)
        env.step(move)
        moves += str(move)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("player")
    parser.add_argument("--games", type=int, default=30)
    parser.add_argument("--venv", type=Path, default=HERE / "peers" / "solver" / ".venv")
    options = parser.parse_args()
    lineup, rng = marl.load(options.player), np.random.default_rng(0)
    played = [own for game in range(options.games) for own in own_moves(lineup, lineup.agents[game % 2], rng)]
    positions, moves = zip(*played, strict=True)
    solver = [python_with(options.venv, ["bitbully==0.0.79"]), HERE / "peers/solve_connect_four.py"]
    solved = json.loads(subprocess.check_output(solver, input=json.dumps(positions), text=True))
    outcomes = [{int(move): np.sign(score) for move, score in scores.items()} for scores in solved]
    mistakes = [
        own[move] < max(own.values()) for own, move in zip(outcomes, moves, strict=True) if len({*own.values()}) > 1
    ]
    print(f"{sum(mistakes)} mistakes in {len(mistakes)} moves that matter: {np.mean(mistakes):.1%}")


if __name__ == "__main__":
    main()
