"""Stops a run as Ctrl-C would, at a chosen step."""

import signal
from contextlib import contextmanager

import pytest

from marl.runs.supervisor import Interrupted
from marl.training.trainer import Trainer


@contextmanager
def stopped_at(step):
    take_step = Trainer.step

    def step_and_signal(self):
        episodes = take_step(self)
        if self.clock.step >= step:
            signal.raise_signal(signal.SIGINT)
        return episodes

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "step", step_and_signal)
        with pytest.raises(Interrupted):
            yield
