"""An agent's observation spec: how raw observations are stored as frames, and frame stacks become network inputs.

A frame is one row of bytes. It is the same for every seat, since the seat's perspective is applied only when
frames are presented, so players who share a screen share its frame.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Literal, Protocol

import numpy as np

from marl.arrays import Array
from marl.errors import MarlError
from marl.pipeline import pictures
from marl.pipeline.settings import PipelineSettings
from marl.pipeline.sprites import SpriteViews
from marl.spaces.codec import ActionCodec
from marl.spaces.seat_spaces import AgentSpaces, Leaf, TeamSpaces


@dataclass(frozen=True)
class Input:
    """One array that a network receives. `shape` leaves out the batch axis and starts with the frame stack."""

    kind: Literal["picture", "points", "sprites", "board", "vector"]
    shape: tuple[int, ...]
    extent: tuple[int, int] = (0, 0)
    """Height and width of the picture, for all but vectors."""
    is_unit: bool = False
    """Whether the values are known to lie between -1 and 1."""
    is_measured: bool = False
    """Whether the values may be of any scale, unlike pixels, one-hots and the marks on a board."""
    repeats: int = 1
    """How many members of a team have such an array. They lie next to each other on the batch axis."""
    one_hots: tuple[int, ...] = ()
    """The index of each agent's 1, if this input is the one-hot agent indicator."""
    slots: int = 0
    """How many sprites a view of sprites has room for."""

    @property
    def holds_codes(self) -> bool:
        """Whether this is a board of bytes that are not just marks of 0 and 1."""
        return self.kind == "board" and not (self.is_unit or self.is_measured)


@dataclass(frozen=True)
class _Field:
    """Where an array lies in a frame."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @cached_property
    def end(self) -> int:
        return self.offset + prod(self.shape) * self.dtype.itemsize

    def of(self, frames: Array) -> Array:
        return frames[..., self.offset : self.end].view(self.dtype).reshape(frames.shape[:-1] + self.shape)


class Writer(Protocol):
    """Writes raw observations into rows of frames."""

    def put(self, row: int, observation: Any, previous: Any = None) -> None:
        """Take a copy of `observation`. `previous` is the frame before it, for `max_pool`."""

    def flush(self) -> None:
        """Process and write the pictures that `put` has queued."""


class ObservationSpec(ABC):
    """The frame layout, network inputs and action codec that a pipeline gives a seat's spaces."""

    def __init__(
        self, spaces: AgentSpaces | TeamSpaces, pipeline: PipelineSettings, decentralized: bool = False
    ) -> None:
        self.spaces, self.pipeline = spaces, pipeline
        self.codec = ActionCodec(spaces.actions, pipeline.actions, pipeline.bins, decentralized=decentralized)
        self.action_count = prod(self.codec.mask_shape)
        """The size of a mask, which for an action that is one index is the number of actions."""
        self.inputs: list[Input] = []
        self.frame_bytes = 0

    @cached_property
    def main_input(self) -> Input:
        """The largest picture or board, or else the observation's vector."""
        grids = [spec for spec in self.inputs if spec.kind != "vector"]
        return max(grids, key=lambda spec: prod(spec.shape), default=self.inputs[0])

    @cached_property
    def serves(self) -> Array:
        """The flat mask of `pipeline.serves`. In a team, it makes every member serve."""
        is_team = isinstance(self.spaces, TeamSpaces)
        trees = self.codec.tree.children if is_team else [self.codec.tree]
        masks = tuple(np.isin(np.arange(prod(tree.sizes)), self.pipeline.serves) for tree in trees)
        return self.codec.legal(masks if is_team else masks[0]).ravel()

    @abstractmethod
    def present(self, frames: Array, agents: Array) -> list[Array]:
        """The network's inputs from `frames` [batch, stack, bytes], which it may change, as `agents` see them.

        In `agents`, a team is given by its first agent.
        """

    @abstractmethod
    def writer(self, frames: Array) -> Writer:
        """A writer that fills the rows of `frames`."""

    @abstractmethod
    def describe_grids(self) -> list[str]:
        """How the axes of each picture and board are read."""

    @abstractmethod
    def floats(self, frames: Array) -> list[Array]:
        """The parts of `frames` that hold floating-point numbers."""


def action_rows(views: list[ObservationSpec]) -> tuple[int, np.dtype[Any]]:
    """The length and the type of a row that can hold the action of any of these seats."""
    has_continuous = any(view.codec.is_continuous.any() for view in views)
    return max(len(view.codec.sizes) for view in views), np.dtype(np.float32 if has_continuous else np.int32)


class AgentObservationSpec(ObservationSpec):
    """The observation spec of one agent."""

    spaces: AgentSpaces

    def __init__(self, spaces: AgentSpaces, pipeline: PipelineSettings, agent_count: int) -> None:
        super().__init__(spaces, pipeline)
        self.leaf_fields: list[tuple[Leaf, _Field]] = []
        self._input_fields: list[_Field] = []
        self.scenery = pictures.from_text(pipeline.scenery) if pipeline.scenery and pipeline.points else None
        self.sprites: SpriteViews | None = None

        offset, leaves = 0, pipeline.leaves_of(spaces)
        for leaf in leaves:
            if leaf.kind in ("vector", "categories"):
                field = _Field(offset, (sum(leaf.sizes),) if leaf.sizes else leaf.shape, np.dtype(np.float32))
                self.leaf_fields.append((leaf, field))
                offset = field.end
        if offset:
            flat = [leaf for leaf, _ in self.leaf_fields]
            self._add_input("vector", _Field(0, (offset // 4,), np.dtype(np.float32)), (0, 0), flat)
        for leaf in leaves:
            if leaf.kind in ("picture", "board"):
                height, width, channels = self._processed_grid(leaf) if leaf.kind == "picture" else leaf.grid
                kind: str = leaf.kind
                shape: tuple[int, ...] = (height, width, channels)
                if kind == "picture" and pipeline.sprites:
                    if (players := len(pipeline.sprites.players)) < agent_count:
                        raise MarlError(
                            f"pipeline.sprites was made for a game of {players}, and this has {agent_count}."
                        )
                    self.sprites = SpriteViews(pipeline.sprites, height, width)
                    kind, shape = "sprites", self.sprites.shape
                elif kind == "picture" and pipeline.points:
                    kind, shape = "points", (3, pipeline.points)
                field = _Field(offset, shape, np.dtype(leaf.dtype))
                self.leaf_fields.append((leaf, field))
                self._add_input(kind, field, (height, width), [leaf])
                offset = -(-field.end // 4) * 4
        self.frame_bytes = offset

        self._indicators = None
        if pipeline.perspective in ("indicator", "both"):
            roles = np.arange(agent_count) // (2 if pipeline.perspective == "both" else 1)
            self._indicators = np.eye(roles[-1] + 1, dtype=np.float32)[roles, None]
            self.inputs.append(Input("vector", self._indicators.shape[1:], is_unit=True, one_hots=(*roles.tolist(),)))

    def writer(self, frames: Array) -> FrameWriter:
        return FrameWriter(self, frames)

    def floats(self, frames: Array) -> list[Array]:
        return [field.of(frames) for field in self._input_fields if field.dtype.kind == "f"]

    def present(self, frames: Array, agents: Array) -> list[Array]:
        arrays = [field.of(frames) for field in self._input_fields] + self.indicators(agents)
        if self.sprites:  # A frame has every agent's view.
            arrays = [
                array[np.arange(len(agents)), :, agents] if spec.kind == "sprites" else array
                for array, spec in zip(arrays, self.inputs, strict=True)
            ]
        if self.pipeline.perspective in ("mirror", "both") and len(rows := np.flatnonzero(self.mirrors(agents))):
            for array, spec in zip(arrays, self.inputs, strict=True):
                if spec.kind == "picture":
                    array[rows] = pictures.mirror(array[rows])
                elif spec.kind == "points":
                    array[rows] = pictures.mirror_points(array[rows], spec.extent[1])
        return arrays

    def describe_grids(self) -> list[str]:
        return [leaf.describe_grid() for leaf, _ in self.leaf_fields if leaf.kind in ("picture", "board")]

    def mirrors(self, agents: Array) -> Array:
        """Whether each of these agents sees its pictures flipped."""
        return (agents % 2 == 1) & (self.pipeline.perspective in ("mirror", "both"))

    def indicators(self, agents: Array) -> list[Array]:
        """The one-hot agent indicators of `agents`, as a list of one input; empty if the pipeline has none."""
        return [] if self._indicators is None else [self._indicators[agents]]

    @property
    def is_one_picture(self) -> bool:
        """Whether a frame holds a picture and nothing else."""
        return len(self._input_fields) == 1 and self.inputs[0].kind == "picture"

    def _add_input(self, kind: Any, field: _Field, extent: tuple[int, int], leaves: list[Leaf]) -> None:
        is_unit, is_measured = all(leaf.is_unit for leaf in leaves), any(leaf.is_measured for leaf in leaves)
        shape, slots = (
            (field.shape[1:], self.sprites.slot_count) if self.sprites and kind == "sprites" else (field.shape, 0)
        )
        self.inputs.append(Input(kind, (self.pipeline.frame_stack, *shape), extent, is_unit, is_measured, slots=slots))
        self._input_fields.append(field)

    def _processed_grid(self, leaf: Leaf) -> tuple[int, int, int]:
        height, width, channels = leaf.grid
        pipeline = self.pipeline
        if pipeline.crop:
            top, bottom, left, right = pipeline.crop
            if bottom > height or right > width:
                raise MarlError(f"pipeline.crop {pipeline.crop} reaches outside the {height}x{width} picture.")
            height, width = bottom - top, right - left
        if pipeline.grayscale:
            if channels not in (1, 3):
                raise MarlError(f"pipeline.grayscale needs RGB pictures, and these have {channels} channels.")
            channels = 1
        height, width = pipeline.resize or (height, width)
        if pipeline.points and (channels != 1 or max(height, width) > 255):
            raise MarlError(
                "pipeline.points needs grey pictures of at most 255x255: set pipeline.grayscale and resize."
            )
        if self.scenery is not None and len(self.scenery) != height * width:
            raise MarlError(
                f"pipeline.scenery is not a picture of {height}x{width}. Set it to '' with a new crop or size."
            )
        return height, width, channels


class FrameWriter:
    """Writes raw observations into rows of `frames`. Pictures wait until `flush`, to be processed as a batch."""

    def __init__(self, view: AgentObservationSpec, frames: Array) -> None:
        crop = view.pipeline.crop
        self._window = (slice(*crop[:2]), slice(*crop[2:])) if crop else ()
        self._pipeline, self._scenery, self._sprites = view.pipeline, view.scenery, view.sprites
        self._pool = view.sprites.merged if view.sprites else np.maximum
        writers = {"vector": self._put_array, "board": self._put_board, "categories": self._put_one_hot}
        self._targets = [(leaf, field.of(frames), writers.get(leaf.kind)) for leaf, field in view.leaf_fields]
        self._waiting: dict[int, list[Array]] = {}

    def put(self, row: int, observation: Any, previous: Any = None) -> None:
        """Take a copy of `observation`. `previous` is the frame before it, for `max_pool`."""
        queued = []
        for leaf, target, write in self._targets:
            if write:
                write(leaf, target, row, leaf.pick(observation))
                continue
            picture = self._crop_and_gray(leaf, observation)
            pooled = previous is not None and self._pipeline.max_pool
            queued.append(self._pool(picture, self._crop_and_gray(leaf, previous)) if pooled else picture.copy())
        if queued:
            self._waiting[row] = queued

    def flush(self) -> None:
        """Process and write the pictures that `put` has queued."""
        if not self._waiting:
            return
        pipeline, rows = self._pipeline, list(self._waiting)
        targets = [target for _, target, write in self._targets if not write]
        for target, queued in zip(targets, zip(*self._waiting.values(), strict=True), strict=True):
            if pipeline.resize:
                batch = pictures.resize(queued, pipeline.resize, pipeline.interpolation)
            else:
                batch = np.stack(queued)
            if self._sprites:
                batch = self._sprites(batch)
            elif pipeline.points:
                batch = pictures.to_points(batch, pipeline.points, self._scenery, pipeline.corners)
            target[rows] = batch
        self._waiting.clear()

    def _crop_and_gray(self, leaf: Leaf, observation: Any) -> Array:
        picture = leaf.as_grid(np.asarray(leaf.pick(observation), np.uint8))[self._window]
        return pictures.to_gray(picture) if self._pipeline.grayscale else picture

    @staticmethod
    def _put_array(leaf: Leaf, target: Array, row: int, value: Any) -> None:
        target[row] = value

    @staticmethod
    def _put_board(leaf: Leaf, target: Array, row: int, value: Any) -> None:
        target[row] = leaf.as_grid(np.asarray(value))

    @staticmethod
    def _put_one_hot(leaf: Leaf, target: Array, row: int, value: Any) -> None:
        target[row] = 0
        offset = 0
        for category, size, start in zip(np.ravel(value).tolist(), leaf.sizes, leaf.starts, strict=True):
            if not start <= category < start + size:
                raise MarlError(f"the env gave the observation {value}, which is outside its observation space.")
            target[row, offset + int(category) - start] = 1
            offset += size
