"""metrics.jsonl and TensorBoard, which hold the same metrics."""

import json
import time
from contextlib import suppress
from math import isfinite
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from marl.store.files import writing
from marl.store.run_folder import RunFolder


class Logs:
    """Appends to a run's logs. TensorBoard hides what a killed process logged after `step`."""

    def __init__(self, folder: RunFolder, step: int) -> None:
        self._folder = folder
        with writing(self._folder.metrics):
            self._lines = folder.metrics.open("a", encoding="utf-8", buffering=1)
            # SummaryWriter's thread would hang its owner once it had met a full disk.
            self._events = (folder.path / f"events.out.tfevents.{time.time():.6f}.marl").open("wb")
            self._board = RecordWriter(self._events)
            self._add(file_version="brain.Event:2")
            self._add(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, metrics: dict[str, Any]) -> None:
        """Log one record, and flush it."""
        finite = {key: value for key, value in metrics.items() if key == "updates" or isfinite(value)}
        with writing(self._folder.metrics):
            self._lines.write(json.dumps(finite) + "\n")
            step, updates = finite.pop("step"), finite.pop("updates")
            scalars = finite | {f"updates/{name}": count for name, count in updates.items()}
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
            self._add(step=step, summary=Summary(value=values))

    def close(self) -> None:
        """Close both log files."""
        for file in (self._lines, self._events):
            with suppress(OSError):  # A write that failed has been reported.
                file.close()

    def _add(self, **event: Any) -> None:
        self._board.write(Event(wall_time=time.time(), **event).SerializeToString())
        self._board.flush()
