"""Masks of a MultiDiscrete with more than one axis."""

import numpy as np
import pytest
from gymnasium import spaces

from marl.spaces.action_tree import ActionTree
from marl.spaces.codec import ActionCodec


def only(sizes, action):
    """The mask in Gymnasium's form that allows just `action`."""
    if np.ndim(sizes):
        return tuple(map(only, sizes, action, strict=True))
    return (np.arange(sizes) == action).astype(np.int8)


@pytest.mark.parametrize("form", ["joint", "branches"])
@pytest.mark.parametrize("sizes", [[[2, 3], [4, 5]], [[2, 2], [2, 2]], [[3, 4, 2]], [[3], [4]], [[[2, 3]], [[3, 2]]]])
def test_a_mask_nested_like_the_space_allows_what_gymnasium_samples(sizes, form):
    space = spaces.MultiDiscrete(sizes, seed=0)
    codec, rng = ActionCodec(ActionTree.of(space), form), np.random.default_rng(0)
    for _ in range(10):
        mask = only(sizes, space.sample())
        assert np.array_equal(codec.decode(codec.draw(codec.legal(mask), rng)), space.sample(mask))


@pytest.mark.parametrize("size", [2, 3])
def test_the_nested_mask_may_be_one_array_or_lists(size):
    codec = ActionCodec(ActionTree.of(spaces.MultiDiscrete(np.full((2, 2), size))))
    mask = np.eye(size, dtype=np.int8)[[[0, 1], [1, 0]]]
    for given in (mask, mask.tolist()):
        (index,) = np.flatnonzero(codec.legal(given))
        assert codec.decode(index).tolist() == [[0, 1], [1, 0]]
