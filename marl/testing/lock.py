"""A small env whose right answer is known."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

DIALS, DIGITS = 3, 4


class Lock(gymnasium.Env[Any, Any]):
    """Enter the digit shown, three times running. Only the last step pays: 1 if the lock opens.

    On each step one wrong digit is masked, and entering it raises an error.
    """

    def __init__(self) -> None:
        seen = spaces.MultiDiscrete([DIGITS, DIALS + 1, 2])
        self.observation_space = spaces.Dict(observation=seen, action_mask=spaces.MultiBinary(DIGITS))
        self.action_space = spaces.Discrete(DIGITS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start at the first dial."""
        super().reset(seed=seed)
        self._dial, self._all_right = 0, True
        return self._show(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Enter a digit."""
        if action == self._jammed:
            raise ValueError(f"the action {action} was masked")
        self._all_right &= bool(action == self._digit)
        self._dial += 1
        is_last = self._dial == DIALS
        return self._show(), float(is_last and self._all_right), is_last, False, {}

    def _show(self) -> dict[str, Any]:
        self._digit, self._jammed = self.np_random.permutation(DIGITS)[:2]
        mask = (np.arange(DIGITS) != self._jammed).astype(np.int8)
        return {"observation": np.array([self._digit, self._dial, self._all_right]), "action_mask": mask}
