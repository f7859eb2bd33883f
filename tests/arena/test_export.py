"""An exported model plays as `player.act` does, step for step."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import toy_envs
from gymnasium import spaces
from helpers import ROOT, trainer
from typer.testing import CliRunner

import marl
from marl.cli.app import app

SMALL = {"env.copies": 1, "network.layers": [32]}


class ModelPlayer:
    """Plays one episode by nothing but a model's own description."""

    def __init__(self, model):
        self.model, self.about = model, json.loads(model.get_modelmeta().custom_metadata_map["marl"])
        self.state = {
            name: np.full(own["shape"], own["start"], own["dtype"]) for name, own in self.about["state"].items()
        }

    def decide(self, observation, previous, mask):
        feed = dict(self.state)
        for name, own in self.about["inputs"].items():
            if name == "action_mask":
                feed[name] = np.ones(own["shape"], np.int8) if mask is None else np.asarray(mask, np.int8)
            else:
                feed[name] = np.asarray(at(previous if "previous" in name else observation, own["path"]), own["dtype"])
        self.outputs = dict(zip(self.about["outputs"], self.model.run(None, feed), strict=True))
        self.state = {name: self.outputs[own["next"]] for name, own in self.about["state"].items()}

    def assert_agrees(self, player, action):
        for name, own in self.about["outputs"].items():
            assert (self.outputs[name].dtype, [*self.outputs[name].shape]) == (own["dtype"], own["shape"])
            if "path" in own:
                assert self.outputs[name] == pytest.approx(np.asarray(at(action, own["path"])), abs=1e-4)
        *seen, legal = player.inputs()
        assert not self.outputs["probabilities"][~legal[0]].any()
        for name in (name for name in self.state if name.startswith("stack_")):
            np.testing.assert_array_equal(self.state[name], seen[int(name.removeprefix("stack_"))][0], strict=True)


def at(value, path):
    for key in path:
        value = value[key]
    return value


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def untrained(target, algo="dqn", **settings):
    with trainer(target, algo=algo, set=SMALL | settings.pop("set", {}), **settings) as training:
        training.lineup().save("policy.safetensors")
    return "policy.safetensors"


def random_turns(env, agent, frames):
    """What an agent of a parallel env is shown in random play, and whether it begins an episode."""
    for frame in range(frames):
        if is_first := not frame or not env.agents:
            seen, infos = env.reset(seed=frame)
            for own in env.agents:
                env.action_space(own).seed(frame)
        yield is_first, seen[agent], infos[agent]
        seen, *_, infos = env.step({a: env.action_space(a).sample(infos[a].get("action_mask")) for a in env.agents})


def compare(policy, agent, turns, mask_of=lambda seen, info: None, path=None):
    """The actions on which a policy and its model agree, which are all of them."""
    lineup, actions = marl.load(policy), []
    model = session(path or marl.export(policy, agent=agent, sample=False).path)
    for is_first, seen, info in turns:
        if is_first:
            player, copy, frame, previous = lineup.player(agent, sample=False), ModelPlayer(model), 0, seen
        action = player.act(seen, info)
        if frame % copy.about["frame_skip"] == 0:
            copy.decide(seen, previous, mask_of(seen, info))
            copy.assert_agrees(player, action)
            actions.append(action)
        frame, previous = frame + 1, seen
    return actions


class Drift(toy_envs.Toy):
    sees, does, length = spaces.Box(-9, 9, (2, 2)), spaces.Box(-1, 5, (2, 1), np.float64), 7

    def observe(self, agent):
        return self.rng.normal(size=(2, 2)).astype(np.float32)


class Gallery(toy_envs.Toy):
    possible_agents, sees, does, length = ["a"], toy_envs.Signal.sees, toy_envs.Signal.does, 5

    def observe(self, agent):
        self.sees.seed(int(self.rng.integers(1000)))
        return self.sees.sample()


def test_a_vector_with_a_stack_an_indicator_and_memory_gives_a_box_in_its_own_units():
    settings = {"network.memory": True, "pipeline.frame_stack": 3, "pipeline.perspective": "indicator"}
    policy = untrained(Drift, "ppo", set=settings)
    assert np.ptp(compare(policy, "b", random_turns(Drift(), "b", 30))) > 0.002


def test_a_dict_of_a_picture_a_board_and_categories_gives_a_dict():
    pipeline = {"frame_stack": 2, "frame_skip": 2, "max_pool": True, "grayscale": True, "resize": [9, 12]}
    policy = untrained(Gallery, "bootstrap", pipeline=pipeline)
    assert len(set(map(str, compare(policy, "a", random_turns(Gallery(), "a", 100))))) > 1


def test_a_member_of_a_team_keeps_to_the_mask_of_each_part():
    policy, turns = untrained(toy_envs.Archery, "mappo"), random_turns(toy_envs.Archery(), "b", 20)
    assert compare(policy, "b", turns, lambda seen, info: [[1, 1, 1], info["action_mask"]["arrow"]])
    with pytest.raises(marl.MarlError, match=r"is a team.*--no-pipeline.*--agent a"):
        marl.export(policy, agent=next(iter(marl.load(policy).teams)), out="team.onnx")


def test_a_board_with_a_mask_from_the_command():
    def turns(env, rng):
        for seed in range(10):
            env.reset(seed=seed)
            for move, agent in enumerate(env.agent_iter()):
                seen, _, is_over, _, info = env.last()
                if agent == "player_2":
                    yield move == 1, seen, info  # Its last mask allows nothing.
                env.step(None if is_over else rng.choice(np.flatnonzero(seen["action_mask"])))

    done = CliRunner().invoke(app, ["export", policy := untrained("tictactoe"), "--agent", "player_2", "--greedy"])
    assert "observation: int8 [3, 3, 2]\n  action_mask: int8 [9]\nand gives:\n  action: int64 []" in done.stdout
    played = turns(marl.load(policy).make_env(), np.random.default_rng(0))
    assert len(set(compare(policy, "player_2", played, lambda seen, info: seen["action_mask"], "policy.onnx"))) > 3


def test_pong_plays_the_same_and_beats_the_console_without_marl():
    written = marl.export("pretrained:pong", agent="first_0")
    turns = random_turns(marl.load("pretrained:pong").make_env(), "first_0", 200)
    assert len(set(compare("pretrained:pong", "first_0", turns, path=written.path))) > 2
    onnx.checker.check_model(written.path, full_check=True)
    assert str(Path(marl.__file__).parent).encode() not in written.path.read_bytes()
    script = [sys.executable, ROOT / "benchmarks/onnx_pong.py", written.path, "--games=1", "--frames=1500"]
    assert json.loads(subprocess.run(script, capture_output=True, check=True).stdout)["wins"] == 1


def test_tennis_as_sprites_with_flicker_and_serves():
    lineup = marl.load(policy := untrained("tennis", "rainbow"))
    assert lineup.pipeline.sprites
    assert lineup.pipeline.max_pool
    actions = compare(policy, "second_0", random_turns(lineup.make_env(), "second_0", 300))
    every, serves = lineup.pipeline.serve_every, set(lineup.pipeline.serves)
    assert set(actions[every - 1 :: every]) <= serves
    assert not set(actions) <= serves


def test_a_repeat_limit_is_refused():
    with pytest.raises(marl.MarlError, match=r"repeat_limit.*--no-pipeline"):
        marl.export(untrained(Drift, pipeline={"repeat_limit": 3, "bins": 2}))
    assert not Path("policy.onnx").exists()


def test_the_network_alone_takes_batches_of_a_central_teams_inputs():
    policy = untrained(toy_envs.Parade, "branching", mapping={"teams": {"team": ["c", "a", "b"]}})
    lineup, inputs, actions = marl.load(policy), [], []
    with pytest.raises(marl.MarlError, match=r"is a team.*--no-pipeline"):
        marl.export(policy)
    written, team, env = marl.export(policy, sample=False, pipeline=False), lineup.team(sample=False), toy_envs.Parade()
    observations, _ = env.reset()
    while env.agents:
        observations, *_ = env.step(team.act({agent: observations[agent] for agent in env.agents}))
        inputs.append(team.inputs())
        actions.append(team._action)
    batch = dict(zip(written.inputs, map(np.concatenate, zip(*inputs, strict=True)), strict=True))
    assert session(written.path).run(["action"], batch)[0].tolist() == actions
