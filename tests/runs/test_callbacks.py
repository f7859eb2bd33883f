"""Callbacks, stopping at a goal, and Weights & Biases."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import toy_envs
from helpers import logged, train, trainer
from stopping import stopped_at
from typer.testing import CliRunner

import marl
from marl.cli.app import app

SMALL = {"network.layers": [8], "learner.batch_size": 8, "env.copies": 2}
COUNTER = """
import marl

class Counter(marl.Callback):
    episodes = 0

    def on_episode(self, run, metrics):
        self.episodes += 1
        if self.episodes == 10:
            run.log({"counted": self.episodes})
            run.stop("ten episodes")

    def state(self):
        return {"episodes": self.episodes}
"""


class Wages(toy_envs.Toy):
    """Each episode has 3 steps, and pays `a` 3 and `b` 6."""

    def reward(self, agent, actions):
        return 1.0 + (agent == "b")

    def info(self, agent):
        return {"clock": self.clock}


class Witness(marl.Callback):
    def __init__(self):
        self.events, self.episodes = [], []

    def on_start(self, run):
        self.events.append(("start", run.step))

    def on_episode(self, run, metrics):
        self.episodes.append(metrics)
        if len(self.episodes) == 1:
            run.checkpoint()

    def on_evaluation(self, run, metrics):
        self.events.append(("evaluation", metrics["eval/return"]))
        self.saved = run.save("best")

    def on_checkpoint(self, run):
        self.events.append(("checkpoint", marl.load(run.path).step))

    def on_end(self, run):
        self.events.append(("end", run.step))


def test_a_callback_hears_of_each_event_and_can_save():
    run = train(Wages, steps=12, set=SMALL, callbacks=(witness := Witness()), evaluation={"games": 1})
    assert witness.events == [("start", 0), ("checkpoint", 6), ("checkpoint", 12), ("evaluation", 4.5), ("end", 12)]
    info = {"info/clock": 2, "info/clock/a": 2, "info/clock/b": 2}
    assert witness.episodes == [{"episode_steps": 3, "return": 4.5, "return/a": 3, "return/b": 6} | info] * 4
    assert witness.saved == run.path / "saved" / "best.safetensors"
    assert marl.load(witness.saved).step == 12


def test_a_callback_keeps_its_state_through_a_resume_and_stops_the_run():
    Path("counter.py").write_text(COUNTER)
    with stopped_at(12):
        train(Wages, steps=600, set=SMALL, callbacks=["counter.py:Counter"], out="run")
    result = json.loads(CliRunner().invoke(app, ["resume", "run", "--json"]).stdout)
    assert [result[key] for key in ("step", "finished", "stopped_by")] == [30, True, "ten episodes"]
    assert logged("run")[-1]["counted"] == 10
    assert marl.resume("run", quiet=True).step == 30
    assert marl.resume("run", steps=36, quiet=True).stopped_by == ""


def test_a_callback_that_fails_is_named_and_the_run_is_saved():
    class Faulty(marl.Callback):
        def on_episode(self, run, metrics):
            run.log({"ratio": metrics["return"] / 0})

    with pytest.raises(marl.MarlError, match=r"(?s)the callback Faulty failed.*ZeroDivisionError"):
        train(Wages, steps=12, set=SMALL, callbacks=Faulty, out="run")
    assert marl.resume("run", callbacks=[], quiet=True).step == 12


def test_a_run_stops_at_a_goal_from_the_command_line_and_can_be_given_another():
    flags = ["--steps", "60", "--workers", "0", "--out", "run", "--set", "env.copies=2", "--set", "goal_episodes=6"]
    result = CliRunner().invoke(app, ["train", f"{__file__}:Wages", "--stop-at", "return/b>=6", *flags])
    assert "18 env steps" in result.stdout
    assert "It was ended by the goal return/b>=6." in result.stdout
    assert marl.resume("run", quiet=True).step == 18
    run = marl.resume("run", stop_at="info/clock<=1", quiet=True)
    assert (run.step, run.stopped_by) == (60, "")


def test_a_goal_on_evaluation_stops_the_run_only_if_the_live_policies_meet_it(monkeypatch):
    from marl.runs import supervisor
    from marl.runs.evaluator import Evaluator

    monkeypatch.setattr(supervisor, "_SECONDS_BETWEEN_LOGS", 0)
    monkeypatch.setattr(Evaluator, "poll", lambda self: {"eval/step": 0, "eval/return": 100})
    runs = [train(Wages, steps=8, set=SMALL, evaluation={"games": 1}, stop_at=f"eval/return>={n}") for n in (4, 5)]
    assert [(run.step, run.stopped_by) for run in runs] == [(2, "the goal eval/return>=4"), (8, "")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stop_at": "0.9"}, "a goal such as"),
        ({"stop_at": "eval/return>=1"}, "needs evaluation"),
        ({"stop_at": "return/c>=1"}, "unknown metric for a goal"),
        ({"callbacks": [print]}, "a subclass of marl.Callback"),
    ],
)
def test_bad_goals_and_callbacks_are_refused(settings, message):
    with pytest.raises(marl.MarlError, match=message):
        train(Wages, steps=8, **settings)
    assert not Path("runs").exists()


def test_a_trainer_does_not_silently_drop_callbacks():
    with pytest.raises(marl.MarlError, match=r"use marl\.train"):
        trainer(Wages, callbacks=[Witness])


def test_weights_and_biases_gets_one_run_through_a_resume():
    """It runs offline, with its error reporting off, in a network namespace that has only loopback."""
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("this machine cannot make a network namespace")
    script = (
        "import marl; from helpers import NIM, train; "
        "marl.resume(train(NIM, steps=40, wandb='study', out='run'), steps=80, quiet=True)"
    )
    folders = dict.fromkeys(("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"), str(Path.cwd()))
    variables = os.environ | folders | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([*isolated, sys.executable, "-c", script], env=variables, check=True, timeout=300)
    files = sorted(Path("run/wandb").glob("offline-run-*/*.wandb"))
    assert len({file.name for file in files}) == 1
    written = b"".join(file.read_bytes() for file in files)
    for text in (b"study", b"learning_rate", b"return/player_0", b"updates/shared"):
        assert text in written
