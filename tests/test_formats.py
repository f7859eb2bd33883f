"""A run in each released format opens whole. Never regenerate a fixture: add one for a new format."""

import shutil

import numpy as np
from helpers import ROOT

import marl


def test_a_run_of_format_1_plays_and_resumes():
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", "run")
    board = np.zeros((3, 3, 2), np.int8)
    for player, step in (("run", 200), ("run@100", 100)):
        lineup = marl.load(player)
        assert (lineup.step, lineup.env.id, lineup.algo) == (step, "classic/tictactoe-v3", "dqn")
        assert lineup.player("player_2").act({"observation": board, "action_mask": np.eye(9)[7]}) == 7
    assert marl.resume("run", steps=400, quiet=True).updates == {"shared": 50 + 50}
