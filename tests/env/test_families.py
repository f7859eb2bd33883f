"""A sample of each family of envs. benchmarks/all_envs.py does them all."""

import numpy as np
import pyspiel
import pytest
from helpers import cli, play, spec_for
from legal_play import train_and_play

import marl
from marl.env.catalog import make_env
from marl.env.settings import EnvSettings
from marl.env.wrappers import without_waste
from marl.policies.policy import RandomPolicy


@pytest.mark.parametrize(
    "env_id",
    [
        "warlords",
        "chess",
        "leduc_holdem",
        "hanabi",
        "rps",
        "knights_archers_zombies",
        "pursuit",
        "multiwalker",
        "simple_speaker_listener",
        "lbforaging:Foraging-8x8-2p-2f-coop-v3",
        "rware:rware-tiny-2ag-v2",
        "MiniGrid-Empty-5x5-v0",
        "openspiel:leduc_poker",
        "openspiel:goofspiel",
    ],
)
def test_it_trains_saves_loads_and_plays_legally(env_id):
    run, played = train_and_play(env_id, "run")
    assert all(run.updates.values())
    assert played


@pytest.mark.parametrize("env_id", ["cooperative_pong", "pistonball"])
def test_games_that_draw_only_when_rendering_are_not_blank(env_id):
    vector_spec = spec_for(env_id)
    buffer, decisions, _ = play(vector_spec, 12, [RandomPolicy(seat) for seat in range(len(vector_spec.views))])
    for own in decisions.values():
        seen = buffer.observations(own)[0]
        assert (seen != seen[0]).any()


@pytest.mark.parametrize(
    ("env_id", "size", "kind", "sides"),
    [("battle", 12, "contest", 2), ("combined_arms", 16, "contest", 2), ("adversarial_pursuit", 10, "mixed", 2)],
)
def test_magent_armies_are_sides(env_id, size, kind, sides):
    game = spec_for(env_id, env={"kwargs": {"map_size": size}}).game
    assert (game.description.kind, len(set(game.sides))) == (kind, sides)


def test_each_controlled_car_is_an_agent_with_its_own_reward():
    env = make_env(EnvSettings(id="highway_env:intersection-multi-agent-v2"), [])
    env.reset(seed=1)
    _, rewards, _, _, infos = env.step({"agent_0": 0, "agent_1": 2})
    assert (rewards["agent_0"], rewards["agent_1"]) == infos["agent_0"]["agents_rewards"]
    assert rewards["agent_0"] != rewards["agent_1"]


def test_openspiel_players_see_their_information_state_and_earn_the_games_returns():
    env = make_env(EnvSettings(id="openspiel:kuhn_poker"), [])
    env.reset(seed=1)
    state = pyspiel.load_game("kuhn_poker").new_initial_state()
    for agent in env.possible_agents:
        state.apply_action(int(np.argmax(env.observe(agent)[2:5])))
    for action in (0, 1, 1):
        assert env.last()[0].tolist() == state.information_state_tensor()
        env.step(action)
        state.apply_action(action)
    assert all(env.terminations.values())
    assert list(env.rewards.values()) == state.returns() != [0, 0]


def test_a_misspelt_openspiel_game_gets_a_suggestion():
    with pytest.raises(marl.MarlError, match="Did you mean 'leduc_poker'"):
        marl.check("openspiel:ledoc_poker")


def test_the_list_of_envs_names_each_familys_extra():
    listed = " ".join(cli("envs").stdout.split())
    assert "magent2/battle-v4" in listed
    assert all(f"(extra '{extra}')" in listed for extra in ("lbforaging", "rware", "highway", "minigrid", "openspiel"))


@pytest.mark.parametrize("env_id", ["simple_spread", "knights_archers_zombies", "rps"])
def test_a_converted_env_plays_the_same_with_half_the_observing(env_id, monkeypatch):
    def played(env):
        core, seen, steps = env.unwrapped, [], []
        monkeypatch.setattr(core, "observe", lambda agent, observe=core.observe: seen.append(agent) or observe(agent))
        env.reset(seed=3)
        seen.clear()
        while env.agents:
            steps.append(env.step(dict.fromkeys(env.agents, len(steps) % 3)))
        return steps, len(seen)

    settings = EnvSettings(id=env_id)
    (usual, all_looks), (lean, looks) = played(make_env(settings, [])), played(without_waste(make_env(settings, [])))
    np.testing.assert_equal(lean, usual)
    assert 2 * looks == all_looks
