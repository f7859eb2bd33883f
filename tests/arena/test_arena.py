"""Tournaments, exploiting, video, reports and export."""

import csv
import json
import re
import shutil
from pathlib import Path

import imageio_ffmpeg
import pytest
import toy_envs
from helpers import NIM, cli, cli_json, train

import marl
from marl.store.run_folder import RunFolder

HANDS = [f"hands.py:{name}" for name in ("rock", "paper", "scissors")]


@pytest.fixture
def hands():
    Path("hands.py").write_text("\n".join(f"def {name[9:]}(seen, info): return {n}" for n, name in enumerate(HANDS)))


@pytest.fixture(scope="module")
def nim(tmp_path_factory):
    return train(NIM, steps=4000, selfplay={"snapshots": 4}, out=tmp_path_factory.mktemp("nim") / "run").path


@pytest.mark.usefixtures("hands")
def test_rock_paper_scissors_is_a_cycle_with_a_uniform_mixture():
    Path("game.py").write_text("from toy_envs import Hands as env")
    results = marl.tournament(HANDS, env="game.py", quiet=True)
    assert results.payoffs == [[0.5, 0, 1], [1, 0.5, 0], [0, 1, 0.5]]
    assert [[name.rpartition(":")[2] for name in ring] for ring in results.cycles] == [["rock", "scissors", "paper"]]
    assert [(rating.nash, rating.elo) for rating in results.ratings] == [pytest.approx((1 / 3, 0), abs=1e-6)] * 3
    assert json.loads(Path("runs/tournament/results.json").read_text())["payoffs"] == results.payoffs


def test_a_run_stands_for_its_snapshots_and_names_stay_text(nim):
    shutil.copytree(nim, "=cmd")
    table = cli("tournament", "=cmd", "random", "--games", 20, "--out", "t").stdout
    assert re.search(r"5\. random +-\d+", table)
    header, *rows = csv.reader(Path("t/payoffs.csv").read_text().splitlines())
    assert header[1:] == [row[0] for row in rows] == [*(f"'=cmd@{n}000" for n in (1, 2, 3, 4)), "random"]


def test_a_tournament_resumes_with_only_the_missing_games(nim):
    players, options = (f"{nim}@1000", f"{nim}@latest", "random"), {"out": "t", "workers": 0, "quiet": True}
    marl.tournament(*players, **options)
    kept = Path("t/games.jsonl").read_text()[:-200]
    Path("t/games.jsonl").write_text(kept)
    assert marl.tournament(*players, games=12, **options).games == 36
    text = Path("t/games.jsonl").read_text()
    assert text.startswith(kept)
    assert text.count("]") == 36
    with pytest.raises(marl.MarlError, match="with other options"):
        marl.tournament(*players, seed=1, **options)


def test_players_with_other_algorithms_and_pipelines_meet_and_unfit_ones_are_refused():
    runs = [
        f"{train(toy_envs.Duel, steps=steps, **settings).path}@latest"
        for steps, settings in [
            (1000, {"algo": "ppo", "pipeline": {"frame_stack": 3}}),
            (600, {"algo": "rainbow", "pipeline": {"perspective": "none"}, "network": {"layers": [8]}}),
            (4, {"pipeline": {"frame_skip": 2}}),
        ]
    ]
    results = marl.tournament(*runs[:2], "random", games=60, sample=False, quiet=True)
    assert (results.payoffs[0][1], results.ratings[-1].player) == (0.5, "random")
    with pytest.raises(marl.MarlError, match=r"Duel@latest and .*Duel-3@latest cannot meet: .*frame_skip = 2"):
        marl.tournament(*runs, out="never")
    assert not Path("never").exists()


def test_best_is_chosen_by_play_and_remembered(nim, monkeypatch):
    run = RunFolder(shutil.copytree(nim, Path("run")))
    untrained = RunFolder(train(NIM, steps=4, seed=3).path).policy
    for file in (run.snapshot(1000), run.snapshot(2000), run.snapshot(4000), run.policy):
        shutil.copy(untrained, file)
    assert marl.load("run@best").step == 3000
    monkeypatch.setattr("marl.matches.best._choose", None)
    assert marl.load("run@best").step == 3000


def test_best_without_rivals_goes_by_return():
    run = RunFolder(train(toy_envs.Dials, steps=1600, selfplay={"snapshots": 2}).path)
    for file in (run.snapshot(1600), run.policy):
        shutil.copy(RunFolder(train(toy_envs.Dials, steps=4).path).policy, file)
    assert marl.load(f"{run.path}@best").step == 800


def test_a_match_stops_once_the_winner_is_clear(nim):
    clear = marl.match(nim, "random", until_clear=True, workers=0)
    assert (clear.winner, clear.games < 100) == ("a", True)
    even = marl.match("random", "random", env=NIM, until_clear=True, games=300, workers=0)
    assert (even.winner, even.games) == (None, 300)


@pytest.mark.usefixtures("hands")
def test_a_best_response_exploits_a_script_but_not_a_perfect_player():
    options = {"steps": 600, "games": 50, "workers": 0, "quiet": True}
    assert marl.exploit(HANDS[0], env=toy_envs.Hands, **options).mean_margin == 2
    perfect = train(toy_envs.Duel, steps=600, pipeline={"frame_stack": 2})
    assert marl.exploit(perfect, algo="ppo", **options).draws == 50


@pytest.mark.parametrize(("name", "frames"), [("game.mp4", 101), ("game.GIF", 35)])
def test_a_video_shows_the_game_at_its_own_speed(name, frames):
    reader = imageio_ffmpeg.read_frames(str(marl.record("random", "console", env="pong", out=name, max_steps=25)))
    about, pictures = next(reader), list(reader)
    assert (about["size"], len(pictures), about["duration"]) == ((480, 420), frames, pytest.approx(1.7, abs=0.1))
    assert pictures[0] != pictures[-1]


def test_videos_from_the_command_line(nim):
    assert cli_json("match", "random", "random", "--env", "tictactoe", "--games", 2, "--video", "t.mp4")["games"] == 2
    assert 6 <= imageio_ffmpeg.count_frames_and_secs("t.mp4")[0] <= 10
    with pytest.raises(marl.MarlError, match="cannot be filmed"):
        marl.record(nim, out="nim.gif")


def test_a_report_is_one_page_in_which_names_stay_text():
    names = ["<script>$x^$", "_b & c"]
    for seed, name in enumerate(names):
        train("tictactoe", steps=200, seed=seed, out=name, evaluation={"games": 2})
    assert marl.report(names, out="page.html", games=2, workers=0).notes == []
    page = Path("page.html").read_text()
    assert all(text in page for text in ("&lt;script&gt;$x^$@200", "Score against random", "Elo", "learner.discount"))
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="([^;]*)', page)) == {"data:image/svg+xml", "data:video/mp4"}


def test_export_prints_nothing_but_its_result(nim):
    assert cli("export", nim).stderr == ""


def test_a_video_has_the_random_actions_that_are_asked_for():
    options = {"max_steps": 20, "sticky_actions": 0}
    films = [
        marl.record("pretrained:pong", out="a.gif", epsilon=epsilon, **options).read_bytes() for epsilon in (0, 0, 1)
    ]
    assert films[0] == films[1] != films[2]
