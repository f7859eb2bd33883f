"""With attention, lists of entities and a critic's team are sets."""

import numpy as np
import onnxruntime
import pytest
import torch
import toy_envs
from gymnasium import spaces
from helpers import train, trainer
from hypothesis import given
from hypothesis import strategies as st

import marl
from marl.networks.attention import SetPooling

SMALL = {"network.attention": True, "network.layers": [32]}


class Suspects(toy_envs.Toy):
    """One step. Among up to 6 suspects, far from the origin, one is marked. Naming its side earns 1."""

    possible_agents, length = ["a"], 1
    sees = spaces.Dict(day=spaces.Discrete(3), suspects=spaces.Box(0, 1000, (6, 2), np.float32))

    def observe(self, agent):
        if not self.clock:
            count, self.suspects = self.rng.integers(2, 7), np.zeros((6, 2), np.float32)
            self.suspects[:count, 0] = self.rng.choice([900, 910], count)
            self.suspects[marked := self.rng.integers(count), 1] = 1
            self.side = int(self.suspects[marked, 0] == 910)
        return {"day": 0, "suspects": self.suspects}

    def reward(self, agent, actions):
        return float(actions[agent] == self.side)

    def dies(self, agent, actions):
        return True


@given(count=st.integers(1, 5), seed=st.integers(0, 1000))
def test_pooling_ignores_the_order_of_elements_and_what_is_absent(count, seed):
    torch.manual_seed(seed)
    pooling, elements, order = SetPooling(3, layer_norm=True), torch.randn(2, 6, 3), torch.randperm(6)
    is_present = (torch.arange(6) < count).expand(2, 6)[..., None]
    others = torch.where(is_present, elements, 100.0)
    torch.testing.assert_close(pooling(elements, is_present), pooling(others[:, order], is_present[:, order]))
    assert not torch.allclose(pooling(elements, is_present), pooling(elements))


def test_a_policy_learns_to_find_one_entity_and_is_exported():
    learner = {"batch_size": 32, "update_every": 8, "learning_rate": 0.003}
    run = train(Suspects, algo="dqn", steps=1600, set=SMALL, learner=learner)
    assert marl.evaluate(run, episodes=100, workers=0).returns["a"].mean == 1
    written, player = marl.export(run, pipeline=False), marl.load(run).player()
    action = player.act(Suspects().reset(seed=0)[0]["a"])
    feed = dict(zip(written.inputs, player.inputs(), strict=True))
    assert onnxruntime.InferenceSession(written.path).run(None, feed)[0][0] == action


def test_only_the_first_row_of_a_stacked_list_has_a_place_of_its_own():
    with trainer(Suspects, set=SMALL | {"pipeline.frame_stack": 2}) as training:
        network = training.learners["shared"].network
    days, suspects = torch.rand(4, 2, 3), torch.rand(4, 2, 6, 2)

    def values(order):
        return network([torch.cat([days, suspects[:, :, order].flatten(2)], dim=2)])

    torch.testing.assert_close(values([0, 1, 2, 3, 4, 5]), values([0, 5, 3, 1, 2, 4]))
    assert not torch.allclose(values([0, 1, 2, 3, 4, 5]), values([1, 0, 2, 3, 4, 5]))


def test_the_critic_of_a_team_has_no_weights_for_a_members_place():
    class Crowd(toy_envs.Toy):
        possible_agents = [*"abcde"]

    settings = SMALL | {"pipeline.perspective": "none", "mapping.teams": {"team": [*"abcde"]}}
    with trainer(Crowd, algo="mappo", set=settings) as training:
        (learner,) = training.learners.values()
    seen, flags = torch.rand(5, 1, 2), torch.ones(1, 1, 5)
    values = [learner.network.estimates([own, flags]) for own in (seen, seen.roll(2, 0), 1 - seen)]
    torch.testing.assert_close(values[0], values[1])
    assert not torch.allclose(values[0], values[2])


def test_attention_with_memory_and_unlike_members_gives_the_same_weights_as_graphs():
    settings = SMALL | {"network.memory": True, "mapping.teams": {"team": [*"abc"]}, "learner.rollout_steps": 8}
    settings |= {"env.copies": 2, "learner.sequence_length": 4}
    found = []
    for record in (False, True):
        with trainer(toy_envs.Parade, algo="mappo", steps=64, set=settings, record=record) as training:
            while not training.is_done:
                training.step()
        (learner,) = training.learners.values()
        found.append(torch.cat([own.flatten() for own in learner.network.parameters()]))
    assert learner.updates > 8
    assert torch.equal(*found)


def test_attention_is_refused_where_nothing_is_a_set():
    with pytest.raises(marl.MarlError, match="This run has neither"):
        trainer(toy_envs.Toy, set=SMALL)
