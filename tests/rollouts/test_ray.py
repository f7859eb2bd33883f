"""Rollout workers, tournaments and sweeps on a real Ray cluster of two nodes, on loopback."""

import shutil
import socket
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import ray
import toy_envs
from helpers import NIM, ROOT, cli, cli_json, logged, train, trainer, transitions
from ray.cluster_utils import Cluster

import marl
from marl.matches.bundle import PlayerBundle
from marl.processes.ray_cluster import connected, loopback_only
from marl.replay.steps import StepIndices

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster():
    with loopback_only():
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 3}
        nodes = Cluster(
            initialize_head=True, head_node_args={"num_cpus": 1, "_system_config": quick}, enable_token_auth=False
        )
        try:
            nodes.add_node(num_cpus=1)
            with connected(nodes.address):
                yield nodes
        finally:
            nodes.shutdown()


def watched(training, steps):
    """The decisions that each learner is given in some steps."""
    given = {name: [] for name in training.learners}
    for name, learner in training.learners.items():
        learner.observe = lambda indices, own=given[name], observe=learner.observe: (
            own.append(indices),
            observe(indices),
        )
    end = training.clock.step + steps * training.config.env.copies
    while training.clock.step < end:
        training.step()
    return {name: StepIndices.join(pieces) for name, pieces in given.items()}


def test_learners_get_what_they_would_locally_on_the_same_schedule(cluster):
    """Agents die and arrive in this env, whatever they do."""
    results, learner = [], {"learning_starts": 10, "update_every": 3, "cut_returns": False}
    remote = {"workers": 2, "fragment_steps": 4}
    for options in ({}, {"workers_act": True, **remote}, {"ray": cluster.address, **remote}):
        with trainer(toy_envs.Parade, steps=150, env={"copies": 5}, learner=learner, **options) as training:
            decisions, metrics = watched(training, 30), training.metrics()
            counters = [metrics[key] for key in ("step", "agent_steps", "episodes", "updates", "episode_steps")]
            seen = [(own.seats.tolist(), transitions(training.buffer, own, steps=2)) for own in decisions.values()]
            results.append((seen, counters))
    assert results[0] == results[1] == results[2]
    assert max(metrics["updates"].values()) == (150 - 10) // 3
    assert 4 * 5 < metrics["ray/weights_age"] <= 2 * 4 * 5


def test_ppo_transforms_see_every_workers_whole_rollout_played_by_the_newest_weights(cluster):
    Path("watch.py").write_text("batches = []\ndef watch(batch):\n    batches.append(batch)\n")
    learner = {"rollout_steps": 8, "epochs": 1, "learning_rate": 0.05, "transforms": ["watch.py:watch"]}
    with trainer(toy_envs.Duel, algo="ppo", env={"copies": 6}, learner=learner, ray="auto", workers=2) as training:
        watched(training, 2 * 8)
        training.metrics()  # The first rollout is played before inputs are scaled.
        watched(training, 2 * 8)
        batches = training.learners["shared"].transforms[0][1].__globals__["batches"]
        assert training.metrics()["kl/shared"] < 1e-10
    assert [np.bincount(batch.copies).tolist() for batch in batches] == [[2 * 8] * 6] * 3
    first, second = (batches[0].agents == agent for agent in (0, 1))
    actions = batches[0].actions.ravel()
    assert batches[0].rewards[first].tolist() == np.sign(actions[first] - actions[second]).tolist()


def test_memory_is_unrolled_from_the_states_that_workers_played_with(cluster):
    options = {"learner": {"rollout_steps": 8, "epochs": 1, "learning_rate": 0.01}, "env": {"copies": 2}}
    options |= {"network": {"memory": True, "normalize": False}, "mapping": {"teams": {"team": [*"abc"]}}}
    with trainer(toy_envs.Parade, algo="mappo", ray=cluster.address, workers=1, **options) as training:
        watched(training, 2 * 8)
        training.metrics()  # The first rollout is played before inputs are scaled.
        ((name, decisions),) = watched(training, 2 * 8).items()
        assert training.metrics()[f"kl/{name}"] < 1e-7
        assert training.learners[name].reader._states[decisions].any(axis=1).all()


def test_self_play_learns_through_the_loss_of_a_node(cluster):
    doomed = cluster.add_node(num_cpus=1)
    with trainer(NIM, steps=24_000, ray=cluster.address, workers=3, selfplay="pfsp") as training:
        watched(training, 200)
        cluster.remove_node(doomed, allow_graceful=False)
        while not training.is_done:
            training.step()
        metrics, settings = training.metrics(), training.config.learner
        training.lineup().save(Path("policy.safetensors"))
    assert metrics["ray/workers_lost"] == 1
    assert metrics["updates"]["shared"] == (metrics["step"] - settings.learning_starts) // settings.update_every
    assert training.buffer.exploratory(training.learners["shared"].replay.sample(100)).any()
    assert sum(rival.games for rival in training.pool.rivals["shared"]) > 10
    assert marl.match("policy.safetensors", "random", games=200, workers=0).score > 0.9


def test_workers_get_code_and_players_that_are_not_on_their_disk(cluster, monkeypatch):
    Path("mine").mkdir()
    shutil.copy(NIM, "mine/nim_rules.py")
    Path("mine/game.py").write_text("from nim_rules import *\n")
    rival = train("mine/game.py", steps=300, out="mine/rival")
    pack = PlayerBundle.of
    monkeypatch.setattr(PlayerBundle, "of", lambda *given: (pack(*given), shutil.rmtree("mine"))[0])
    fixed = {"fixed": {"player_1": str(rival.path)}}
    with trainer("mine/game.py", mapping=fixed, ray=cluster.address, workers=1) as training:
        assert not Path("mine").exists()
        assert set(watched(training, 40)["shared"].seats % 2) == {0}


def test_an_error_in_the_env_stops_the_run_which_can_go_on_anywhere(cluster):
    with pytest.raises(marl.MarlError, match="ZeroDivisionError"):
        train(toy_envs.Fragile, algo="ppo", steps=4000, out="run", ray=cluster.address)
    step = marl.load("run").step
    assert marl.resume("run", steps=step + 100, quiet=True).finished
    resumed = marl.resume("run", steps=step + 400, ray=cluster.address, quiet=True)
    assert resumed.notes == ["Envs on rollout workers are neither saved nor brought back, so they start new episodes."]
    assert logged("run")[-1]["ray/workers_lost"] == 0


def test_a_worker_that_always_dies_is_given_up_on(cluster):
    settings = {"env": {"kwargs": {"how": "exit"}}, "fragment_steps": 600, "learner": {"replay_steps": "1M"}}
    with pytest.raises(marl.MarlError, match="so did those in its place"):
        train(toy_envs.Fragile, steps="1M", ray=cluster.address, **settings)


def test_a_tournament_plays_the_games_that_it_would_locally(cluster):
    players = train(NIM, steps=600, selfplay={"schedule": "uniform", "snapshots": 3}), "random"
    here, there = (marl.tournament(players, games=8, workers=2, ray=where, quiet=True) for where in (None, "auto"))
    assert (there.payoffs, there.env_steps) == (here.payoffs, here.env_steps)


def test_a_sweep_brings_whole_runs_back(cluster):
    result = marl.sweep(NIM, {"learner.n_step": [1, 2]}, seeds=1, steps=500, games=10, ray=cluster.address, quiet=True)
    runs = [run for standing in result.standings for run in standing.runs]
    assert [marl.load(run).step for run in runs] == [500, 500]
    assert all(marl.resume(run, quiet=True).finished and logged(run) for run in runs)


def test_ray_local_from_the_command_line():
    run = cli_json("train", NIM, "--steps", 1000, "--ray", "local")
    assert run["step"] == 1000
    assert logged(run["path"])[-1]["ray/bytes_per_step"] > 0


@pytest.mark.parametrize(("address", "message"), [("127.0.0.1:{}", "no Ray cluster answers"), ("lokal", "--ray takes")])
def test_a_bad_address_is_refused_at_once(address, message):
    with closing(socket.socket()) as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert message in cli("train", NIM, "--ray", address.format(deaf.getsockname()[1]), expect=2).stderr
    assert not Path("runs").exists()


def test_ray_is_on_loopback(cluster):
    assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
    assert "dashboard" not in cluster.head_node.all_processes  # It would call cloud metadata services.


def test_mixed_learners_schedules_curricula_info_and_callbacks_work_on_ray(cluster):
    sales = []

    class Sales(marl.Callback):
        def on_episode(self, run, metrics):
            sales.append(metrics["info/sales"])

    stages = [{"kwargs": {"worth": 0}, "until": "info/sales<=0"}]  # Nobody buys at any price.
    learner = {"epsilon_start": "0:1 100%:0.5", "learning_starts": 8, "rollout_steps": 8, "batch_size": 8}
    settings = {"curriculum": stages, "goal_episodes": 2, "learner": learner, "callbacks": [Sales], "steps": 96}
    env = {"copies": 2, "kwargs": {"days": 4, "worth": 9}}
    run = train(ROOT / "envs" / "pricing.py", algo="shop_0=dqn,shop_1=ppo", env=env, ray="auto", workers=1, **settings)
    assert sales == sorted(sales)
    assert set(sales) == {0, 0.5}
    assert min(run.updates.values()) > 0
    assert logged(run)[-1]["epsilon/shop_0"] == pytest.approx(0.5, abs=0.02)
