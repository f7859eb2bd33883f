"""Memory is the same in acting, in learning and in a saved policy, and every kind of learner learns to use it."""

import numpy as np
import onnxruntime
import pytest
import torch
import toy_envs
from gymnasium import spaces
from helpers import NIM, train, trainer, weights

import marl
from marl.learners.dqn import DQN
from marl.learners.ppo import PPO
from marl.networks.network import Network
from marl.policies.policy import GreedyPolicy
from marl.replay.batch import Batch
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices
from marl.rollouts.runner import EnvRunner, FixedMatchmaker
from marl.testing import MemoryContract, TeamMemoryContract
from marl.testing.lock import FadingLock, TeamFadingLock
from marl.vector.vector_env import VectorEnv

SMALL = {"network.memory": True, "network.memory_size": 16, "network.layers": [32], "env.copies": 4}
QUICK = SMALL | {"learner.batch_size": 64, "learner.sequence_length": 4, "learner.learning_rate": 0.003}
LEARNS = QUICK | {"network.memory_size": 32, "env.copies": 8}
REPLAY = {"learner.update_every": 12, "learner.target_every": 48, "learner.burn_in": 2, "learner.n_step": 1}
UNSCHEDULED = REPLAY | {  # Nothing depends on the budget.
    "learner.epsilon_steps": 100,
    "learner.importance_exponent": 1,
    "learner.learning_starts": 20,
    "learner.replay_steps": 100,
}
FROZEN = SMALL | {"learner.learning_rate": 1e-30, "network.normalize": False, "network.rescale": False}
POOL = {"selfplay.latest_share": 0.3, "selfplay.snapshot_every": 20}
TEAM = {"mapping.teams": {"team": ["a", "b", "idle"]}}


class TestDQN(MemoryContract):
    algo, settings, steps = "dqn", LEARNS | REPLAY, 2400


class TestMAPPO(TeamMemoryContract):
    algo, settings, steps = "mappo", LEARNS, 2400


@pytest.mark.parametrize(
    ("env", "algo", "steps", "settings"),
    [
        (FadingLock, "ppo", 2800, {}),
        (FadingLock, "pqn", 5600, {"learner.rollout_steps": 8, "learner.epochs": 4}),
        (FadingLock, "bootstrap", 2800, REPLAY | {"learner.heads": 3, "learner.prior_scale": 0.1}),
        (TeamFadingLock, "vdn", 2800, REPLAY),
        (TeamFadingLock, "qmix", 2800, REPLAY | {"learner.trace_decay": 0.5}),
    ],
)
def test_the_saved_policy_remembers(env, algo, steps, settings):
    run = train(env, algo=algo, steps=steps, set=LEARNS | settings)
    assert marl.evaluate(run, episodes=50, workers=0, sample=False).returns["agent_0"].mean == 1


class Stroll(toy_envs.Toy):
    """Random sights, continuous and discrete actions, and episodes that are cut off after 7 steps."""

    length, does = 7, spaces.Dict(pace=spaces.Box(-1, 1, (1,), np.float32), turn=spaces.Discrete(3))

    def observe(self, agent):
        return self.rng.random(2, np.float32)


def watched(target, algo, settings, steps=40, **options):
    """A learner whose weights never move, its decisions in the order of each seat, and its outputs as it made them."""
    with trainer(target, algo=algo, steps=10_000, set=FROZEN | settings, **options) as training:
        learner, pieces = next(iter(training.learners.values())), []
        learner.observe = lambda own, observe=learner.observe: (pieces.append(own), observe(own))
        for _ in range(steps):
            training.step()
    decisions = StepIndices.join(pieces)
    decisions = decisions[np.lexsort((decisions.times, decisions.seats))]
    return learner, decisions[training.buffer.holds(decisions.after(-1))]


def as_played(learner, decisions):
    return learner.network([*learner.buffer.inputs(decisions), learner.reader._states[decisions].astype(np.float32)])


def assert_close(a, b):
    """Stored states have half precision."""
    torch.testing.assert_close(a, b, rtol=0, atol=2e-3 * b.abs().max().item())


@pytest.mark.parametrize(
    ("target", "algo", "settings"),
    [
        (Stroll, "ppo", {"pipeline.frame_stack": 2}),
        (Stroll, "mappo", {}),
        (toy_envs.Parade, "mappo", {}),
        (toy_envs.Relay, "mappo", TEAM),
        (toy_envs.Hatchery, "ppo", {}),
        (NIM, "ppo", POOL),
    ],
)
def test_unrolling_a_rollout_gives_the_outputs_that_it_was_played_with(target, algo, settings):
    learner, decisions = watched(target, algo, settings | {"learner.sequence_length": 5, "learner.rollout_steps": 50})
    order = learner.reader.shuffled(len(decisions), learner.rng)
    assert sorted(order) == list(range(len(decisions)))
    for rows in (decisions[order], decisions[::3]):
        assert_close(learner.network(learner.reader.inputs(rows)), as_played(learner, rows))


@pytest.mark.parametrize(
    ("target", "algo", "settings"),
    [
        (NIM, "rainbow", POOL),
        (Stroll, "bootstrap", {"learner.replay_steps": 60}),
        (Stroll, "branching", {}),
        (toy_envs.Parade, "qmix", {}),
        (toy_envs.Relay, "vdn", TEAM),
    ],
)
def test_unrolling_replay_gives_the_outputs_that_it_was_played_with(target, algo, settings):
    settings = settings | {"learner.sequence_length": 3, "learner.burn_in": 2, "learner.learning_starts": 9999}
    learner, known = watched(target, algo, settings | {"learner.n_step": 2, "learner.batch_size": 96})
    buffer, network = learner.buffer, learner.network
    learner._draw()
    batch, decisions = Batch(*learner._drawn[-1][1:]), learner._decisions[-96:]
    is_whole = buffer.holds(decisions.after(-6))  # The ring has lost the state before its oldest step.
    ends = [(batch.observations, decisions), (batch.next_observations, buffer.look_ahead(decisions, 2, 1).later)]
    for seen, steps in ends:
        rows = np.flatnonzero(is_whole & np.isin(buffer.cells(steps), buffer.cells(known)))
        axis = int(network.head_settings.heads > 0)
        assert_close(network(seen).index_select(axis, torch.from_numpy(rows)), as_played(learner, steps[rows]))


def test_gradients_reach_back_to_the_start_of_the_episode_and_no_further():
    learner, decisions = watched(Stroll, "ppo", {"learner.rollout_steps": 50})
    *inputs, sights, indicators = map(learner.network.tensor, learner.reader.inputs(decisions[:14]))
    learner.network([*inputs, sights.requires_grad_(), indicators])[10].sum().backward()
    assert sights.grad.flatten(1).any(dim=1).nonzero().ravel().tolist() == [7, 8, 9, 10]


def states_in_play(training, lineup, random_steps):
    """The state of the first seat, and its actions, over one episode of `Toy`."""
    spec, policy = training.vector_spec, GreedyPolicy(lineup.networks["shared"])
    buffer, vector = TrajectoryBuffer.of(spec), VectorEnv(spec)
    runner, actions = EnvRunner(vector, buffer, FixedMatchmaker([policy, policy]), random_steps), []
    for _ in range(3):
        runner.start_step()
        actions.append(int(runner.actions[0, 0]))
        state = next(iter(buffer.seat_states.values()))[0].copy()
        runner.finish_step()
    return torch.from_numpy(state), actions


def test_a_policy_sees_the_random_moves_that_open_a_match():
    class Many(toy_envs.Toy):
        does = spaces.Discrete(50)

    with trainer(Many, algo="dqn", set=SMALL) as training:
        state, actions = states_in_play(training, lineup := training.lineup(), random_steps=2)
    network, expected = lineup.networks["shared"], torch.zeros(1, 17)
    for clock, last in enumerate([-1, *actions[:2]]):
        expected[0, -1] = last + 1
        expected = network.advance([torch.full((1, 1, 2), float(clock)), torch.tensor([[[1.0, 0]]])], expected)
    torch.testing.assert_close(state, expected[0].detach())


def test_a_member_remembers_alone_as_it_does_in_its_team():
    with trainer(toy_envs.Relay, algo="vdn", set=SMALL | TEAM) as training:
        lineup = training.lineup()
    team, alone = lineup.team(), {agent: lineup.player(agent) for agent in "ab"}
    for clock, agent in enumerate("aabab"):
        seen = np.full(1, clock, np.float32)
        assert team.act({agent: seen}) == {agent: alone[agent].act(seen)}
        assert team.values()["ab".index(agent)] == pytest.approx(alone[agent].values(), abs=1e-6)
        assert alone[agent].inputs()[-2].any() == (clock not in (0, 2))


def test_an_exported_team_carries_its_own_state():
    run = train(toy_envs.Parade, algo="vdn", steps=8, set=SMALL, mapping={"teams": {"team": ["c", "a", "b"]}})
    written, team, env = marl.export(run, agent="team", pipeline=False), marl.load(run).team(), toy_envs.Parade()
    model, (observations, _) = onnxruntime.InferenceSession(written.path), env.reset()
    state = np.zeros((1, 3 * 17), np.float32)
    while env.agents:
        observations, *_ = env.step(team.act({agent: observations[agent] for agent in env.agents}))
        feed = dict(zip(written.inputs, team.inputs(), strict=True))
        assert state == pytest.approx(feed["state"], abs=1e-5)
        _, probabilities, state = model.run(["action", "probabilities", "next_state"], feed | {"state": state})
        assert probabilities[0, 0] == pytest.approx(team.probabilities()[0])


@pytest.mark.parametrize(
    ("target", "algo", "settings"),
    [
        (NIM, "dqn", UNSCHEDULED | POOL | {"learner.precision": "bf16", "learner.prioritized": True}),
        (toy_envs.Parade, "qmix", UNSCHEDULED | {"learner.trace_decay": 0.5}),
        (Stroll, "mappo", {"learner.epochs": 1, "learner.rollout_steps": 8}),
    ],
)
def test_graphs_and_a_resume_change_no_bit(target, algo, settings):
    settings = QUICK | settings | {"learner.learning_rate_decay": 0}
    plain = train(target, algo=algo, steps=240, set=settings, record=False)
    stopped = train(target, algo=algo, steps=148, set=settings)
    assert torch.equal(weights(marl.resume(stopped, steps=240, quiet=True)), weights(plain))


def test_rollout_workers_send_the_states_that_they_played_with():
    learner, decisions = watched(Stroll, "ppo", {"learner.rollout_steps": 5}, steps=3, workers=1, workers_act=True)
    assert_close(learner.network(learner.reader.inputs(decisions)), as_played(learner, decisions))
    assert learner.reader._states[decisions].any(axis=1).all()


class Plain(Network):
    def build(self):
        self.layer = torch.nn.Linear(2, 2)


class OwnNetwork(DQN):
    Network = Plain


class OwnUpdate(PPO):
    def learn(self):
        self.network(self.buffer.inputs(self.buffer.now(np.arange(1))))


@pytest.mark.parametrize(
    ("target", "algo", "settings", "reason"),
    [
        (toy_envs.Toy, OwnNetwork, {}, "Plain cannot have network.memory"),
        (toy_envs.Toy, OwnUpdate, {}, "does not pass a state"),
        (toy_envs.Toy, "bootstrap", {"learner.sharing": "nothing"}, "learner.sharing must be"),
        (toy_envs.Hatchery, "vdn", {}, "spawns in its place"),
    ],
)
def test_what_cannot_have_memory_says_so(target, algo, settings, reason):
    with pytest.raises(marl.MarlError, match=reason), trainer(target, algo=algo, set=SMALL | settings) as training:
        training.step()
