"""Regularized self-play settles on a mixed strategy, and exploitability is exact."""

import numpy as np
import pyspiel
import pytest
from helpers import ROOT, logged, train
from open_spiel.python import policy
from open_spiel.python.algorithms import exploitability

import marl
from marl.learners.mmd import log_barrier, regularized


def test_the_regularized_advantage_by_hand():
    found = regularized(np.array([1.0, 0.0]), np.array([-2.0, -1.0]), np.array([-1.0, -3.0]), entropy=0.1, pull=0.5)
    assert found == pytest.approx([1 + 0.2 + 0.5, 0.1 - 1])


def test_the_log_barrier_has_the_gradient_of_the_mean_log_probability():
    probabilities, legal = np.array([0.7, 0.2, 0.1]), np.array([[[True, True, True, False]]] * 3)
    scores = np.eye(3) - probabilities  # Each row is the gradient of an action's log-probability by the logits.
    assert probabilities * log_barrier(np.log(probabilities), legal) @ scores == pytest.approx(1 / 3 - probabilities)


def test_the_saved_policy_is_near_an_equilibrium_that_is_not_uniform():
    lineup = marl.load(train(ROOT / "envs/weighted_rps.py", algo="mmd", steps=40_000))
    for agent in lineup.agents:
        (player := lineup.player(agent)).act(0)
        assert player.probabilities() == pytest.approx([0.25, 0.5, 0.25], abs=0.05)


@pytest.mark.parametrize(
    ("game", "figure"), [("kuhn_poker", 11 / 24), ("leduc_poker", 2.373611), ("matrix_brps", None)]
)
def test_the_exploitability_of_uniform_play(game, figure):
    if figure is None:
        payoffs = np.array(pyspiel.load_matrix_game(game).row_utilities())
        figure = payoffs.mean(axis=1).max()
    assert marl.exploitability("random", env=f"openspiel:{game}").exploitability == pytest.approx(figure)


def test_a_trained_policy_has_the_exploitability_that_openspiel_finds():
    run = train("openspiel:kuhn_poker", algo="mmd", steps=3000, evaluation={"games": 2})
    game, lineup = pyspiel.load_game("kuhn_poker"), marl.load(run)
    table = policy.TabularPolicy(game)
    for state, row in zip(table.states, table.action_probability_array, strict=True):
        (player := lineup.player(f"player_{state.current_player()}")).act(np.array(state.information_state_tensor()))
        row[:] = player.probabilities()
    expected = pytest.approx(exploitability.exploitability(game, table), abs=1e-5)
    assert logged(run)[-1]["eval/exploitability"] == expected
    assert marl.exploit(run, steps=100, games=2, workers=0, quiet=True).exploitability == expected
    assert marl.resume(run, steps=4000, quiet=True).updates["shared"] > run.updates["shared"]


@pytest.mark.parametrize(("player", "env"), [("random", "tictactoe"), ("random", "openspiel:chess")])
def test_other_games_have_no_exact_figure(player, env):
    with pytest.raises(marl.MarlError, match="no exact exploitability"):
        marl.exploitability(player, env=env)
