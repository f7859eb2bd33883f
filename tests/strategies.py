"""Gymnasium spaces for hypothesis."""

from gymnasium import spaces
from hypothesis import strategies as st

discrete = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-3, 3)),
    st.builds(spaces.MultiBinary, st.integers(1, 2)),
    st.builds(lambda n, start: spaces.MultiDiscrete([n, 2], start=[start, 0]), st.integers(1, 3), st.integers(-2, 2)),
)
boxes = st.builds(lambda shape: spaces.Box(-5, 5, shape), st.sampled_from([(), (3,), (2, 2)]))


def nested(leaves):
    def containers(inner):
        keyed = st.dictionaries(st.integers(0, 9), inner, min_size=1, max_size=2)
        return keyed.map(spaces.Dict) | st.lists(inner, min_size=1, max_size=2).map(spaces.Tuple)

    return st.recursive(leaves, containers, max_leaves=3)
