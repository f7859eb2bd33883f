"""A sample of each family of envs. benchmarks/all_envs.py does them all."""

import pytest
from helpers import play, spec_for
from legal_play import train_and_play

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
