"""The fast path against the stock env, and our picture steps against SuperSuit's."""

from contextlib import closing

import numpy as np
import pytest
import supersuit
from helpers import Constant, play, spec_for
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from marl.env.catalog import make_env
from marl.env.games import TERMINATED
from marl.env.settings import EnvSettings
from marl.pipeline import pictures
from marl.policies.policy import RandomPolicy
from marl.replay.buffer import TrajectoryBuffer
from marl.vector.vector_env import VectorEnv

USUAL = {"sticky_actions": 0.25, "frame_skip": 4, "max_pool": True, "grayscale": True, "resize": [84, 84]}


@pytest.mark.parametrize(
    ("game", "pipeline", "kwargs", "steps"),
    [
        ("pong", USUAL, {}, 1000),
        ("boxing", USUAL | {"noop_starts": 5}, {"max_cycles": 402}, 220),
        ("warlords", USUAL, {}, 900),
        ("entombed_competitive", USUAL, {"max_cycles": 800}, 210),
        ("pong", {"frame_skip": 3, "crop": [34, 194, 0, 160]}, {"num_players": 4, "max_cycles": 300}, 110),
        ("space_invaders", {"frame_skip": 4, "life_ends_return": True}, {"obs_type": "ram"}, 900),
    ],
)
def test_the_fast_path_gives_what_the_stock_env_gives(game, pipeline, kwargs, steps):
    plans = [spec_for(game, pipeline, env={"kwargs": kwargs, "fast_path": fast}) for fast in (True, False)]
    assert [vector_spec.shares_screen for vector_spec in plans] == [True, False]
    rng, endings = np.random.default_rng(0), 0
    with closing(VectorEnv(plans[0])) as fast, closing(VectorEnv(plans[1])) as stock:
        for step in range(5000):
            if step >= steps and endings:
                break
            ours, theirs = fast.finish_step(), stock.finish_step()
            assert ours.episodes == theirs.episodes
            for mine, other in ((ours.outcome, theirs.outcome), (ours.opening, theirs.opening)):
                for field in ("seats", "status", "rewards", "lost_life"):
                    assert getattr(mine, field).tolist() == getattr(other, field).tolist()
                # A player who is out while others play on sees the end of the step, which nothing learns from.
                compared = mine.seats if ours.episodes else mine.seats[mine.status != TERMINATED]
                assert (other.frames[compared] == mine.frames[0]).all()
            endings += np.count_nonzero(ours.outcome.status >= TERMINATED)
            actions = rng.integers(plans[0].views[0].action_count, size=len(plans[0].views))
            fast.start_step(actions[:, None])
            stock.start_step(actions[:, None])
    assert endings


def supersuit_and_ours(wrap, pipeline, steps=60):
    """What the first player sees and earns in Pong under both, for the same actions."""
    env = wrap(make_env(EnvSettings(id="pong"), []))
    seen, earned = [env.reset(seed=1)[0]["first_0"].copy()], []
    for _ in range(steps):
        observations, rewards, *_ = env.step({"first_0": 1, "second_0": 3})
        seen.append(observations["first_0"].copy())
        earned.append(rewards["first_0"])
    buffer, decisions, _ = play(spec_for("pong", pipeline), steps, [Constant(1), Constant(3)])
    assert buffer.look_ahead(decisions["first_0"], 1, 1).rewards.tolist() == earned
    return np.array(seen[:-1], int), buffer.observations(decisions["first_0"])[0].astype(int), earned


def test_skip_max_and_clip_agree_with_supersuit():
    def wrap(env):
        return supersuit.clip_reward_v0(supersuit.frame_skip_v0(supersuit.max_observation_v0(env, 2), 4), -0.5, 0.5)

    theirs, ours, earned = supersuit_and_ours(wrap, {"frame_skip": 4, "max_pool": True, "reward_clip": 0.5})
    assert (theirs == ours[:, 0]).all()
    assert 0.5 in np.abs(earned)


def test_gray_resize_and_stack_agree_with_supersuit():
    def wrap(env):
        env = supersuit.color_reduction_v0(supersuit.frame_skip_v0(env, 4), "full")
        return supersuit.frame_stack_v2(supersuit.resize_v1(env, 80, 105, linear_interp=False), 4)

    pipeline = {"frame_skip": 4, "grayscale": True, "resize": [105, 80], "interpolation": "nearest", "frame_stack": 4}
    theirs, ours, _ = supersuit_and_ours(wrap, pipeline)
    assert np.abs(theirs - ours[..., 0].transpose(0, 2, 3, 1)).max() <= 1  # SuperSuit rounds grey down.


@given(st.integers(0, 209), st.integers(0, 159), st.sampled_from([(84, 84), (55, 42), (53, 40), (200, 30)]))
def test_smooth_resizing_keeps_a_single_pixel_in_its_place(row, column, size):
    picture = np.zeros((210, 160, 1), np.uint8)
    picture[row, column] = 255
    resized = pictures.resize([picture], size, "smooth")[0, ..., 0]
    assert resized.any()
    assert np.unravel_index(resized.argmax(), size) == pytest.approx(
        (row * size[0] / 210, column * size[1] / 160), abs=2
    )


def test_resizing_takes_any_number_of_channels():
    picture = np.broadcast_to(np.arange(6, dtype=np.uint8), (85, 84, 6))
    assert (pictures.resize([picture], (30, 30), "smooth") == np.arange(6)).all()


@pytest.mark.parametrize("extra", [{}, {"points": 200}])
def test_the_second_player_sees_a_mirror_image(extra):
    pipeline = {"frame_skip": 4, "grayscale": True, "crop": [34, 194, 0, 160], "perspective": "mirror"} | extra
    buffer, decisions, _ = play(spec_for("pong", pipeline), 25, [Constant(2), Constant(0)])
    right, left = (buffer.observations(decisions[agent][-1:])[0][0, 0] for agent in ("first_0", "second_0"))
    assert right.dtype == left.dtype == np.uint8
    assert not np.array_equal(right, left)
    if extra:
        assert (left[0] == np.where(right[0], 161 - right[0], 0)).all()
        assert (left[1:] == right[1:]).all()
    else:
        assert (left == right[:, ::-1]).all()


def test_the_indicator_names_the_seat():
    buffer, decisions, _ = play(spec_for("pong", USUAL | {"perspective": "indicator"}), 1)
    assert [buffer.observations(own)[1].tolist() for own in decisions.values()] == [[[[1, 0]]], [[[0, 1]]]]


@given(arrays(np.uint8, (3, 6, 20), elements=st.sampled_from([87, 87, 87, 0, 236])), st.integers(1, 130))
def test_points_are_the_pixels_that_are_not_background(top, limit):
    batch = np.full((3, 20, 20, 1), 87, np.uint8)
    batch[:, :6, :, 0] = top
    for picture, points in zip(batch[..., 0], pictures.to_points(batch, limit), strict=True):
        lit = {(column + 1, row + 1, picture[row, column]) for row, column in np.argwhere(picture != 87)}
        listed = {tuple(point) for point in points.T if point[0]}
        assert listed <= lit
        assert len(listed) == min(len(lit), limit)


def test_corners_are_those_of_each_patch_of_one_grey():
    picture = np.full((1, 20, 20, 1), 87, np.uint8)
    picture[0, :3, 17:], picture[0, 3:8, 19], picture[0, 10, 5] = 200, 100, 50  # Two of them touch, at the edge.
    listed = {tuple(point) for point in pictures.to_points(picture, 9, corners=True)[0].T.tolist() if point[0]}
    assert listed == {(18, 1, 200), (20, 1, 200), (18, 3, 200), (20, 3, 200), (20, 4, 100), (20, 8, 100), (6, 11, 50)}


def test_a_million_steps_of_pong_fit_in_8_gb_with_both_seats():
    vector_spec = spec_for("pong", USUAL | {"frame_stack": 4, "perspective": "mirror"}, copies=32)
    assert 84 * 84 * 1e6 < TrajectoryBuffer.bytes_needed(vector_spec, 1_000_000 // 32) < 8e9
    held = sum(getattr(array, "nbytes", 0) for array in vars(TrajectoryBuffer.of(vector_spec, 1000)).values())
    assert held == pytest.approx(TrajectoryBuffer.bytes_needed(vector_spec, 1000), rel=0.01)


def test_a_lost_life_ends_the_return_but_not_the_game():
    vector_spec = spec_for("ALE/Breakout-v5", {"life_ends_return": True, "resize": [12, 12]})
    buffer, decisions, episodes = play(vector_spec, 200, [Constant(1)])
    discounts = buffer.look_ahead(decisions["agent_0"][: episodes[0].steps], 1, 0.9).discounts
    assert np.count_nonzero(discounts == 0) == 5


@pytest.mark.parametrize("game", ["boxing", "surround", "tennis", "ice_hockey"])
def test_the_console_plays_the_other_side(game):
    vector_spec = spec_for(
        game, {"frame_skip": 4, "grayscale": True, "resize": [12, 12]}, console=True, episode_steps=1700
    )
    _, decisions, episodes = play(vector_spec, 1700, [RandomPolicy(0) if game == "surround" else Constant(1), None])
    assert decisions["second_0"] is None
    assert episodes[0].returns[0] == -episodes[0].returns[1] < 0
    assert episodes[0].scores[0] < episodes[0].scores[1]


def test_each_flag_pays_one_though_the_emulator_pays_first_0_from_minus_27_to_5():
    with closing(VectorEnv(spec_for("flag_capture", {"frame_skip": 4}))) as vector:
        vector.finish_step()
        rewards = []
        for flags in (1, 2, 3, 3, 9, 0x10):
            vector.local_copy().game.emulator.setRAM(106, flags)
            vector.start_step(np.zeros((2, 1), np.int32))
            rewards.append(vector.finish_step().outcome.rewards.tolist())
    assert rewards == [[1, 0], [1, 0], [1, 0], [0, 0], [1, 0], [1, 0]]
