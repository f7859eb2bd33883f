"""The user's own code at the events of a run: episodes, evaluations, records of the logs and checkpoints."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from marl.errors import MarlError, brief, user_code
from marl.policies.lineup import Lineup
from marl.store import code
from marl.store.run_folder import RunFolder
from marl.store.tensors import encode_state
from marl.training.metrics import Means
from marl.training.trainer import Trainer

_RESERVED = ("step", "seconds", "updates", "steps_per_second", "curriculum/stage")


class RunControl:
    """What a callback can do with the run that calls it."""

    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self.trainer, self.path, self._folder = trainer, folder.path, folder
        self.logged = Means()
        self.evaluated: Lineup | None = None
        """Within `on_evaluation`, the policies that were evaluated. Training has moved on from them."""
        self.wants_checkpoint = False
        self.stopped_by = ""

    @property
    def step(self) -> int:
        """The env steps so far."""
        return self.trainer.clock.step

    def log(self, metrics: Mapping[str, float]) -> None:
        """Add numbers to the next record of the logs. Several values of one name are averaged."""
        for name in metrics:
            if not isinstance(name, str) or name in _RESERVED or name.startswith("eval/"):
                raise MarlError(f"a callback cannot log under the name {name!r}. Choose another.")
        self.logged.add({name: float(value) for name, value in metrics.items()})

    def save(self, name: str) -> Path:
        """Write the policies to `saved/NAME.safetensors` in the run folder: the evaluated ones, or else the live."""
        if not re.fullmatch(r"\w[\w.=,+-]*", name):
            raise MarlError(f"the name of a saved policy should be a plain file name, and {name!r} is not.")
        (self.evaluated or self.trainer.lineup()).save(path := self._folder.saved(name))
        return path

    def checkpoint(self) -> None:
        """Have a checkpoint written before the next step."""
        self.wants_checkpoint = True

    def stop(self, reason: str = "a callback") -> None:
        """End the run before the next step, as if its budget were spent."""
        self.stopped_by = self.stopped_by or str(reason) or "a callback"


class Callback:
    """Subclass this, and override the events that you need. They all run in the training process, between steps."""

    def on_start(self, run: RunControl) -> None:
        """Called at each launch, after any `restore`."""

    def on_episode(self, run: RunControl, metrics: dict[str, float]) -> None:
        """Called for each training episode, with its `return`, `episode_steps` and `info/NAME`, also for each agent."""

    def on_evaluation(self, run: RunControl, metrics: dict[str, float]) -> None:
        """Called with the `eval/` metrics of each evaluation, the final one too."""

    def on_log(self, run: RunControl, metrics: dict[str, Any]) -> None:
        """Called with each record that has been written to the logs."""

    def on_checkpoint(self, run: RunControl) -> None:
        """Called after a checkpoint and the policy file have been written."""

    def on_end(self, run: RunControl) -> None:
        """Called when the launch ends, for whatever reason."""

    def state(self) -> dict[str, Any]:
        """Numbers, text, arrays and tensors for the checkpoint, in any nesting of dicts and lists."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave. By default, each entry becomes an attribute."""
        vars(self).update(state)


def load_callback(reference: str) -> Callback:
    """The callback that a reference names: an instance, or a class that is built with no arguments."""
    try:
        found = code.load(reference)
    except MarlError as error:
        advice = " Pass it again, as in marl.resume(run, callbacks=[...])." if "<" in reference else ""
        raise type(error)(f"{error}{advice}") from None
    if isinstance(found, type) and issubclass(found, Callback):
        with user_code(f"the callback {reference}"):
            return found()
    if not isinstance(found, Callback):
        raise MarlError(f"a callback is a subclass of marl.Callback or an instance of one, and {brief(found)} is not.")
    return found


class Callbacks:
    """A run's callbacks, which are called in order. Each is known by its class, so its state finds it on resuming."""

    def __init__(self, callbacks: Sequence[Callback], run: RunControl, saved: Mapping[str, Any]) -> None:
        self._run, self._callbacks, seen = run, dict[str, Callback](), Counter[str]()
        for callback in callbacks:
            seen[name := type(callback).__name__] += 1
            self._callbacks[name if seen[name] == 1 else f"{name} {seen[name]}"] = callback
        self.wants_episodes = any(type(own).on_episode is not Callback.on_episode for own in callbacks)
        for name in filter(saved.__contains__, self._callbacks):
            with user_code(f"the callback {name}"):
                self._callbacks[name].restore(saved[name])

    def call(self, event: str, *metrics: Mapping[str, Any]) -> None:
        """Call a method of each callback, with a copy of any metrics."""
        for name, callback in self._callbacks.items():
            with user_code(f"the callback {name}"):
                getattr(callback, event)(self._run, *map(dict, metrics))

    def state(self) -> dict[str, Any]:
        """The state of each callback that has one."""
        states: dict[str, Any] = {}
        for name, callback in self._callbacks.items():
            with user_code(f"saving the state of the callback {name}"):
                if state := callback.state():
                    encode_state("checkpoint", state)  # What cannot be saved is blamed on the callback.
                    states[name] = state
        return states
