"""Workers: what users' programs may do, and that nothing hangs."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch
import toy_envs
from helpers import NIM, ROOT, cli, play, spec_for, train, weights

import marl
from marl.processes import signals
from marl.processes.bundle import CodeBundle
from marl.processes.worker import Mark, Worker
from marl.runs.evaluator import Evaluator
from marl.store import code

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "OMP_NUM_THREADS": "4", "MKL_NUM_THREADS": "4"}


def run_script(text, expect=0):
    Path("script.py").write_text(text)
    done = subprocess.run([sys.executable, "script.py"], env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
    assert done.returncode == expect, done.stderr
    return done


def test_a_script_needs_no_guard_and_its_env_may_use_torch_threads_and_its_own_registry():
    done = run_script("""
import multiprocessing, os
from typing import TYPE_CHECKING
import gymnasium, torch, marl, toy_envs
from marl.testing.lock import Lock
if TYPE_CHECKING:
    from numpy import ndarray
print("launched")
HERE = os.getpid()

class Game(toy_envs.Duel):
    def reward(self, agent, actions: ndarray):
        (torch.ones(256, 256) @ torch.ones(256, 256)).sum()
        return float(os.getpid() != HERE)

def elsewhere(target):
    with marl.Trainer(target, steps=400, workers=1, threads=2) as trainer:
        return [episode.returns for _ in range(3) for episode in trainer.step()][0]

print(elsewhere(Game), elsewhere(lambda: Game()))
gymnasium.register("Mine-v0", entry_point=lambda: Lock())
print(len(elsewhere("Mine-v0")))
""")
    assert (done.stdout.splitlines(), done.stderr) == (["launched", "[1.0, 1.0] [1.0, 1.0]", "1"], "")


def test_a_process_of_a_pool_can_train_with_workers():
    done = run_script(f"""
import multiprocessing, marl
def train(workers):
    return marl.train({NIM!r}, steps=200, workers=workers, quiet=True).evaluation["eval/step"]
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(train, [0, 1]))
""")
    assert done.stdout == "[200.0, 200.0]\n"


def test_env_workers_import_neither_torch_nor_files_that_lie_around(monkeypatch):
    for name in ("cloudpickle", "numpy", "signal", "loky"):
        Path(f"{name}.py").write_text("open('imported', 'w')")
    Path("game.py").write_text(
        "import sys, toy_envs\n"
        "from concurrent.futures import ThreadPoolExecutor\n"
        "POOL = ThreadPoolExecutor(1)\n"
        "class env(toy_envs.Duel):\n"
        "    def reward(self, agent, actions):\n"
        "        return POOL.submit(lambda: float('torch' in sys.modules)).result()\n"
    )
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    vector_spec = spec_for(code.approve("game.py"))
    assert [play(vector_spec, 1, workers=workers)[2][0].returns for workers in (0, 1)] == [[1, 1], [0, 0]]
    cli("sweep", "game.py", "--seeds", 1, "--steps", 40, "--games", 2, env=ENVIRONMENT)
    assert not Path("imported").exists()


def test_a_worker_plays_a_file_as_it_was_at_the_launch():
    Path("game.py").write_text("from toy_envs import Duel as env")
    with code.trusting(False), marl.Trainer("game.py", workers=0, evaluation={"every_seconds": 0}) as trainer:
        evaluator = Evaluator(trainer)
        Path("game.py").write_text("half way through an edit")
        while not (figures := evaluator.poll()):
            time.sleep(0.05)
        assert figures == evaluator.evaluate_here(trainer.lineup())


def test_an_env_that_cannot_be_sent_is_stepped_here_to_the_same_weights():
    def holding_a_file():
        return log and toy_envs.Duel()

    with Path("log").open("w") as log, pytest.warns(UserWarning, match="stepped in this one"):
        run = train(holding_a_file, steps=400, workers=1, evaluation={"games": 2, "every_seconds": 0})
    assert torch.equal(weights(run), weights(train(toy_envs.Duel, steps=400)))


def test_an_env_that_draws_from_global_generators_plays_alike_in_any_worker_and_after_a_resume():
    first, second = (train(toy_envs.GlobalDice, steps=200, workers=workers) for workers in (0, 2))
    assert torch.equal(weights(first), weights(second))
    assert marl.resume(first, steps=240, quiet=True).notes == []


def test_a_tournaments_games_do_not_depend_on_who_plays_them():
    Path("players.py").write_text(
        "import random, time\n"
        "def quick(seen, info): return random.choice([1, 1 + seen['action_mask'][1]])\n"
        "def slow(seen, info): return time.sleep(0.015) or quick(seen, info)\n"
    )
    here, shared = (
        marl.tournament(f"players.py:{name}", "random", env=NIM, games=160, workers=2, quiet=True)
        for name in ("quick", "slow")
    )
    assert (here.payoffs, here.env_steps) == (shared.payoffs, shared.env_steps)


@pytest.mark.parametrize("workers", [0, 1])
def test_sys_exit_in_an_env_saves_the_run(workers):
    with pytest.raises(marl.MarlError, match="SystemExit"):
        train(toy_envs.Fragile, workers=workers, env={"copies": 1, "kwargs": {"how": "quit"}}, out="run")
    assert marl.load("run").step == 500


@pytest.mark.parametrize("workers", [0, 1])
def test_one_signal_ends_and_saves_a_run_whose_env_is_stuck(workers):
    command = [sys.executable, "-m", "marl", "train", "toy_envs:Fragile", "--workers", str(workers), "--out", "run"]
    command += ["--set", "env.kwargs.how=hang", "--set", "env.copies=1"]
    with subprocess.Popen(
        command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            while not Path("hanging").exists():
                assert process.poll() is None
                time.sleep(0.05)
            children = psutil.Process(process.pid).children()
            process.send_signal(signal.SIGTERM)
            errors = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert (process.returncode, marl.load("run").step) == (143, 500)
    assert "the env toy_envs:Fragile has not answered" in errors
    assert all(child.status() == "zombie" for child in psutil.wait_procs(children, timeout=1)[1])


def test_a_wait_is_named_only_if_it_is_far_longer_than_usual(monkeypatch, caplog):
    monkeypatch.setattr(signals, "_SECONDS_TO_WARN", 0.1)
    for _ in range(2):
        with signals.waiting_for("the env slow.py"):
            time.sleep(0.8)
    (message,) = caplog.messages
    assert "the env slow.py has not answered" in message


def test_a_scripted_player_may_name_types_that_are_imported_only_for_checking():
    def player(observation: Undefined, info: Undefined, agent: str):  # noqa: F821
        return 2

    assert marl.match(player, lambda *_: 0, env=toy_envs.Duel).wins == 20


def test_importing_changes_nothing_and_other_envs_need_neither_posix_nor_the_emulator():
    run_script(f"""
import gc, os, random, signal, sys, threading, warnings
import pettingzoo, torch

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    threads = torch.get_num_threads(), threading.active_count()
    return dict(os.environ), sys.path[:], gc.get_threshold(), handlers, threads, random.getstate()

before = state()
sys.modules["multi_agent_ale_py"] = None
import marl
for name in marl.__all__:
    getattr(marl, name)
assert state() == before
assert sys.modules['cv2'].getNumThreads() == sys.modules['cv2'].getNumberOfCPUs()

import cv2, select
cv2.setNumThreads(3)
for module, names in [(os, "fork setpgid nice sysconf sched_setaffinity"), (select, "poll"), (signal, "pthread_kill")]:
    for name in names.split():
        delattr(module, name)
assert marl.train({NIM!r}, steps=200, workers=1, quiet=True).finished
assert cv2.getNumThreads() == 3
""")


def test_a_large_job_does_not_wait_for_a_new_workers_imports(tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "held_up.py").write_text(
        f"import os, time\nwhile not os.path.exists({str(tmp_path / 'go')!r}):\n    time.sleep(0.01)\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "library")
    release = threading.Timer(20, (tmp_path / "go").touch)
    release.start()
    with closing(Worker(preload="held_up")) as worker:
        worker.start("a worker", partial(itertools.repeat, bytes(2**22), 1), CodeBundle.of())
        assert not (tmp_path / "go").exists()
        release.cancel()
        (tmp_path / "go").touch()
        assert (worker.receive(), len(worker.receive())) == (Mark.STARTED, 2**22)
