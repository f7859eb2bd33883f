"""The pipeline in an ONNX graph gives the same bytes and actions as the pipeline itself."""

import json

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from marl.arena.standalone.frames import frames_of
from marl.arena.standalone.graph import Graph
from marl.arena.standalone.model import StandaloneModel
from marl.pipeline import pictures
from marl.pipeline.observation_spec import AgentObservationSpec
from marl.pipeline.settings import PipelineSettings
from marl.spaces.seat_spaces import AgentSpaces

SEEDS, SIDES = st.integers(0, 2**32), st.integers(12, 70)


def assert_same_frames(steps, screens, agent=1, agents=2):
    """Each screen is given with the one before it."""
    shape, pipeline = screens[0].shape, PipelineSettings(frame_skip=2, **steps)
    view = AgentObservationSpec(
        AgentSpaces.of(spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(2)), pipeline, agents
    )
    graph, names = Graph(), ["now", "before"][: 1 + pipeline.max_pool]
    (frame,) = frames_of(view, agent, {view.leaf_fields[0][0]: [graph.input(name, np.uint8, shape) for name in names]})
    graph.output("frame", frame, view.inputs[0].shape[1:])
    model = onnxruntime.InferenceSession(graph.model().SerializeToString(), one_thread())
    writer = view.writer(stored := np.zeros((1, view.frame_bytes), np.uint8))
    for pair in zip(screens, [screens[0], *screens], strict=False):
        writer.put(0, *pair)
        writer.flush()
        expected = view.present(stored[:, None].copy(), np.array([agent]))[0][0, 0]
        np.testing.assert_array_equal(model.run(None, dict(zip(names, pair, strict=False)))[0], expected, strict=True)


def one_thread():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def patches(rng, size, greys, count):
    """Rectangles on the first of `greys`, which touch, overlap, lie just apart and reach the edges."""
    screen = np.full(size, greys[0], np.uint8)
    for _ in range(count):
        (row, column), (height, width) = rng.integers(size), rng.integers(1, rng.choice([3, 6, 30], 2))
        screen[row : row + height, column : column + width] = rng.choice(greys)
    return screen


@pytest.mark.parametrize("interpolation", ["smooth", "linear", "nearest"])
@settings(max_examples=20)
@given(SEEDS, SIDES, SIDES, st.lists(st.integers(1, 90), min_size=2, max_size=2), st.booleans(), st.booleans())
def test_pictures(interpolation, seed, height, width, size, grayscale, max_pool):
    screens = np.random.default_rng(seed).integers(256, size=(2, height, width, 3), dtype=np.uint8)
    steps = {"crop": [1, height, 0, width - 2], "resize": size, "interpolation": interpolation}
    assert_same_frames(steps | {"grayscale": grayscale, "max_pool": max_pool, "perspective": "mirror"}, screens)


@pytest.mark.parametrize("shape", [(13, 17), (3, 13, 17), (13, 17, 5), (2, 13, 17, 3), (2, 3, 13, 17)])
def test_channel_orders(shape):
    assert_same_frames({}, np.random.default_rng(0).integers(256, size=(1, *shape), dtype=np.uint8))


@given(SEEDS, SIDES, SIDES, st.integers(1, 40), st.booleans(), st.booleans(), st.integers(0, 1))
def test_points(seed, height, width, limit, corners, has_scenery, agent):
    rng = np.random.default_rng(seed)
    screens = [patches(rng, (height, width), [7, 0, 200], count) for count in (0, 1, 4, 60)]
    steps = {"points": limit, "corners": corners, "scenery": pictures.to_text(screens[1]) if has_scenery else ""}
    assert_same_frames(steps | {"perspective": "mirror"}, screens, agent)


@settings(max_examples=15)
@given(SEEDS, SIDES, SIDES, st.integers(0, 2), st.booleans())
def test_sprites(seed, height, width, agent, max_pool):
    rng, greys, size = np.random.default_rng(seed), [9, 50, 60, 0, 255, 80, 90], (height, width)
    sprites = {
        "players": [{"grey": grey, "usual": rng.uniform(1, 20, 4), "spread": (9, 7, 2, 3)} for grey in (50, 60, 50)],
        "floor": 9,
        "scenery": pictures.to_text(np.stack([patches(rng, size, greys, 2) for _ in range(2)])),
        "player_slots": (1, 2),
        "slots": [(0, 2, 1), (255, 0, 3), (80, 0, 0)],
        "console_greys": [(33, 9), (60, 50), (50, 60)],
        "symmetries": [{"axis": "x", "line": width / 2, "reverses": "x"}, {"axis": "y", "line": 9, "reverses": "y"}],
    }
    screens = [patches(rng, size, [floor, *greys], count) for floor in (9, 33, 90) for count in (0, 3, 20, 150)]
    assert_same_frames({"sprites": sprites, "max_pool": max_pool}, screens, agent, agents=3)


NESTED = spaces.Tuple([spaces.MultiBinary([2, 1]), spaces.Dict(x=spaces.Discrete(3, start=-1), y=spaces.Box(2, 5))])


@pytest.mark.parametrize(
    ("space", "steps"),
    [
        (NESTED, {}),
        (NESTED, {"bins": 4}),
        (NESTED, {"bins": 4, "actions": "branches"}),
        (spaces.MultiDiscrete([[2, 3], [4, 5]], np.int8, start=[[0, 5], [-2, 1]]), {}),
        (spaces.Box(-3, 40, (2,), np.int32), {}),
        (spaces.Box(0, np.inf, ()), {}),
    ],
)
def test_actions_are_the_envs_own(space, steps):
    def arrays(action):
        parts = action.values() if isinstance(action, dict) else action
        return [own for part in parts for own in arrays(part)] if isinstance(action, dict | tuple) else [action]

    view = AgentObservationSpec(AgentSpaces.of(spaces.Box(-9, 999, (4,)), space), PipelineSettings(**steps), 1)
    codec, echo, rng = view.codec, Graph(), np.random.default_rng(0)
    seen, legal = echo.input("seen", np.float32, (1, 1, 4)), echo.input("legal", bool, (1, *codec.mask_shape))
    chosen = seen.reshape(-1)[: len(codec.sizes)].astype(codec.dtype).reshape(1, *codec.shape)
    echo.output("action", chosen, (1, *codec.shape))
    echo.output("probabilities", legal.astype(np.float32), (1, *codec.mask_shape))
    built = StandaloneModel(view, 0).build(echo.model(), 0, {})
    model = onnxruntime.InferenceSession(built.SerializeToString(), one_thread())
    json.loads(built.metadata_props[0].value, parse_constant=pytest.fail)
    for fill in [0, 1] * 10:
        parts = np.float32(codec.draw(codec.legal(), rng) * (1 + codec.is_continuous)).reshape(codec.shape)
        feed = {"observation": np.resize(parts, 4), "action_mask": np.full(codec.mask_shape, fill, np.int8)}
        *actions, allowed = model.run(None, feed)
        assert np.array_equal(allowed, codec.legal())
        for own, expected in zip(actions, arrays(codec.decode(parts.astype(codec.dtype).tolist())), strict=True):
            np.testing.assert_array_equal(own, expected, strict=True)
