"""Grids, their runs, and how they are compared."""

import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import toy_envs
from helpers import NIM, RENDEZVOUS, cli_json, train, weights

import marl
from marl.arena.sweeps.comparison import Figure
from marl.arena.sweeps.grid import read_grid


def test_a_grid_is_read_as_people_type_it():
    points, seeds = read_grid(["network.layers=[8, 8],[16]", " algo = dqn, PPO,dqn,", "Seed=4,2"], None)
    assert [[*point.settings.values()] for point in points] == [
        [[8, 8], "dqn"],
        [[8, 8], "PPO"],
        [[16], "dqn"],
        [[16], "PPO"],
    ]
    assert seeds == [4, 2]
    assert [read_grid((), given)[1] for given in (None, "2", "7,", [5, 1])] == [[0, 1, 2], [0, 1], [7], [5, 1]]


def test_functions_of_one_name_are_different_points():
    points, _ = read_grid({"mapping.function": [lambda: 1, lambda: 2]}, 1)
    assert [point.label for point in points] == ["mapping.function=<lambda>", "mapping.function=<lambda>-2"]


def test_folders_are_apart_and_stay_inside_the_sweep():
    names = [point.folder(0) for point in read_grid({"init": ["../a", "..\\a", "..@a", "x" * 999]}, 1)[0]]
    assert len(set(names)) == 4
    assert all(len(name) < 200 and not set(name) & set("/\\@#") for name in names)


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        (["learner.n_step"], {}, "KEY=A,B"),
        ({"learner.n_step": []}, {}, "one or more values"),
        (["algo=dqn", "algo=ppo"], {}, "twice"),
        (["learner.n_step=1,0"], {}, "with learner.n_step=0: bad setting 'learner.n_step'"),
        (["learner.nstp=1"], {}, "Did you mean 'learner.n_step'"),
        ((), {"seeds": 0}, "seeds"),
        ((), {"seeds": "1M"}, "the limit is"),
        (["seed=1,2"], {"seeds": 2}, "either"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_made(grid, options, message):
    with pytest.raises(marl.MarlError, match=message):
        marl.sweep(NIM, grid, steps=100, **options)
    assert not Path("runs").exists()


def test_an_interval_over_seeds_worked_out_by_hand():
    figure = Figure.of({0: 1.0, 1: 2.0, 2: 3.0})
    assert (figure.mean, *figure.interval) == pytest.approx((2, 2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5), abs=1e-3)
    assert Figure.of({0: 1.0}).interval is None


def test_the_settings_that_learn_come_first_and_a_failure_stops_no_other():
    def new_env():
        return toy_envs.Signal()

    grid = {"learner.learning_rate": [1e-9, 1e30, 2e-3]}
    result = marl.sweep(new_env, grid, seeds=2, steps=1200, learner={"batch_size": 32}, out="sweep", quiet=True)
    best, idle, failed = result.standings
    assert (best.label, idle.label, failed.runs) == ("learner.learning_rate=0.002", "learner.learning_rate=1e-09", [])
    assert best.figures["return"].mean > 2.5 > idle.figures["return"].mean
    assert ["NaN or infinite" in note for note in result.notes] == [True, True]
    page, rows = (
        Path("sweep/report.html").read_text(),
        [*csv.DictReader(Path("sweep/results.csv").read_text().splitlines())],
    )
    assert "{:.3g} to {:.3g}".format(*idle.figures["return"].interval) in page
    assert [(row["settings"], row["seeds"]) for row in rows] == [(best.label, "2"), (idle.label, "2")]


def test_a_killed_sweep_resumes_to_the_weights_of_single_runs():
    arguments = ["sweep", RENDEZVOUS, "--seeds", 2, "--steps", 6000, "--parallel", 1, "--workers", 0, "--out", "sweep"]
    arguments += ["--set", "threads=1", "--games", 4]
    with subprocess.Popen([sys.executable, "-m", "marl", *map(str, arguments)], stderr=subprocess.PIPE) as process:
        while not Path("sweep/seed=1/metrics.jsonl").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
        process.stderr.read()  # Until the run's own process has saved it and gone too.
    first = Path("sweep/seed=0/policy.safetensors").stat().st_mtime_ns
    assert 0 < marl.load("sweep/seed=1").step < 6000
    assert cli_json(*arguments) == json.loads(Path("sweep/results.json").read_bytes())
    assert Path("sweep/seed=0/policy.safetensors").stat().st_mtime_ns == first
    assert torch.equal(weights("sweep/seed=1"), weights(train(RENDEZVOUS, steps=6000, seed=1)))
    with pytest.raises(marl.MarlError, match="was set up with steps = 6000, and not 7000"):
        marl.sweep(RENDEZVOUS, seeds=2, steps=7000, out="sweep")


def test_in_a_contest_the_runs_meet_each_other():
    result = marl.sweep(NIM, ["steps=100,8k"], seeds=1, games=200, quiet=True)
    assert [standing.label for standing in result.standings] == ["steps=8k", "steps=100"]
    assert list(result.standings[0].figures) == [
        "score against the other runs",
        "margin against random",
        "score against random",
    ]
