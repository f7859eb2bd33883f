"""The whole batch of an on-policy learner, and the functions that change it before advantages are computed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from marl.arrays import Array
from marl.errors import MarlError, user_code
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices

_CHANGEABLE = ("rewards", "discounts", "values", "next_values")


@dataclass
class WholeBatch:
    """One policy's decisions in a rollout, from every env copy of every worker, in the order of each seat's trajectory.

    A transform may change `rewards`, `discounts`, `values` and `next_values`, in place or by assigning to them.
    """

    rewards: Array
    """The rewards, after clipping and scaling."""
    discounts: Array
    """Zero where the episode terminated, and not where it was only truncated."""
    values: Array
    next_values: Array
    continues: Array
    """Whether the next row is the same seat's next decision in the same episode."""
    actions: Array
    copies: Array
    """The env copy of each decision."""
    agents: Array
    """The place of each decision's seat in its copy."""
    _buffer: TrajectoryBuffer = field(repr=False)
    _decisions: StepIndices = field(repr=False)

    def __len__(self) -> int:
        return len(self._decisions)

    @property
    def observations(self) -> list[Array]:
        """The network's inputs."""
        return self._buffer.observations(self._decisions)


type Transform = Callable[[WholeBatch], WholeBatch | None]


def apply(transforms: Iterable[tuple[str, Transform]], batch: WholeBatch) -> WholeBatch:
    """Pass the batch through named transforms. One that returns nothing has changed it in place."""
    count = len(batch)
    for name, transform in transforms:
        with user_code(f"the transform {name}"):
            changed = transform(batch)
            batch = batch if changed is None else changed
            if not isinstance(batch, WholeBatch):
                raise MarlError(f"the transform {name} should return the batch or nothing, not {type(batch).__name__}.")
            for key in _CHANGEABLE:
                setattr(batch, key, column := np.array(getattr(batch, key), np.float32))
                if column.shape != (count,) or not np.isfinite(column).all():
                    raise MarlError(f"after the transform {name}, batch.{key} is not {count} finite numbers.")
    return batch
