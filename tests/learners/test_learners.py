"""Every algorithm keeps the contract, and keeps to its schedule."""

import importlib.metadata

import numpy as np
import pytest
import torch
import toy_envs
from helpers import DEEP_SEA, NIM, RENDEZVOUS, train, trainer

import marl
from marl.config.setup import memory_needed
from marl.learners import registry
from marl.learners.dqn import DQN
from marl.networks.network import Network
from marl.replay.batch import Batch
from marl.testing import LearnerContract, TeamLearnerContract


class TestDQN(LearnerContract):
    algo = "dqn"


class TestRainbow(LearnerContract):
    algo = "rainbow"


class TestPQN(LearnerContract):
    algo = "pqn"
    steps = 10_000


class TestBootstrap(LearnerContract):
    algo = "bootstrap"


class TestCentralDQN(TeamLearnerContract):
    algo = "central-dqn"


class TestBranching(TeamLearnerContract):
    algo = "branching"
    settings = {"learner.center_rewards": True, "learner.action_gap": 0.5}


class TestVDN(TeamLearnerContract):
    algo = "vdn"


class TestQMIX(TeamLearnerContract):
    algo = "qmix"


class TestPPO(LearnerContract):
    algo = "ppo"
    steps = 8000


class TestMAPPO(TeamLearnerContract):
    algo = "mappo"
    steps = 8000


class TestAPO(TestPPO):
    algo = "apo"


class TestBootstrapWithEverything(LearnerContract):
    algo = "bootstrap"
    settings = {
        "learner.sharing": "nothing",
        "learner.heads": 3,
        "learner.action_gap": 0.5,
        "learner.prioritized": True,
        "learner.acting": "ucb",
        "learner.double": True,
        "learner.dueling": True,
        "learner.n_step": 3,
    }


class TestNatureSettings(LearnerContract):
    algo = "dqn"
    settings = {
        "learner.optimizer": "rmsprop",
        "learner.optimizer_epsilon": 1e-5,
        "learner.huber": True,
        "learner.double": False,
        "learner.dueling": False,
        "learner.n_step": 1,
        "learner.precision": "bf16",
        "network.layers": [32],
    }


class Linear(Network):
    def build(self):
        self.layer = torch.nn.Linear(self.view.inputs[0].shape[1], self.view.action_count)
        self.bend = torch.nn.Bilinear(*[self.layer.in_features] * 2, self.view.action_count)

    def forward(self, observations):
        seen = self.tensor(observations[0])[:, -1]
        return self.layer(seen) + self.bend(seen, seen)


class Shallow(DQN):
    """DQN on a network of its own."""

    Network = Linear


class TestAnAlgorithmWithItsOwnNetwork(LearnerContract):
    algo = Shallow
    settings = {"learner.learning_rate": 0.01}


def test_an_installed_package_can_register_an_algorithm(monkeypatch):
    point = importlib.metadata.EntryPoint("shallow", "test_learners:Shallow", registry.ENTRY_POINT_GROUP)
    monkeypatch.setattr(registry, "_plugins", lambda: {"shallow": point})
    assert registry.list_algorithms().algorithms["shallow"] == "DQN on a network of its own."
    run = train(NIM, algo="Shallow", steps=400)
    assert marl.match(run, "random", games=4, workers=0).games == 4


@pytest.mark.parametrize("copies", [1, 3, 16])
def test_updates_follow_the_schedule_exactly_with_any_number_of_copies(copies):
    schedule = {"learning_starts": 50, "update_every": 5, "updates": 2, "batch_size": 8}
    with trainer(toy_envs.Toy, learner=schedule, set={"env.copies": copies}) as run:
        while run.clock.step < 150:
            run.step()
            assert run.updates["shared"] == max(run.clock.step - 50, 0) // 5 * 2
            assert run.transitions["shared"] == 2 * run.clock.step


@pytest.mark.parametrize("copies", [1, 8])
def test_the_target_is_copied_on_schedule(copies, monkeypatch):
    schedule = {"learning_starts": 16, "update_every": 2, "target_every": 20, "batch_size": 8}
    with trainer(toy_envs.Toy, learner=schedule, set={"env.copies": copies}) as run:
        learner, copied_after = run.learners["shared"], []
        monkeypatch.setattr(learner.target, "take_weights", lambda weights: copied_after.append(learner.updates))
        while run.clock.step < 64:
            run.step()
    assert copied_after == [1, 11, 21]  # Just before the updates of steps 20, 40 and 60.


@pytest.mark.parametrize(("prioritized", "draws"), [(False, [64, 64]), (True, [8] * 16)])
def test_small_batches_are_drawn_together_and_each_is_trained_on_once(prioritized, draws):
    class Counting(toy_envs.Toy):
        length = 1000

        def reward(self, agent, actions):
            return self.clock / 100

    settings = {"learning_starts": 10_000, "batch_size": 8, "n_step": 1, "prioritized": prioritized}
    with trainer(Counting, steps=20_000, learner=settings, env={"copies": 1}, record=False) as run:
        learner, drawn, fitted = run.learners["shared"], [], []
        for _ in range(200):
            run.step()
        sample, descend = learner.replay.sample, learner._step
        learner.replay.sample = lambda count: drawn.append(sample(count)) or drawn[-1]
        learner._step = lambda weights, *columns: fitted.append(Batch(*columns)) or descend(weights, *columns)
        for _ in range(16):
            learner.update()
    assert [len(decisions) for decisions in drawn] == draws
    clocks = torch.cat([batch.observations[0][:, 0, 0] for batch in fitted])
    assert sorted(clocks.tolist()) == sorted(np.concatenate([decisions.times for decisions in drawn]))
    assert torch.equal(torch.cat([batch.next_observations[0][:, 0, 0] for batch in fitted]), clocks + 1)
    assert torch.allclose(torch.cat([batch.rewards for batch in fitted]), (clocks + 1) / 100)


def test_nature_dqn_stores_one_transition_and_makes_one_update_of_32_in_a_step():
    every_step = {"learning_starts": 0, "update_every": 1, "replay_steps": 100}
    with trainer("nature-dqn", learner=every_step) as run:
        network, trained_on = run.learners["shared"].network, []
        network.register_forward_hook(
            lambda _, inputs, outputs: trained_on.append(len(outputs)) if outputs.requires_grad else None
        )
        for count in range(1, 6):
            run.step()
            assert (run.transitions, run.updates, trained_on) == ({"shared": count}, {"shared": count}, [32] * count)
    assert sum(parameter.numel() for parameter in network.parameters()) == 1_687_206


def test_nature_dqn_keeps_its_own_frame_skip_on_another_game():
    with trainer("nature-dqn", env="ALE/Breakout-v5", learner={"replay_steps": 100}) as run:
        assert (run.config.env.kwargs["frameskip"], run.config.pipeline.frame_skip) == (1, 4)


def test_pong_rainbow_has_a_policy_a_seat_and_fits_in_16_gb():
    with trainer("pong-rainbow", learner={"learning_starts": 8}) as run:
        for _ in range(4):
            run.step()
        assert run.updates == {"first_0": 2, "second_0": 2}
        assert run.mapping.names(0) == run.mapping.names(1)[::-1]
        assert memory_needed(run.config, run.vector_spec) < 8e9


def test_a_seat_follows_one_head_for_an_episode():
    with trainer(toy_envs.Toy, algo="bootstrap", set={"env.copies": 8}) as run:
        heads, learner = [], run.learners["shared"]
        learner.learn = lambda: heads.append(learner.seat_heads.tolist())  # Between acting and the step's result.
        learner.observe = lambda decisions: None
        for _ in range(6):
            run.step()
    assert heads[0] == heads[1] == heads[2] != heads[3] == heads[4] == heads[5]
    assert len(set(heads[0])) > 3


@pytest.mark.parametrize(("acting", "action"), [("vote", 0), ("mean", 1), ("ucb", 2)])
def test_the_acting_rules(acting, action):
    learner = {
        "acting": acting,
        "heads": 3,
        "prior_scale": 0,
        "dueling": False,
        "epsilon_start": 0,
        "epsilon_end": 0,
        "epsilon_high": 0,
    }
    with trainer(toy_envs.Duel, algo="bootstrap", learner=learner) as run:
        last = run.learners["shared"].network.head.dense
        last.weight.data.zero_()
        last.bias.data = torch.tensor([[1.0, 0.9, -9], [1, 0.9, -9], [0, 0.9, 9]])
        run.step()
        learner = run.learners["shared"]
        assert set(learner.buffer.actions(learner.replay.sample(50))) == {action}


def test_bootstrap_explores_deeply_and_logs_its_disagreement():
    run = train(DEEP_SEA, algo="bootstrap", steps=12_000, set={"env.kwargs.size": 12})
    assert marl.evaluate(run, episodes=1, workers=0).returns["diver"].mean == pytest.approx(0.99)
    assert "disagreement/shared" in (run.path / "metrics.jsonl").read_text()


@pytest.mark.parametrize("algo", ["dqn", "pqn", "ppo"])
def test_a_time_limit_is_not_an_ending(algo):
    run = train(toy_envs.Lease, algo=algo, steps=3000 if algo == "dqn" else 8000)
    assert [marl.load(run).player(agent).act(np.ones(2, np.float32)) for agent in "ab"] == [0, 0]


def test_c51_widens_a_support_that_would_cut_returns_off():
    run = train(toy_envs.Lease, algo="rainbow", steps=3000, learner={"support": [-1, 1], "discount": 0.9})
    network = marl.load(run).networks["shared"]
    keep, sell = network.values(network([np.ones((1, 1, 2), np.float32), np.eye(2, dtype=np.float32)[None, :1]]))[0]
    assert (keep, sell) == pytest.approx((10, 4), rel=0.1)


@pytest.mark.parametrize("algo", ["dqn", "pqn"])
def test_centering_lowers_every_value_alike_and_keeps_the_policy(algo):
    learner = {"center_rewards": True, "discount": 0.8, "epsilon_start": 1, "epsilon_end": 1}
    with trainer(
        toy_envs.Lease, algo=algo, steps=4000, learner=learner | ({"trace_decay": 0} if algo == "pqn" else {})
    ) as run:
        while not run.is_done:
            run.step()
    learner = run.learners["shared"]
    assert learner.reward_rate == pytest.approx(2.5, abs=0.1)
    values = learner.network([np.ones((1, 1, 2), np.float32), np.eye(2, dtype=np.float32)[None, :1]])[0]
    assert (values + learner.reward_rate / 0.2).tolist() == pytest.approx([5, 4], abs=0.3)


def lure(network, inputs, outputs):
    """Makes the masked action look good in room 1, where it is never played and so never corrected."""
    return outputs + torch.as_tensor(inputs[0][0])[:, 0, :1] * torch.tensor([0.0, 5])


@pytest.mark.parametrize("algo", ["dqn", "pqn"])
def test_targets_ignore_masked_actions(algo):
    with trainer(toy_envs.Decoy, algo=algo, steps=3000, learner={"dueling": False}) as run:
        learner = run.learners["shared"]
        network = learner.network
        for lured in (network, getattr(learner, "target", None)):
            if lured:
                lured.register_forward_hook(lure)
        while not run.is_done:
            run.step()
    assert network([np.zeros((1, 1, 2), np.float32)])[0].tolist() == pytest.approx([0.5, 0], abs=0.1)


@pytest.mark.parametrize("algo", ["dqn", "bootstrap"])
def test_self_play_solves_nim(algo):
    lineup = marl.load(train(NIM, algo=algo, steps=8000, set={"env.kwargs.most_stones": 11}))
    for agent in ("player_0", "player_1"):
        for stones in (stones for stones in range(1, 12) if stones % 4):
            observation = {"observation": stones, "action_mask": np.arange(1, 4) <= stones}
            assert lineup.player(agent).act(observation) == stones % 4


def test_walkers_learn_to_meet():
    run = train(RENDEZVOUS, steps=10_000, set={"env.kwargs.length": 5})
    assert marl.evaluate(run, episodes=100, workers=0).returns["walker_0"].mean == 1


def test_pictures_boards_and_tuples_are_read_together():
    run = train(toy_envs.Signal, steps=1500, learner={"batch_size": 32}, pipeline={"frame_stack": 1})
    assert marl.evaluate(run, episodes=50, workers=0).returns["a"].mean == 3


def test_spawned_agents_learn():
    run = train(toy_envs.Hatchery, steps=800)
    assert marl.load(run).player("chick_4").act(np.full(2, 4, np.float32)) == 1
