"""Bootstrap masks (Osband et al. 2016), and a replay buffer with them for use outside marl's loop."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from marl.arrays import Array
from marl.errors import MarlError
from marl.replay.batch import Batch
from marl.replay.steps import Column


class HeadMasks:
    """Which heads train on each stored transition, packed as bits."""

    def __init__(self, storage: Callable[..., Array | Column], p: float, heads: int, rng: np.random.Generator) -> None:
        """`storage(shape, dtype)` makes room for a value of that shape for each transition."""
        self._bits, self._p, self._heads, self._rng = storage((-(-heads // 8),), np.uint8), p, heads, rng

    def draw(self, transitions: Any) -> None:
        """Draw a Bernoulli(p) mask for each head, for transitions that have just been stored."""
        self._bits[transitions] = np.packbits(self._rng.random((len(transitions), self._heads)) < self._p, axis=1)

    def __getitem__(self, transitions: Any) -> Array:
        return np.unpackbits(self._bits[transitions], axis=1, count=self._heads).view(bool)


class BootstrapBuffer:
    """The last `capacity` transitions of one agent, each with a mask for each of `ensemble_size` heads.

    A mask is drawn once, with chance `p`, when its transition is stored.

    ```python
    buffer = marl.BootstrapBuffer(capacity=10_000, p=0.5, ensemble_size=10)
    buffer.add(observation, action, reward, next_observation, terminated, legal, next_legal)
    batch = buffer.sample(1)  # batch.head_masks is [1, 10]
    ```
    """

    def __init__(self, capacity: int, p: float, ensemble_size: int, *, discount: float = 0.99, seed: int = 0) -> None:
        if capacity < 1 or ensemble_size < 1 or not 0 < p <= 1:
            raise MarlError(
                f"need capacity >= 1, 0 < p <= 1 and ensemble_size >= 1; got {capacity}, {p} and {ensemble_size}."
            )
        self._capacity, self._discount, self._rng = capacity, discount, np.random.default_rng(seed)
        self._head_masks = HeadMasks(self._storage, p, ensemble_size, self._rng)
        self._columns: dict[str, Array] = {}
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(
        self,
        observation: Any,
        action: int,
        reward: float,
        next_observation: Any,
        terminated: bool,
        legal: Any,
        next_legal: Any,
    ) -> None:
        """Store a copy of a transition. `terminated` is false for an episode that was only truncated."""
        row = {
            "observations": np.asarray(observation),
            "legal": np.asarray(legal, bool),
            "actions": np.asarray(action, np.int64),
            "rewards": np.asarray(reward, np.float32),
            "discounts": np.asarray(0 if terminated else self._discount, np.float32),
            "next_observations": np.asarray(next_observation),
            "next_legal": np.asarray(next_legal, bool),
        }
        columns = self._columns or {name: self._storage(new.shape, new.dtype) for name, new in row.items()}
        for name, new in row.items():
            held = columns[name]
            if new.shape != held.shape[1:] or not np.can_cast(new.dtype, held.dtype, "same_kind"):
                raise MarlError(
                    f"the buffer holds {name} as {held.dtype} {held.shape[1:]}, and got {new.dtype} {new.shape}."
                )
        self._columns, place = columns, self._added % self._capacity
        for name, new in row.items():
            columns[name][place] = new
        self._head_masks.draw(np.array([place]))
        self._added += 1

    def sample(self, count: int) -> Batch:
        """Draw `count` different transitions."""
        if not 0 < count <= len(self):
            raise MarlError(f"cannot sample {count} transitions from a buffer that holds {len(self)}.")
        places = self._rng.choice(len(self), count, replace=False)
        columns = {name: torch.from_numpy(column[places]) for name, column in self._columns.items()}
        return Batch(**columns, head_masks=torch.from_numpy(self._head_masks[places]))

    def _storage(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return np.zeros((self._capacity, *shape), dtype)
