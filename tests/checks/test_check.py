"""`marl check`."""

import pytest
import toy_envs
from helpers import DEEP_SEA, NIM, RENDEZVOUS, cli

import marl


class Unseeded(toy_envs.Duel):
    def reset(self, seed=None, options=None):
        return super().reset()


class KeepsTheDead(toy_envs.Toy):
    def step(self, actions):
        results = super().step(actions)
        self.agents = self.possible_agents[:]
        return results


@pytest.mark.parametrize("target", [NIM, RENDEZVOUS, DEEP_SEA, "connect_four", "CartPole-v1", "pong", "simple_spread"])
def test_sound_envs_have_no_faults(target):
    checkup = marl.check(target)
    assert checkup.faults == []
    assert {"agents", "pipeline", "mapping", "replay"} <= checkup.setup.keys()


@pytest.mark.parametrize(
    ("target", "wrappers", "fault"),
    [
        (toy_envs.Frozen, [], "never changes"),
        (toy_envs.OutOfBounds, [], "has the value -1.0, outside its space"),
        (toy_envs.NotANumber, [], "holds NaN"),
        (Unseeded, [], "the seed has no effect"),
        (KeepsTheDead, [], "the API test failed"),
        (RENDEZVOUS, [{"name": "frame_skip_v0", "num_frames": 2}] * 2, "frame skip is applied twice"),
        ("tictactoe", [{"name": "frame_skip_v0", "num_frames": 2}], "would repeat moves"),
    ],
)
def test_silent_faults_are_found(target, wrappers, fault):
    assert fault in " ".join(marl.check(target, pipeline={"wrappers": wrappers}).faults)


def test_the_command_exits_with_2_on_a_fault():
    assert (
        "FAULT: frame skip is applied twice"
        in cli("check", "ALE/Pong-v5", "--set", "pipeline.frame_skip=4", expect=2).stdout
    )
