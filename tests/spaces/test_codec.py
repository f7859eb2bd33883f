"""The action codec, and the wrapper around it."""

import numpy as np
import pettingzoo
import pytest
import toy_envs
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import api_test, parallel_api_test
from strategies import boxes, discrete, nested

import marl
from marl.spaces.action_tree import ActionTree, Idle
from marl.spaces.codec import ActionCodec


def codec_of(space, *arguments, **options):
    return ActionCodec(ActionTree.model_validate_json(ActionTree.of(space).model_dump_json()), *arguments, **options)


@given(nested(discrete))
def test_every_index_is_another_action_of_the_space(space):
    codec = codec_of(space, "joint")
    for index in range(codec.sizes[0]):
        assert space.contains(codec.decode(index))
        assert codec.encode(codec.decode(index)) == index


@given(nested(discrete | boxes), st.sampled_from([("branches", 0), ("branches", 3), ("auto", 2)]), st.integers(0, 99))
def test_a_batch_makes_the_round_trip_as_its_rows_do(space, form, seed):
    codec = codec_of(space, *form)
    actions = codec.draw(np.stack([codec.legal()] * 5), np.random.default_rng(seed))
    batch = codec.decode(actions)
    assert codec.encode(batch) == pytest.approx(actions, abs=1e-5)
    for row, own in zip(actions.tolist(), iterate(batch_space(space, 5), batch), strict=True):
        assert space.contains(codec.decode(row))
        assert spaces.flatten(space, codec.decode(row)).tolist() == spaces.flatten(space, own).tolist()


def random_mask(space, rng):
    """In the form that Gymnasium's `sample` takes."""
    if isinstance(space, spaces.Dict):
        return {key: random_mask(inner, rng) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(random_mask(inner, rng) for inner in space)
    if isinstance(space, spaces.MultiBinary):
        return rng.integers(3, size=space.shape, dtype=np.int8)
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(random_mask(spaces.Discrete(size), rng) for size in space.nvec)
    return (rng.permutation(space.n) <= rng.integers(space.n)).astype(np.int8)


@given(nested(discrete), st.integers(0, 99))
def test_both_forms_allow_just_what_gymnasium_would_sample(space, seed):
    space.seed(seed)
    mask, joint, branches = (
        random_mask(space, np.random.default_rng(seed)),
        codec_of(space),
        codec_of(space, "branches"),
    )
    legal = joint.legal(mask)
    for index in range(len(legal)):
        assert branches.allows(branches.legal(mask), branches.encode(joint.decode(index))) == legal[index]
    assert {int(joint.encode(space.sample(mask))) for _ in range(15 * legal.sum())} == set(np.flatnonzero(legal))


def test_bins_span_the_bounds_and_reals_are_clipped_to_them():
    box = spaces.Box(np.float32([0, -1]), np.float32([10, 3]))
    assert codec_of(box, "branches", 3).decode(np.array([[0, 1], [2, 2]])).tolist() == [[0, 1], [10, 3]]
    assert codec_of(box).decode([0.5, -7]).tolist() == [7.5, -1]
    assert codec_of(spaces.Box(-np.inf, np.inf, (1,))).decode([-7]).tolist() == [-7]
    assert codec_of(spaces.Box(-3e38, 3e38, (1,))).decode([-7]).tolist() == [-7]


def test_keys_of_any_plain_kind_survive_a_policy_file():
    space = spaces.Dict([(key, spaces.Discrete(2)) for key in ((0, "a"), 0.5, np.int64(7), "7")])
    assert space.contains(codec_of(space).decode(5))
    with pytest.raises(marl.MarlError, match="cannot be saved"):
        codec_of(spaces.Dict({Idle.IDLE: spaces.Discrete(2)}))


def test_masks_count_from_zero_and_always_allow_something():
    codec = codec_of(spaces.Discrete(3, start=5))
    assert codec.legal([0, 1, 0]).tolist() == [False, True, False]
    assert codec.decode(1) == 6
    assert codec.legal([0, 0, 0]).all()
    with pytest.raises(marl.MarlError, match="has 2 values, and there are 3 actions"):
        codec.legal([1, 1])


def test_masks_for_arrays_of_actions():
    assert codec_of(spaces.MultiDiscrete([2, 2])).legal([[1, 0], [0, 1]]).tolist() == [False, True, False, False]
    assert codec_of(spaces.MultiBinary(2)).legal(np.array([1, 2])).tolist() == [False, False, True, True]


def test_an_idle_member_has_one_joint_choice_and_no_branch():
    team, mask = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), (Idle.IDLE, [0, 1, 1])
    assert codec_of(team).legal(mask).tolist() == [0, 1, 1, 0, 0, 0]
    for codec in (codec_of(team, "branches"), codec_of(team, decentralized=True)):
        assert codec.legal(mask).tolist() == [[0, 0, 0], [0, 1, 1]]


def test_what_a_form_cannot_do_is_refused_with_the_alternative():
    for attempt, message in [
        (lambda: codec_of(spaces.MultiBinary(20), "joint"), "1,048,576 joint actions.*100,000.*branching"),
        (lambda: codec_of(spaces.Box(0, 1), "joint"), "continuous.*ppo.*bins"),
        (lambda: codec_of(spaces.Box(0, np.inf), "joint", 3), "no bounds"),
        (lambda: codec_of(spaces.MultiDiscrete([2, 2]), "branches").legal([1, 0, 0, 1]), "forbids combinations"),
        (lambda: codec_of(spaces.Text(3)), "not supported"),
    ]:
        with pytest.raises(marl.MarlError, match=message):
            attempt()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", ["joint", "branches"])
def test_the_wrapper_is_a_plain_pettingzoo_env(form):
    env = marl.flatten_actions(toy_envs.Archery(), form, bins=11)
    assert env.action_space("a") == (spaces.Discrete(33) if form == "joint" else spaces.MultiDiscrete([11, 3]))
    seen, infos = env.reset(seed=0)
    action = env.action_space("a").sample(infos["a"]["action_mask"])
    aim, arrow = divmod(action, 3) if form == "joint" else action
    assert env.step({"a": action, "b": action})[1]["a"] == pytest.approx(
        1 - abs(aim - seen["a"][0] / 100) - arrow, abs=1e-4
    )
    parallel_api_test(marl.flatten_actions(toy_envs.Dials(), form))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_wrapper_takes_turn_based_envs():
    api_test(marl.flatten_actions(pettingzoo.make("aec", "classic/tictactoe-v3")), num_cycles=30)
