"""metrics.jsonl and TensorBoard, which hold the same figures."""

import json
from math import isfinite
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from marl.store.run_folder import RunFolder


class Logs:
    """Appends to a run's logs. TensorBoard hides what a killed process logged after `step`."""

    def __init__(self, folder: RunFolder, step: int) -> None:
        self._lines = folder.metrics.open("a", encoding="utf-8", buffering=1)
        self._board = SummaryWriter(str(folder.path), purge_step=step + 1, flush_secs=10)

    def write(self, metrics: dict[str, Any]) -> None:
        """Log one record."""
        finite = {key: value for key, value in metrics.items() if key == "updates" or isfinite(value)}
        self._lines.write(json.dumps(finite) + "\n")
        step, updates = finite.pop("step"), finite.pop("updates")
        for key, value in (finite | {f"updates/{name}": count for name, count in updates.items()}).items():
            self._board.add_scalar(key, value, step)

    def close(self) -> None:
        """Flush both."""
        self._lines.close()
        self._board.close()
