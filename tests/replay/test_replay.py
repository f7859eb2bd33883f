"""Streams and replay, against plain lists."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import marl
from marl.env.games import ACTING, TERMINATED, TRUNCATED
from marl.pipeline.observation_spec import AgentObservationSpec
from marl.pipeline.settings import PipelineSettings
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.prioritized import PrioritizedReplay, SumTree
from marl.replay.rollout import Rollout
from marl.replay.steps import StepIndices
from marl.replay.uniform import UniformReplay
from marl.spaces.seat_spaces import AgentSpaces
from marl.vector.vector_env import StepBatch

status = st.sampled_from([ACTING] * 4 + [TERMINATED, TRUNCATED])
histories = st.lists(st.tuples(st.integers(0, 1), status, st.integers(-3, 3)), min_size=10, max_size=80)


class CpuGraph:
    """Two seats' streams, and the same history as lists. Each observation is its own serial number."""

    def __init__(self, length, stack=1):
        spec = AgentSpaces.of(spaces.Box(0, 1e6, (1,)), spaces.Discrete(2))
        self.buffer = TrajectoryBuffer(
            [AgentObservationSpec(spec, PipelineSettings(frame_stack=stack), 2)] * 2, np.arange(2), length
        )
        self.rows, self.pieces, self.serial = ([], []), [], 0

    def record(self, seat, status=ACTING, reward=0):
        self.serial += 1
        frames = np.full((2, 1), self.serial, np.float32).view(np.uint8)
        mask = np.array([[True, self.serial % 2]], bool)
        report = StepBatch(np.array([seat]), np.array([status]), np.array([reward]), np.zeros(1, bool), mask, frames)
        self.rows[seat].append((self.serial, status, reward))
        self.pieces.append(self.buffer.record(report))
        return self.pieces[-1]

    def stack(self, seat, time, depth):
        first = time
        while first and self.rows[seat][first - 1][1] == ACTING:
            first -= 1
        return [self.rows[seat][max(time - back, first)][0] for back in reversed(range(depth))]

    def ahead(self, seat, time, steps, discount):
        total, weight = 0, 1
        for later, (_, status, reward) in list(enumerate(self.rows[seat]))[time + 1 : time + 1 + steps]:  # noqa: B007
            total, weight = total + weight * reward, weight * discount
            if status != ACTING:
                break
        return total, 0 if status == TERMINATED else weight, later


@given(histories, st.integers(1, 30), st.integers(1, 4), st.integers(1, 5))
def test_streams_read_back_what_a_list_would(history, length, depth, steps):
    graph = CpuGraph(length, depth)
    for row in history:
        graph.record(*row)
    decisions = StepIndices.join(graph.pieces)
    assert len(decisions) == sum(row[1] == ACTING for rows in graph.rows for row in rows[:-1])
    held = graph.buffer.holds(decisions)
    assert all(
        held[index]
        for index in range(len(held))
        if len(graph.rows[decisions.seats[index]]) - decisions.times[index] <= length
    )
    for index in np.flatnonzero(held):
        moment, seat, time = decisions[index : index + 1], decisions.seats[index], decisions.times[index]
        ahead = graph.buffer.look_ahead(moment, steps, 0.5)
        assert (ahead.rewards[0], ahead.discounts[0], ahead.later.times[0]) == graph.ahead(seat, time, steps, 0.5)
        for place in (moment, ahead.later):
            expected = graph.stack(seat, place.times[0], depth)
            assert graph.buffer.observations(place)[0].ravel().tolist() == expected
            assert graph.buffer.masks(place).tolist() == [[True, expected[-1] % 2]]


@given(histories, st.integers(1, 12), st.booleans())
def test_replay_draws_all_that_is_held_and_nothing_else(history, length, prioritized):
    graph, rng = CpuGraph(length, stack=2), np.random.default_rng(0)
    replay = PrioritizedReplay(graph.buffer, rng, 0.5) if prioritized else UniformReplay(graph.buffer, rng)
    added = []
    for index, row in enumerate(history):
        decisions = graph.record(*row)
        if index % 20 < 12:  # At other times, another policy has the seats.
            replay.add(decisions)
            added.append(decisions)
    held = StepIndices.join(added)[graph.buffer.holds(StepIndices.join(added))]
    assert bool(replay) == bool(len(held))
    if replay:
        drawn = replay.sample(2000)
        assert len(drawn) == 2000
        assert set(zip(drawn.seats, drawn.times, strict=True)) == set(zip(held.seats, held.times, strict=True))


def test_a_return_ends_before_a_stray_action():
    graph = CpuGraph(length=10)
    for reward in (0, 1, 10, 100):
        graph.record(0, reward=reward)
    decisions = StepIndices.join(graph.pieces)
    graph.buffer.record_exploratory(decisions[2:])
    ahead = graph.buffer.look_ahead(decisions, 3, 1)
    assert (ahead.rewards.tolist(), ahead.later.times.tolist()) == ([11, 10, 100], [2, 2, 3])


def test_uniform_replay_stays_even_as_the_ring_turns():
    graph = CpuGraph(length=47)
    replay = UniformReplay(graph.buffer, np.random.default_rng(0))
    for _ in range(3000):
        replay.add(graph.record(0))
    times, counts = np.unique(replay.sample(49_000).times, return_counts=True)
    assert times.tolist() == list(range(2950, 2999))
    assert counts == pytest.approx(1000, rel=0.15)


@given(histories)
def test_a_rollout_links_only_decisions_of_one_seat_and_episode(history):
    graph = CpuGraph(length=100)
    for row in [(0,), (0,), *history]:
        graph.record(*row)
    rollout = Rollout(graph.pieces)
    for seat, time, continues in zip(rollout.decisions.seats, rollout.decisions.times, rollout.continues, strict=True):
        assert continues == (graph.rows[seat][time + 1][1] == ACTING and time + 2 < len(graph.rows[seat]))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=600).filter(any))
def test_the_sum_tree_finds_what_a_running_sum_would(weights):
    tree = SumTree(len(weights))
    tree[np.arange(len(weights))] = 9.0
    tree[np.arange(len(weights))] = np.array(weights, float)
    middles = (np.arange(sum(weights)) + 0.5) / sum(weights)
    assert tree.find(middles).tolist() == np.repeat(np.arange(len(weights)), weights).tolist()
    assert tree[tree.find(np.array([0.0, 1.0]))].all()


def test_priorities_and_importance_weights_worked_out_by_hand():
    graph = CpuGraph(length=10)
    replay = PrioritizedReplay(graph.buffer, np.random.default_rng(0), exponent=0.5)
    for _ in range(3):
        replay.add(graph.record(0))
    replay.update(StepIndices.join(graph.pieces), np.array([1.0, -16.0]))
    replay.add(graph.record(0))  # It gets the highest priority so far, so they are 1, 4 and 4.
    assert np.bincount(replay.sample(900).times) == pytest.approx([100, 400, 400], abs=1)
    assert replay.weights(StepIndices.join(graph.pieces), 0.5).tolist() == [1, 0.5, 0.5]


def filled_buffer(count, capacity, p=0.3):
    buffer = marl.BootstrapBuffer(capacity, p, 10)
    for serial in range(count):
        buffer.add([serial], serial % 3, serial, [serial + 1], serial % 2, [1, 1, serial % 2], [0, 1, 1])
    return buffer


def test_bootstrap_masks_are_drawn_once_with_chance_p():
    buffer = filled_buffer(700, capacity=500)
    first, second = buffer.sample(500), buffer.sample(500)
    assert sorted(first.rewards.tolist()) == list(range(200, 700))
    assert (first.head_masks[first.rewards.argsort()] == second.head_masks[second.rewards.argsort()]).all()
    assert first.head_masks.float().mean(dim=0).tolist() == pytest.approx([0.3] * 10, abs=0.07)
    assert len({tuple(mask) for mask in first.head_masks.tolist()}) > 100
    assert (first.next_observations[:, 0] == first.rewards + 1).all()
    assert (first.legal[:, 2] == (first.discounts == 0)).all()
    assert first.next_legal.unique(dim=0).tolist() == [[False, True, True]]


def test_the_bootstrap_buffer_refuses_what_it_cannot_do():
    with pytest.raises(marl.MarlError, match="cannot sample 6 transitions from a buffer that holds 5"):
        filled_buffer(5, capacity=100).sample(6)
    with pytest.raises(marl.MarlError, match="holds observations as int64"):
        filled_buffer(1, capacity=9).add([0.5], 0, 0, [0.5], False, [1, 1, 1], [1, 1, 1])
    with pytest.raises(marl.MarlError, match="0 < p <= 1"):
        marl.BootstrapBuffer(10, 1.5, 2)
