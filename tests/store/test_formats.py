"""A run in each released format opens whole. Never regenerate a fixture: add one for a new format."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

import marl
from marl.store.run_folder import RunFolder
from marl.training.checkpoints import Saved


def test_a_run_of_format_1_plays_and_resumes():
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", "run")
    board = np.zeros((3, 3, 2), np.int8)
    for player, step in (("run", 200), ("run@100", 100)):
        lineup = marl.load(player)
        assert (lineup.step, lineup.env.id, lineup.algo) == (step, "classic/tictactoe-v3", "dqn")
        assert lineup.player("player_2").act({"observation": board, "action_mask": np.eye(9)[7]}) == 7
    assert marl.resume("run", steps=400, quiet=True).updates == {"shared": 50 + 50}


def test_a_run_of_format_2_plays_and_resumes_with_its_replay_and_envs():
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-2", "run")
    lineup = marl.load("run")
    assert (lineup.step, list(lineup.teams), len(lineup.mixture)) == (200, ["crosses", "noughts"], 2)
    seen = {"player_2": {"observation": np.zeros((3, 3, 2), np.int8), "action_mask": np.eye(9)[7]}}
    assert lineup.team("noughts").act(seen) == {"player_2": 7}
    resumed = marl.resume("run", steps=260, quiet=True)
    assert (resumed.notes, resumed.updates) == (
        [],
        {"shared": 120 - 2},
    )  # Two rounds find the new period without replay.


def test_a_run_of_format_2_goes_on_against_the_shipped_policy_that_it_had():
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-2-pong", "run")
    assert marl.check("run/config.toml").setup["mapping"].endswith("pretrained:pong-0.2 (fixed): second_0")
    assert marl.resume("run", steps=60, quiet=True).notes == []


@pytest.mark.parametrize(("name", "updates"), [("format-3", 80), ("format-3-pong", 15), ("format-3-mappo", 128)])
def test_a_run_of_format_3_resumes_with_its_replay_and_envs(name, updates):
    shutil.copytree(ROOT / "tests" / "fixtures" / name, "run")
    resumed = marl.resume("run", steps=260, quiet=True)
    assert (resumed.notes, resumed.updates) == ([], {"shared": updates})


def test_policies_of_format_3_play_as_they_did():
    shutil.copytree(ROOT / "tests" / "fixtures", ".", dirs_exist_ok=True)
    evaluation = marl.evaluate("format-3-mappo", episodes=4, workers=0)
    assert evaluation.returns["agent_0"].mean == pytest.approx(-54.70575)
    result = marl.match("format-3", "format-3@100", games=2, workers=0)
    assert [(tally.wins, tally.draws) for tally in result.by_seat.values()] == [(1, 0), (0, 1)]


def test_a_sweep_of_format_1_resumes_and_so_does_its_run_of_format_3():
    shutil.copytree(ROOT / "tests" / "fixtures" / "sweep-1", "sweep")
    before = Path("sweep/seed=0/policy.safetensors").read_bytes()
    (standing,) = marl.sweep("sweep/seed=0/config.toml", seeds=1, games=2, out="sweep", quiet=True).standings
    assert (standing.runs[0] / "policy.safetensors").read_bytes() == before
    resumed = marl.resume(standing.runs[0], steps=260, quiet=True)
    assert (resumed.step, resumed.finished) == (260, True)
    assert resumed.updates["shared"] >= 50


def test_a_tournament_of_format_1_resumes():
    shutil.copytree(ROOT / "tests" / "fixtures", ".", dirs_exist_ok=True)
    before = Path("tournament-1/games.jsonl").read_text()
    assert marl.tournament("format-2@100", "random", games=3, out="tournament-1", quiet=True).games == 3
    assert Path("tournament-1/games.jsonl").read_text().removeprefix(before).count("[") == 1


def test_log_probabilities_of_format_3_become_a_column_that_later_checkpoints_keep():
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-3-mappo", "run")
    before = Saved.latest(RunFolder(Path("run")))
    (old,) = (piece["shared/log_probs"] for piece in before.pieces() if "shared/log_probs" in piece)
    assert old.min() < -1
    marl.resume("run", steps=before.state["step"] + 1, quiet=True)
    after = Saved.latest(RunFolder(Path("run")))
    assert any(np.array_equal(piece.get("shared/log_probs"), old) for piece in after.pieces())
