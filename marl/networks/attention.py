"""Attention over sets, whose weights do not grow with the number of elements, and whose cost grows linearly."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from marl.networks.dense import Dense, dense_stack
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import AgentObservationSpec, Input, ObservationSpec
from marl.pipeline.team_observation_spec import TeamObservationSpec

_WIDTH, _HEADS = 64, 4
_IGNORED = -1e4
type Scaler = Callable[[Input, NetworkSettings], Any]


class SetPooling(nn.Module):
    """Embeds each element alike, and pools them by multi-head attention with learned queries (Lee et al. 2019).

    Attention cannot count, so the mean of the embeddings is added to its `width` features.
    """

    width = 2 * _WIDTH

    def __init__(self, features: int, layer_norm: bool) -> None:
        super().__init__()
        self.embedding = dense_stack([features, _WIDTH, _WIDTH], layer_norm)
        self.scores = Dense(_WIDTH, _HEADS)

    def forward(self, elements: Tensor, is_present: Tensor | None = None) -> Tensor:
        """[batch, width] from [batch, elements, features]. `is_present` is [batch, elements, 1]."""
        embedded = self.embedding(elements)
        scores = self.scores(embedded)
        if is_present is not None:
            embedded, scores = embedded * is_present, torch.where(is_present, scores, _IGNORED)
        attended = (scores.softmax(dim=1)[..., None] * embedded.unflatten(2, (_HEADS, -1))).sum(dim=1)
        return torch.cat([attended.flatten(1), embedded.mean(dim=1)], dim=1)


class _EntityList(nn.Module):
    """Encodes a list with a row for each entity. A row of zeros is padding, and the first is often the agent's own."""

    def __init__(self, spec: Input, shape: tuple[int, ...], settings: NetworkSettings, scaler: Scaler) -> None:
        super().__init__()
        self._shape, stack = shape, spec.shape[0]
        self.floats = scaler(replace(spec, shape=(stack, shape[1])), settings)  # All rows are scaled alike.
        self.pooling = SetPooling(stack * shape[1], settings.layer_norm)

    def calibrate(self, stack: Tensor) -> None:
        rows = self._rows(stack)
        if len(present := rows[rows.flatten(1).any(dim=1)]):
            self.floats.calibrate(present)

    def forward(self, stack: Tensor) -> Tensor:
        rows, by_entity = self._rows(stack), (-1, self._shape[0])
        is_present = (rows.flatten(1) != 0).any(dim=1, keepdim=True).unflatten(0, by_entity)
        entities = self.floats(rows).unflatten(0, by_entity)
        return torch.cat([entities[:, 0], self.pooling(entities, is_present).float()], dim=1)

    def _rows(self, stack: Tensor) -> Tensor:
        return stack.unflatten(2, self._shape).transpose(1, 2).flatten(0, 1)


class Entities(nn.Module):
    """Encodes a vector input whose 2-D arrays are lists of entities. Its other arrays pass as usual."""

    def __init__(self, spec: Input, shapes: list[tuple[int, ...]], settings: NetworkSettings, scaler: Scaler) -> None:
        """`shapes` are those of the arrays that lie end to end in the input. `scaler` makes a vector's encoder."""
        super().__init__()
        self._sizes = [torch.Size(shape).numel() for shape in shapes]
        self.parts = nn.ModuleList(
            _EntityList(spec, shape, settings, scaler)
            if len(shape) == 2
            else scaler(replace(spec, shape=(spec.shape[0], size)), settings)
            for shape, size in zip(shapes, self._sizes, strict=True)
        )

    def calibrate(self, stack: Tensor) -> None:
        """Fit the scaling of each array to a batch."""
        for part, array in zip(self.parts, stack.split(self._sizes, dim=2), strict=True):
            part.calibrate(array)  # type: ignore[operator]

    def forward(self, stack: Tensor) -> Tensor:
        arrays = stack.split(self._sizes, dim=2)
        return torch.cat([part(array) for part, array in zip(self.parts, arrays, strict=True)], dim=1)


def entity_inputs(view: ObservationSpec) -> dict[int, list[tuple[int, ...]]]:
    """The inputs that hold a list of entities, by their place, each with the shapes of all its arrays."""
    found = {}
    for place, own in _agent_views(view):
        shapes = [field.shape for leaf, field in own.leaf_fields if leaf.kind in ("vector", "categories")]
        if 2 in map(len, shapes):
            found[place] = shapes
    return found


def _agent_views(view: ObservationSpec) -> Iterator[tuple[int, AgentObservationSpec]]:
    """The specs that make up `view`, each with the place of its first input."""
    if isinstance(view, AgentObservationSpec):
        yield 0, view
    elif isinstance(view, TeamObservationSpec):
        yield from ((kind.inputs.start, kind.view) for kind in view.kinds)
        if view.state_view:
            yield len(view.inputs) - len(view.state_view.inputs), view.state_view
