"""Run folders, resuming, signals, trust, and the command line."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy_envs
from helpers import NIM, cli, cli_json, logged, train, trainer, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import marl
from marl.env.settings import EnvSettings
from marl.runs.run import resume
from marl.store import code, tensors
from marl.store.run_folder import RunFolder


def test_the_command_line_from_training_to_a_match():
    done = cli("train", NIM, "--steps", "2k", "--out", "a [red]run", "--json")
    run = json.loads(done.stdout)
    assert (run["step"], run["finished"], list(run["updates"])) == (2000, True, ["shared"])
    assert all(
        text in done.stderr for text in ("mapping  shared: player_0, player_1", "pipeline ", "a [red]run", "vs random")
    )
    assert all({"step", "seconds", "updates"} <= line.keys() for line in logged("a [red]run"))
    board = EventAccumulator("a [red]run").Reload()
    assert board.Scalars("eval/score/random")[-1].value == pytest.approx(run["evaluation"]["eval/score/random"])

    assert cli_json("resume", "a [red]run", "--steps", "2400")["step"] == 2400
    result = cli_json("match", "a [red]run", "a [red]run@100", "--games", 6)
    assert {"wins", "draws", "losses", "score", "interval", "distinct_games", "mean_margin", "by_seat"} <= result.keys()
    assert "player_1" in cli("eval", "a [red]run", "--episodes", 3).stdout


def test_a_mistake_exits_with_2_and_one_message():
    done = cli("train", "pongg", "--json", expect=2)
    assert (done.stdout, done.stderr) == ("", "marl: unknown env 'pongg'. Did you mean 'pong'?\n")


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "marl", "--help"], capture_output=True, text=True)
    assert "train" in done.stdout
    assert not any(module in done.stderr for module in ("torch", "numpy", "pydantic"))


def test_the_lists_of_envs_and_algorithms():
    assert len(cli_json("envs")["installed"]["atari"]) == 24
    assert list(cli_json("algos")["algorithms"]) == [
        *[
            "dqn",
            "rainbow",
            "bootstrap",
            "pqn",
            "central-dqn",
            "branching",
            "vdn",
            "qmix",
            "ppo",
            "mappo",
            "apo",
            "mmd",
            "alphazero",
            "bc",
            "cql",
        ]
    ]


def test_a_run_is_never_overwritten():
    first, second = train(toy_envs.Duel, steps=8), train(toy_envs.Duel, steps=8)
    assert (str(first.path), str(second.path)) == ("runs/Duel", "runs/Duel-2")
    with pytest.raises(marl.MarlError, match="never overwritten"):
        train(toy_envs.Duel, steps=8, out=first.path)


def test_a_runs_config_repeats_it_with_any_workers_and_with_evaluation():
    run = train(NIM, steps=1000, selfplay={"latest_share": 0.5})
    again = marl.train(run.path / "config.toml", workers=2, evaluation={"games": 2, "every_seconds": 0}, quiet=True)
    assert torch.equal(weights(run), weights(again))


def test_each_opponent_gets_its_own_figures():
    moves = {"low": 0, "high": 2}
    Path("players.py").write_text("".join(f"{name} = lambda *_: {moves[name]}\n" for name in moves))
    evaluation = {"games": 2, "opponents": [f"players.py:{name}" for name in moves]}
    figures = train(toy_envs.Duel, steps=3000, evaluation=evaluation).evaluation
    scores = {key.rpartition(":")[2]: score for key, score in figures.items() if "/score/" in key}
    assert scores == {"low": 1, "high": 0.5}


def test_resume_keeps_the_pool_and_the_logs_after_a_move():
    run = train(NIM, steps=1000, selfplay={"snapshot_every": 200})
    run.path.rename("moved")
    assert resume("moved").step == 1000
    with pytest.raises(marl.MarlError, match="has made 1,000 steps"):
        resume("moved", steps=900)
    resumed = resume("moved", steps=1400, quiet=True)
    assert resumed.updates["shared"] == run.updates["shared"] + 400 // 2
    pool = tensors.load_state(Path("moved/checkpoint.safetensors"), "checkpoint")["pool"]["results"]["shared"]
    assert [int(step) for step, *_ in pool] == list(range(200, 1401, 200))
    steps = [line["step"] for line in logged("moved")]
    assert steps == sorted(set(steps))


def test_the_optimizer_of_a_convolution_goes_on_as_if_never_saved():
    with trainer(toy_envs.Signal, steps=400) as first, trainer(toy_envs.Signal, steps=400) as second:
        while first.clock.step < 120:
            first.step()
        tensors.save_state(Path("state"), "checkpoint", first.learners["shared"].state())
        second.learners["shared"].restore(tensors.load_state(Path("state"), "checkpoint"))
        seen = first.learners["shared"].buffer.observations(first.learners["shared"].replay.sample(8))
        for run in (first, second):
            learner = run.learners["shared"]
            learner.optimizer.step(learner.network(seen).square().mean())
    assert all(map(torch.equal, *(run.learners["shared"].network.parameters() for run in (first, second)), strict=True))


def test_init_starts_from_a_saved_policy_and_takes_its_shape():
    source = train(toy_envs.Duel, steps=400, network={"layers": [9]}, pipeline={"frame_stack": 2})
    assert torch.equal(weights(train(toy_envs.Duel, steps=4, init=source, seed=5)), weights(source))
    with pytest.raises(marl.MarlError, match="do not fit"):
        train(toy_envs.Duel, init=source, network={"layers": [8]})


@pytest.mark.parametrize("settings", [{"algo": "bootstrap"}, {"mapping": "per-agent"}, {"algo": "rainbow"}])
def test_init_goes_on_with_the_saved_algorithm_and_policies(settings):
    source = train(NIM, steps=4, set={"env.kwargs.most_stones": 21}, **settings)
    before, after = marl.load(source), marl.load(train(NIM, steps=4, init=source, seed=5))
    assert (after.algo, after.seating) == (before.algo, before.seating)


def test_resume_survives_pruned_snapshots_and_never_restarts_over_a_policy():
    run = RunFolder(train(NIM, steps=200).path)
    run.snapshot(run.snapshot_steps()[-1]).unlink()
    assert resume(run.path, steps=240, quiet=True).step == 240
    run.checkpoint.unlink()
    run.earlier_checkpoint.unlink()
    with pytest.raises(marl.MarlError, match="has lost its checkpoint"):
        resume(run.path)
    assert marl.load(run.path).step == 240


def start_training(*arguments, **options):
    command = [
        sys.executable,
        "-m",
        "marl",
        "train",
        NIM,
        "--steps",
        "10M",
        "--out",
        "run",
        "--workers",
        "1",
        *arguments,
    ]
    return subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True, **options)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_ctrl_c_on_a_terminal_saves():
    screen, terminal = pty.openpty()
    with start_training("--json", stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        try:
            shown = b""
            while b"steps/s" not in shown:
                shown += os.read(screen, 4096)
            with pytest.raises(marl.MarlError, match=r"being trained by another process.*delete run/\.lock"):
                resume("run")
            os.killpg(process.pid, signal.SIGINT)
            run = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
    assert (process.returncode, run["finished"]) == (130, False)
    assert b"\x1b[" in shown
    assert marl.load("run@latest").step == run["step"]


def test_a_killed_run_leaves_no_workers_and_resumes_from_its_checkpoint():
    with start_training("--set", "checkpoint.every_seconds=0.3", stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(Path("run/policy.safetensors").exists)
        finally:
            process.kill()
        process.communicate(timeout=20)  # The pipe closes only when every worker has gone too.
    with Path("run/metrics.jsonl").open("a") as log:
        log.write('{"step": 99999999}\n{"step": 9')
    step = tensors.load_state(Path("run/checkpoint.safetensors"), "checkpoint")["step"] + 320
    assert (
        resume("run", steps=step, quiet=True).step
        == logged("run")[-1]["step"]
        == max(line["step"] for line in logged("run"))
    )


def test_an_exception_in_a_worker_saves_the_run():
    with pytest.raises(marl.MarlError, match="ZeroDivisionError"):
        train(toy_envs.Fragile, workers=1, env={"copies": 1}, out="run")
    assert marl.load("run").step == 500


def test_code_that_a_strangers_run_names_needs_trust(monkeypatch, tmp_path):
    Path("game.py").write_text("from toy_envs import Duel as env")
    run = train("game.py", steps=8)
    monkeypatch.setattr(code, "_approved_here", set())
    assert marl.evaluate(run, workers=0).episodes == 20

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    monkeypatch.setattr(code, "_approved_here", set())
    lineup = marl.load(run)
    assert lineup.player("a").act(np.zeros(2)) in (0, 1, 2)
    for use in (
        lineup.make_env,
        lambda: marl.match(run, "random"),
        lambda: resume(run, steps=99),
        lambda: train(run.path / "config.toml"),
    ):
        with pytest.raises(marl.MarlError, match=r"game\.py.*--trust"):
            use()
    assert marl.load(run, trust=True).make_env().possible_agents == ["a", "b"]
    with pytest.raises(marl.MarlError, match="--trust"):
        marl.load(run).make_env()


def test_trust_in_a_file_does_not_reach_what_it_imports_and_is_not_given_by_exploiting(monkeypatch, tmp_path):
    Path("game.py").write_text("import os\nfrom toy_envs import Duel as env")
    lineup = marl.load(run := train("game.py", steps=8))
    replace(lineup, env=EnvSettings(id=f"{lineup.env.id}:os.mkdir", kwargs={"path": "made"})).save(Path("theirs"))
    with pytest.raises(marl.MarlError, match="--trust"):
        marl.match("theirs", "random")
    assert not Path("made").exists()

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    monkeypatch.setattr(code, "_approved_here", set())
    marl.exploit(run, trust=True, steps=8, games=2, workers=0, quiet=True)
    with pytest.raises(marl.MarlError, match="--trust"):
        marl.evaluate(run)


def test_sigterm_to_every_process_saves_exactly():
    with start_training("--json", stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: Path("run/metrics.jsonl").exists() and Path("run/metrics.jsonl").stat().st_size)
            for pid in (*Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split(), process.pid):
                os.kill(int(pid), signal.SIGTERM)
            step = json.loads(process.communicate(timeout=60)[0])["step"]
        finally:
            process.kill()
    assert process.returncode == 143
    assert resume("run", steps=step + 32, quiet=True).notes == []


def test_files_that_cannot_be_read_are_named(monkeypatch):
    run = RunFolder(train(toy_envs.Duel, steps=8).path)
    Path("torn.safetensors").write_bytes(run.policy.read_bytes()[:-9])
    shutil.copy(run.checkpoint, "other.safetensors")
    for player, message in [
        ("torn.safetensors", "torn.safetensors is damaged"),
        ("other.safetensors", "not a marl policy file"),
        ("runs/Duell", "Did you mean 'runs/Duel'"),
        ("runs/Duel@5", "no snapshot '5'. It has: latest, best, 4, 8"),
        ("runs/Duel#sharde", "Did you mean 'shared'"),
        ("runs", "not a run folder"),
    ]:
        with pytest.raises(marl.MarlError, match=message):
            marl.load(player)
    monkeypatch.setitem(tensors.FORMATS, "policy", 1)
    with pytest.raises(marl.MarlError, match="has format 4, and this marl reads up to format 1"):
        marl.load(run.path)


@pytest.fixture
def project(monkeypatch):
    """A folder with an env, its neighbour and a run, as a later command finds it."""
    Path("project").mkdir()
    Path("project/pay.py").write_text("")
    Path("project/game.py").write_text("import toy_envs\nclass env(toy_envs.Toy):\n    def reward(*_): return 1\n")
    train("project/game.py", steps=40, out="project/runs/a")
    monkeypatch.setattr(code, "_approved_here", set())


@pytest.mark.usefixtures("project")
def test_a_moved_project_is_evaluated_and_resumed_with_its_replay():
    Path("project").rename("moved")
    assert marl.evaluate("moved/runs/a@20").returns["a"].mean == 3
    assert resume("moved/runs/a", steps=80, quiet=True).notes == []
    Path("moved/runs/a").rename("alone")
    assert marl.load("alone").env.id == str(Path("moved/game.py").resolve())


@pytest.mark.usefixtures("project")
def test_a_copied_project_plays_its_own_env_and_a_change_is_named(caplog):
    game = shutil.copytree("project", Path("copy")) / "game.py"
    game.write_text(game.read_text().replace("return 1", "return 2"))
    assert [marl.evaluate(f"{own}/runs/a", trust=True).returns["a"].mean for own in ("project", "copy")] == [3, 6]
    assert [message.split()[1] for message in caplog.messages] == [str(game.resolve())]
    game.write_text("from toy_envs import Duel as env")
    with pytest.raises(marl.MarlError, match=r"cannot play 'a' in .*copy/game.py: it was trained on"):
        resume("copy/runs/a", steps=80, trust=True)


@pytest.mark.usefixtures("project")
def test_a_copy_whose_neighbouring_code_differs_needs_trust():
    (shutil.copytree("project", Path("copy")) / "pay.py").write_text("print()")
    with pytest.raises(marl.MarlError, match="--trust"):
        marl.evaluate("copy/runs/a")


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_runs_config_approves_no_code_even_on_its_own(is_marked, monkeypatch, tmp_path):
    Path("game.py").write_text("from toy_envs import Duel as env")
    text = (train("game.py", steps=8).path / "config.toml").read_text()
    Path("theirs.toml").write_text(text if is_marked else text.replace("format = 4", ""))
    assert train("theirs.toml").finished
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    monkeypatch.setattr(code, "_approved_here", set())
    for use in (lambda: train("theirs.toml"), lambda: marl.match("random", "random", env="theirs.toml")):
        with pytest.raises(marl.MarlError, match="--trust"):
            use()


class Keeper(toy_envs.Duel):
    def __init__(self, **kwargs):
        super().__init__()
        self.kwargs = kwargs


def test_arguments_come_back_as_they_were_given():
    kwargs = {"size": (3, [4, (5,)]), "mode": None, "costs": {1: (2.0,)}, "far": float("inf"), "list": [1]}
    run = train(Keeper, steps=8, env={"kwargs": kwargs})
    assert marl.load(run).make_env().kwargs == kwargs
    assert marl.load(resume(run, steps=16, quiet=True)).env.kwargs == kwargs
    assert marl.load(train(run.path / "config.toml")).env.kwargs == kwargs


def test_what_an_env_writes_to_descriptor_1_stays_out_of_the_json():
    Path("loud.py").write_text(
        "import atexit, os, runpy\nos.write(1, b'hello')\natexit.register(print, 'bye')\n"
        f"env = runpy.run_path({NIM!r})['env']"
    )
    assert cli_json("train", "loud.py", "--steps", 40, "--workers", 1)["step"] == 40
