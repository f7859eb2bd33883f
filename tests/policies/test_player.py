"""A trained policy in a plain PettingZoo loop."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import toy_envs
from helpers import NIM, PONG_POINTS, play, spec_for, train

import marl
from marl.policies.policy import GreedyPolicy


@pytest.mark.parametrize("target", [PONG_POINTS, "tennis"])
def test_act_on_raw_frames_plays_as_the_vector_does(target):
    learner = {"learning_starts": 1000}
    lineup = marl.load(train(target, steps=2, env={"copies": 1}, pipeline={"sticky_actions": 0}, learner=learner))
    policy, steps = lineup.networks["shared"], 80
    vector_spec = spec_for(lineup.env.id, lineup.pipeline.model_dump())
    buffer, decisions, _ = play(vector_spec, steps, [GreedyPolicy(policy), GreedyPolicy(policy)])

    seen = []
    policy.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0][0].numpy().copy()))
    env = lineup.make_env()
    observations, infos = env.reset(seed=1)
    players, taken = {agent: lineup.player(agent) for agent in env.agents}, []
    for _ in range(4 * steps):
        taken.append({agent: player.act(observations[agent], infos[agent]) for agent, player in players.items()})
        observations, *_, infos = env.step(taken[-1])
    for seat, agent in enumerate(players):
        assert [actions[agent] for actions in taken] == buffer.actions(decisions[agent]).repeat(4).tolist()
        assert np.array_equal(seen[seat::2], buffer.observations(decisions[agent])[0])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda player: pickle.loads(pickle.dumps(player))])
def test_a_copy_of_a_player_goes_on_as_the_original_does(clone):
    lineup = marl.load("pretrained:pong")
    env, original, twin, taken = lineup.make_env(), lineup.player("first_0"), None, set()
    observations, _ = env.reset(seed=1)
    for frame in range(500):
        twin = clone(original) if frame == 250 else twin
        action = original.act(observations["first_0"])
        if twin:
            assert twin.act(observations["first_0"]) == action
            taken.add(action)
        observations, *_ = env.step({"first_0": action, "second_0": 1})
    assert len(taken) > 1


def test_a_policy_file_plays_alone_and_never_imports_its_env():
    Path("game.py").write_text(Path(NIM).read_text())
    run = train("game.py", steps=8)
    (run.path / "policy.safetensors").rename("alone.safetensors")
    Path("game.py").unlink()
    player = marl.load("alone.safetensors").player("player_1")
    assert player.act({"observation": 1, "action_mask": np.array([0, 0, 1])}) == 3


def test_the_wrong_observation_or_agent_is_named():
    lineup = marl.load(train(toy_envs.Toy, steps=8))
    with pytest.raises(marl.MarlError, match=r"has shape \(3,\) where its space has \(2,\)"):
        lineup.player("a").act(np.zeros(3))
    with pytest.raises(marl.MarlError, match=r"unknown agent 'z'\. Choose from: a, b"):
        lineup.player("z")
