"""Puts a `Player`'s work around an exported network: the pipeline, the state, the mask and the env's own actions."""

import json
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from marl.arena.standalone.frames import frames_of
from marl.arena.standalone.graph import Graph, Value, concatenate
from marl.pipeline.observation_spec import AgentObservationSpec
from marl.spaces.action_tree import ActionTree
from marl.spaces.seat_spaces import MASK_KEY, Leaf

FORMAT = 1
"""The version of the description in a model's metadata."""


class StandaloneModel:
    """Builds the model of one agent, which takes one raw observation in each call."""

    def __init__(self, view: AgentObservationSpec, agent: int) -> None:
        self._view, self._agent, self._graph = view, agent, Graph()
        self._tensors: dict[str, dict[str, Any]] = {"inputs": {}, "state": {}, "outputs": {}}

    def build(self, network: onnx.ModelProto, memory_size: int, about: dict[str, Any]) -> onnx.ModelProto:
        """The model around `network`, which takes `Player.inputs()`. `about` is added to its description."""
        view, pipeline, codec = self._view, self._view.pipeline, self._view.codec
        frames = frames_of(view, self._agent, {leaf: self._observation(leaf) for leaf, _ in view.leaf_fields})
        legal = self._legal()
        stacks, after = [frame[None] for frame in frames], {}
        if pipeline.frame_stack > 1 or pipeline.serve_every:
            step = self._state("step", np.int64, ())
            after["step"] = step + 1
        if every := pipeline.serve_every:
            legal &= (step % every < every - 1) | view.serves.reshape(codec.mask_shape)
        if (depth := pipeline.frame_stack) > 1:
            kept = step.equals(0).where(depth, np.arange(depth) + 1)
            for place, newest in enumerate(stacks):
                older = self._state(name := f"stack_{place}", newest.dtype, view.inputs[place].shape)
                stacks[place] = after[name] = concatenate([older, newest])[kept]
        indicators = [self._graph.constant(own[0]) for own in view.indicators(np.array([self._agent]))]
        memory = [self._state("memory", np.float32, (memory_size,))] if memory_size else []

        batch = [own[None] for own in (*stacks, *indicators, *memory, legal)]
        action, probabilities, *memory = (own[0] for own in self._graph.call(network.graph, batch))
        self._put_action(action)
        self._output("probabilities", probabilities, codec.mask_shape)
        if memory:
            after["memory"] = memory[0]
        for name, value in after.items():
            self._output(f"next_{name}", value, self._tensors["state"][name]["shape"])

        model = self._graph.model()
        rules = {
            "frame_skip": pipeline.frame_skip,
            "needs_previous": pipeline.max_pool,
            "wrappers": pipeline.model_dump(mode="json")["wrappers"],
            "action_space": codec.tree.model_dump(mode="json", exclude_defaults=True),
        }
        # Strict JSON has no infinity, so a Box's missing bound becomes null.
        description = json.loads(json.dumps(about | rules | self._tensors), parse_constant=lambda _: None)
        onnx.helper.set_model_props(model, {"marl": json.dumps({"format": FORMAT} | description)})
        return model

    def _observation(self, leaf: Leaf) -> list[Value]:
        names = (
            ["observation", "previous"] if self._view.pipeline.max_pool and leaf.kind == "picture" else ["observation"]
        )
        keys = leaf.path if len(self._view.spaces.leaves) > 1 else ()
        dtype = np.int64 if leaf.kind == "categories" else leaf.dtype
        return [self._input("inputs", _dotted(name, keys), dtype, leaf.shape, path=leaf.path) for name in names]

    def _legal(self) -> Value:
        """The mask as the codec reads it: a part for which it allows nothing may take any of its choices."""
        codec = self._view.codec
        allowed = self._input("inputs", MASK_KEY, np.int8, codec.mask_shape).astype(bool) & codec.legal()
        return allowed | (allowed.sum(-1).equals(0).op("Unsqueeze", [-1]) & codec.legal())

    def _put_action(self, action: Value) -> None:
        codec, sizes = self._view.codec, self._view.codec.tree.dimensions
        if codec.tree.kind == "number":
            self._output("action", action, (), path=())
        elif codec.is_index:
            strides = np.array([prod(sizes[place + 1 :]) for place in range(len(sizes))])
            self._put_parts(codec.tree, action // strides % np.array(sizes), ())
        else:
            self._put_parts(codec.tree, action, ())

    def _put_parts(self, tree: ActionTree, dimensions: Value, path: tuple[Any, ...]) -> None:
        """Add an output for each array of the action that `ActionTree.action` gives for `dimensions`."""
        for key, child in zip(tree.keys, tree.children, strict=True):
            self._put_parts(child, dimensions[: len(child.dimensions)], (*path, key))
            dimensions = dimensions[len(child.dimensions) :]
        if tree.children:
            return
        if tree.kind == "box":
            origin, unit = tree.scale()
            numbers = (origin + unit * dimensions).maximum(np.array(tree.low)).minimum(np.array(tree.high))
            numbers = numbers if np.dtype(tree.dtype).kind == "f" else numbers.op("Round")
        else:
            numbers = dimensions + np.array(tree.starts)
        self._output(_dotted("action", path), numbers.astype(tree.dtype).reshape(*tree.shape), tree.shape, path=path)

    def _state(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Value:
        return self._input("state", name, dtype, shape, start=0, next=f"next_{name}")

    def _input(self, section: str, name: str, dtype: DTypeLike, shape: Sequence[int], **notes: Any) -> Value:
        self._tensors[section][name] = {"dtype": np.dtype(dtype).name, "shape": shape, **notes}
        return self._graph.input(name, dtype, shape)

    def _output(self, name: str, value: Value, shape: Sequence[int], **notes: Any) -> None:
        self._tensors["outputs"][name] = {"dtype": value.dtype.name, "shape": shape, **notes}
        self._graph.output(name, value, shape)


def _dotted(name: str, path: tuple[Any, ...]) -> str:
    return ".".join([name, *map(str, path)])
