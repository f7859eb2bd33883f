"""`marl check`."""

import numpy as np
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


class SharesItsBoard(toy_envs.Toy):
    board = [0]

    def observe(self, agent):
        self.board[0] = self.board[0] + 1 if self.clock else 0
        return np.full(2, self.board[0], np.float32)


@pytest.mark.parametrize("target", [NIM, RENDEZVOUS, DEEP_SEA, "connect_four", "CartPole-v1", "pong", "simple_spread"])
def test_sound_envs_have_no_faults(target):
    checkup = marl.check(target)
    assert checkup.faults == []
    assert {"agents", "pipeline", "mapping", "replay"} <= checkup.setup.keys()


@pytest.mark.parametrize(
    ("target", "wrappers", "fault"),
    [
        (toy_envs.Frozen, [], "never changes"),
        (toy_envs.NotANumber, [], "holds NaN"),
        (SharesItsBoard, [], "copies of the env share state"),
        (RENDEZVOUS, [{"name": "frame_skip_v0", "num_frames": 2}] * 2, "frame skip is applied twice"),
        ("tictactoe", [{"name": "frame_skip_v0", "num_frames": 2}], "would repeat moves"),
    ],
)
def test_silent_faults_are_found(target, wrappers, fault):
    assert fault in " ".join(marl.check(target, pipeline={"wrappers": wrappers}).faults)


@pytest.mark.parametrize(
    ("target", "note"),
    [
        (toy_envs.OutOfBounds, "has the value -1.0, outside its space"),
        (toy_envs.GlobalDice, "global generator"),
        (toy_envs.Hands, "never changes"),
        (Unseeded, "the seed has no effect"),
        (KeepsTheDead, "finished agents removed from self.agents"),
        (KeepsTheDead, "API test fails"),
    ],
)
def test_what_does_not_spoil_learning_is_a_note(target, note):
    checkup = marl.check(target)
    assert checkup.faults == []
    assert note in " ".join(checkup.notes)
    assert "Traceback" not in " ".join(checkup.notes)


def test_the_command_exits_with_2_on_a_fault():
    assert (
        "FAULT: frame skip is applied twice"
        in cli("check", "ALE/Pong-v5", "--set", "pipeline.frame_skip=4", expect=2).stdout
    )
