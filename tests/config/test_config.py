"""Naming envs, and the layers of settings."""

import importlib.util
from pathlib import Path

import pytest
import supersuit
import toy_envs
from helpers import NIM, RENDEZVOUS, train

import marl
from marl.assignments import read_assignment
from marl.config.resolve import resolve
from marl.env.catalog import find_env


def config(target, **settings):
    return resolve(target, **settings)[0]


@pytest.mark.parametrize(
    ("spellings", "env_id"),
    [
        (["pong", "pong_v3", "atari/pong-v3", "Pong-V3", "pettingzoo.atari.pong_v3"], "atari/pong-v3"),
        (["connect_four", "connect-four-v3", "classic/connect_four_v3", "ConnectFour"], "classic/connect_four-v3"),
        (["simple_spread", "mpe2.simple_spread_v4", "mpe/simple_spread-v4"], "mpe/simple_spread-v4"),
        (["ALE/Pong-v5", "ale/pong"], "ALE/Pong-v5"),
        (["cartpole", "CartPole-v1", "cartpole_v1"], "CartPole-v1"),
    ],
)
def test_usual_spellings_of_an_env(spellings, env_id):
    assert {find_env(spelling) for spelling in spellings} == {env_id}


def test_a_missing_family_names_its_extra(monkeypatch):
    monkeypatch.setattr("marl.env.catalog.pettingzoo_ids", list)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(marl.MarlError, match=r"pip install '\.\[mpe\]'"):
        find_env("simple_tag")


def test_a_file_imports_its_neighbours_and_a_module_offers_a_factory():
    Path("my games").mkdir()
    Path("my games/rules_next_door.py").write_text("from toy_envs import Duel")
    Path("my games/game.py").write_text("from rules_next_door import Duel as parallel_env")
    assert config("my games/game.py").env.id == str(Path("my games/game.py").resolve())
    assert config("toy_envs:Duel").selfplay.schedule == "latest"


def test_defaults_follow_the_env():
    board, team, atari, skipping = map(config, ["connect_four", RENDEZVOUS, "boxing", "ALE/Pong-v5"])
    assert [each.selfplay.schedule for each in (board, team, atari)] == ["latest", "none", "pfsp"]
    assert [each.evaluation.opponents for each in (board, team, atari)] == [
        ["random", "mcts:20"],
        [],
        ["random", "console"],
    ]
    assert [each.pipeline.frame_skip for each in (board, atari, skipping)] == [1, 4, 1]


def test_a_learner_is_not_handicapped_for_beating_a_fixed_player():
    assert config("boxing", pipeline={"points": 0}).learner.handicap
    assert not config("boxing", pipeline={"points": 0}, mapping={"fixed": {"second_0": "random"}}).learner.handicap


def test_later_layers_win():
    Path("mine.toml").write_text("seed = 3\nminutes = 2\n[learner]\ndiscount = 0.5\nbatch_size = 7")
    assert (config(NIM).steps, config(NIM).env.kwargs) == (60_000, {"most_stones": 21})
    layered = config(NIM, config="mine.toml", seed=4, set=["learner.discount=0.25", "env.kwargs.most_stones=9"])
    assert (layered.seed, layered.minutes, layered.steps, layered.env.kwargs) == (4, 2, 0, {"most_stones": 9})
    assert (layered.learner.discount, layered.learner.batch_size) == (0.25, 7)


def test_a_preset_works_with_another_algorithm_and_another_env():
    changed = config("pong-doubles", algo="VDN", env="foozpong")
    assert (changed.learner.algo, changed.learner.n_step) == ("vdn", 4)
    assert (changed.env.id, changed.pipeline.sight()) == ("atari/foozpong-v3", config("foozpong").pipeline.sight())


def test_an_algorithm_keeps_its_nature_under_another_ones_settings():
    Path("dqn.toml").write_bytes(config(NIM).to_toml())
    rainbow, dqn = config("dqn.toml", algo="rainbow").learner, config("pong-rainbow", algo="dqn").learner
    assert (rainbow.atoms, rainbow.noisy, rainbow.prioritized, rainbow.epsilon_high) == (51, True, True, 0)
    assert (dqn.atoms, dqn.learning_rate) == (0, 6.25e-5)
    assert dqn.epsilon_end > 0


def test_flags_and_assignments_add_up():
    both = config(NIM, minutes=3, set=["steps=100", "mapping=per-agent", "mapping.rotate=true"])
    assert (both.minutes, both.steps, both.mapping.mode, both.mapping.rotate) == (3, 100, "per-agent", True)
    assert config(toy_envs.Toy, env=Path(NIM)).env.kwargs == {"most_stones": 21}


def test_atari_is_seen_as_sprites_unless_pictures_are_asked_for():
    assert config("tennis").pipeline.sprites
    for asked in ({"pipeline.points": 0}, {"network.filters": [[8, 4, 4]]}, {"pipeline.resize": [84, 84]}):
        pipeline = config("tennis", set=asked).pipeline
        assert not pipeline.sprites
        assert pipeline.serve_every == 18


@pytest.mark.parametrize("steps", ["1M", "1e6", "1_000_000", "1000k", "1.0m", 1e6])
def test_counts_as_people_type_them(steps):
    assert config(toy_envs.Toy, steps=steps).steps == 1_000_000


def test_a_file_as_windows_saves_it_with_paths_from_its_own_folder():
    Path("folder").mkdir()
    Path("folder/game.py").write_text("from toy_envs import Duel as env")
    Path("folder/run.toml").write_bytes(b'\xef\xbb\xbf[Env]\r\nid = "game.py"\r\n[learner]\r\nN-Step = 2\r\n')
    assert config("folder/run.toml").learner.n_step == 2


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("conect_four", {}, "unknown env 'conect_four'. Did you mean 'connect_four'"),
        ("pong_v2", {}, "Did you mean 'pong-v3'"),
        ("nothing.toml", {}, "cannot read .*nothing.toml"),
        (NIM, {"algo": "dqm"}, "unknown algorithm 'dqm'. Did you mean 'dqn'"),
        (NIM, {"selfplay": "psfp"}, "unknown selfplay.schedule 'psfp'. Did you mean 'pfsp'"),
        (NIM, {"set": ["learner.discont=1"]}, "unknown setting 'learner.discont'. Did you mean 'learner.discount'"),
        (NIM, {"set": ["lerner.discount=1"]}, "Did you mean 'learner'"),
        (NIM, {"set": ["learner.discount=2"]}, "bad setting 'learner.discount'.*got 2"),
        (NIM, {"set": ["network.layers=wide"]}, "bad setting 'network.layers'"),
        (NIM, {"set": ["pipeline=3"]}, "'pipeline' is a section"),
        (NIM, {"set": ["env.id=3"]}, "bad setting 'env.id'"),
        (NIM, {"set": ["learner.algo=3"]}, "learner.algo"),
        (NIM, {"set": ["discount"]}, "--set takes section.key=value"),
        (NIM, {"steps": "many"}, "bad setting 'steps'"),
        (NIM, {"steps": "0"}, "the budget is empty"),
        (NIM, {"set": ["learner.rainbow.atom=3"]}, "Did you mean 'learner.atoms'"),
        (NIM, {"set": ["env.id=[pong]"]}, "bad setting 'env.id'"),
        (NIM, {"init": "random"}, "needs a trained policy"),
        (
            "CartPole-v1",
            {"set": {"env.kwargs.sutton_barto_reward": object()}},
            "env.kwargs.sutton_barto_reward cannot be saved",
        ),
        (NIM, {"set": ["env.kwargs.fast=no"]}, "env.kwargs.fast=no is unclear"),
        ("CartPole-v1", {"set": ["evaluation.opponents=[random]"]}, "needs two or more sides"),
        ("pong-doubles", {"set": ["network.filters=[[8,3,1]]"]}, "Set pipeline.points=0"),
        (toy_envs.Toy(), {}, "a function that makes the env"),
        (NIM, {"set": ["env.kwargs.stones=3"]}, "unexpected keyword argument 'stones'"),
        (NIM, {"set": ["pipeline.frame_skip=2"]}, "would repeat moves"),
        (NIM, {"set": ["pipeline.grayscale=true"]}, "pipeline.grayscale works on uint8 pictures"),
        ("ALE/Pong-v5", {"set": ["pipeline.frame_skip=4"]}, "frame skip is applied twice"),
        ("CartPole-v1", {"selfplay": "latest"}, "has only one agent"),
        (NIM, {"set": ["learner.replay_steps=1e13"]}, r"[\d,.]+ GB, is for replay"),
        (toy_envs.Misshapen, {}, r"has shape \(1,\) where its space has \(2,\)"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(target, settings, message):
    with pytest.raises(marl.MarlError, match=message):
        train(target, **settings)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("wrapper", "size"),
    [
        ({"name": "frame_stack_v1", "stack_size": 3}, 9),
        ({"name": "frame_skip_v0", "num_frames": 2}, 3),
        ("black_death_v3", 3),
        ("AgentIndicatorV1", 5),
        ("AssertOutOfBoundsWrapper", 3),
    ],
)
def test_wrappers_by_name_are_part_of_the_env(wrapper, size):
    lineup = marl.load(train(RENDEZVOUS, steps=80, pipeline={"wrappers": [wrapper]}))
    observations, _ = lineup.make_env().reset()
    assert observations["walker_0"].shape == (size,)
    assert lineup.player("walker_0").act(observations["walker_0"]) in (-1, 0, 1)


def test_an_env_that_is_already_wrapped_is_not_processed_again():
    def prepared():
        env = supersuit.frame_skip_v0(marl.env.catalog.make_env(marl.env.settings.EnvSettings(id="pong"), []), 4)
        return supersuit.frame_stack_v1(supersuit.resize_v1(supersuit.color_reduction_v0(env), 84, 84), 4)

    pipeline = config(prepared).pipeline
    assert (pipeline.frame_skip, pipeline.frame_stack, pipeline.grayscale) == (1, 1, False)


def test_a_users_encoder_is_trained_saved_and_loaded():
    Path("eyes.py").write_text(
        "from torch import nn\n"
        "class Eyes(nn.Sequential):\n"
        "    def __init__(self, shape):\n"
        "        super().__init__(nn.Linear(shape[0], 5), nn.BatchNorm1d(5))\n"
    )
    lineup = marl.load(train(toy_envs.Duel, steps=600, network={"encoder": "eyes.py:Eyes"}))
    (batches,) = (value for name, value in lineup.networks["shared"].state_dict().items() if "num_batches" in name)
    assert batches == 250
    assert lineup.player("a").act([0.5, 0.5]) == 2


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("FALSE", False),
        ("True", True),
        ("None", None),
        ("null", None),
        ("(3, 4)", (3, 4)),
        ("[a, 1]", ["a", 1]),
        ('"no"', "no"),
    ],
)
def test_arguments_as_people_type_them(text, value):
    assert read_assignment(f"env.kwargs.x={text}") == ("env.kwargs.x", value)


def test_actions_stick_once_in_an_env_that_has_its_own_sticky_actions():
    def stickiness(**kwargs):
        return config("ALE/Pong-v5", env={"kwargs": {"frameskip": 1} | kwargs}).pipeline.sticky_actions

    assert (stickiness(), stickiness(repeat_action_probability=0.0)) == (0, 0.25)
