"""A batch of transitions."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from marl.compute.hardware import to_device
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices


@dataclass(frozen=True)
class Batch:
    """Transitions as tensors. The target of each is `rewards + discounts * value(next_observations)`."""

    observations: Any
    legal: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    """Zero where the episode terminated, and not where it was only truncated."""
    next_observations: Any
    next_legal: Tensor
    head_masks: Tensor | None = None
    """[batch, heads]: which heads of an ensemble train on each transition."""
    continues: Tensor | None = None
    """For lambda-returns, whether each transition's return goes on with the next row's."""

    @classmethod
    def read(
        cls, buffer: TrajectoryBuffer, decisions: StepIndices, steps: int, discount: float, device: torch.device
    ) -> Batch:
        """The transitions from `decisions` to `steps` of their own seats' turns later."""
        tensor = partial(to_device, device=device)
        ahead = buffer.look_ahead(decisions, steps, discount)
        both, count = StepIndices.join([decisions, ahead.later]), len(decisions)
        seen, legal = buffer.inputs(both), buffer.masks(both)
        return cls(
            observations=[tensor(array[: len(array) // 2]) for array in seen],
            legal=tensor(legal[:count]),
            actions=tensor(buffer.actions(decisions)),
            rewards=tensor(ahead.rewards),
            discounts=tensor(ahead.discounts),
            next_observations=[tensor(array[len(array) // 2 :]) for array in seen],
            next_legal=tensor(legal[count:]),
        )

    def split(self, count: int) -> list[Batch]:
        """This batch, cut into `count` equal batches."""
        if count == 1:
            return [self]
        seen, next_seen = (
            map(list, zip(*(part.chunk(count) for part in parts), strict=True))
            for parts in (self.observations, self.next_observations)
        )
        columns = (column.chunk(count) for column in (self.legal, self.actions, self.rewards, self.discounts))
        continues = [None] * count if self.continues is None else self.continues.chunk(count)
        rows = zip(seen, *columns, next_seen, self.next_legal.chunk(count), [None] * count, continues, strict=True)
        return [Batch(*row) for row in rows]
