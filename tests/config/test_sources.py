"""Every resolved setting knows whether it is a default, was picked, or came from a preset or the user."""

from pathlib import Path

from helpers import NIM, RENDEZVOUS, cli_json, train

from marl.config.resolve import resolve
from marl.config.settings import dotted

SOURCES = ("default", "picked", "preset", "user")


def sources(target, *keys, **settings):
    config, _ = resolve(target, **{"cores": 2, "device": "cpu"} | settings)
    found = [(key, source) for source in SOURCES for key in config.keys_from(source)]
    assert sorted(key for key, _ in found) == sorted(dotted(config.model_dump()))
    return [dict(found)[key] for key in keys]


def test_each_layer_is_the_source_of_its_values():
    keys = ("checkpoint.every_seconds", "learner.learning_starts", "learner.n_step", "learner.discount")
    assert sources("pong-doubles", *keys, set=["learner.discount=0.95"]) == list(SOURCES)


def test_a_presets_sizes_are_picked_anew_on_a_large_machine_unless_the_user_set_one():
    keys = ("env.copies", "learner.batch_size")
    assert sources("pong-doubles", *keys, cores=16) == ["picked", "picked"]
    assert sources("pong-doubles", *keys, cores=16, learner={"batch_size": 256}) == ["preset", "user"]


def test_a_presets_values_for_another_env_or_algorithm_are_not_its_source():
    keys = ("env.kwargs", "learner.algo", "learner.noisy_share")
    assert sources("pong-rainbow", *keys) == ["preset"] * 3
    assert sources("nature-dqn", "env.kwargs", env={"id": "boxing"}, pipeline={"life_ends_return": False}) == [
        "default"
    ]
    assert sources("pong", "learner.algo", "learner.trace_decay", algo="ppo") == ["user", "default"]
    assert sources("pong", "pipeline.frame_skip", env="boxing") == ["picked"]


def test_teams_that_are_spelled_out_keep_their_source():
    assert sources(RENDEZVOUS, "mapping.teams", "learner.algo", algo="vdn") == ["picked", "user"]
    assert sources(RENDEZVOUS, "mapping.teams", "learner.algo", mapping={"teams": {"all": ["*"]}}) == ["user", "picked"]


def test_a_saved_players_algorithm_wins_over_a_presets_and_takes_its_own_settings():
    run = train("pong", algo="ppo", steps=8, env={"copies": 2})
    settings = {"init": run.path, "learner": {"epochs": 1}}
    assert sources("pong", "learner.algo", "learner.epochs", **settings) == ["preset", "user"]


def test_check_lists_the_sources():
    Path("mine.toml").write_text("seed = 3")
    setup = cli_json("check", NIM, "--config", "mine.toml")["setup"]
    assert {"seed", "env.id"} <= set(setup["user"].split(", "))
    assert "learner.algo" in setup["picked"].split(", ")
    assert "preset" not in setup


def test_check_takes_the_flags_of_train_and_writes_nothing():
    flags = "--algo ppo --selfplay latest --steps 2k --seed 5 --workers 0 --device cpu --greedy --out run"
    setup = cli_json("check", NIM, *flags.split(), "--set", "learner.epochs=3")["setup"]
    assert (setup["budget"], setup["learner"][:4]) == ("2,000 env steps, seed 5", "ppo:")
    assert {"sample", "device", "workers", "selfplay.schedule", "learner.epochs"} <= set(setup["user"].split(", "))
    assert not Path("run").exists()
