"""Tests for the example algorithm."""

from math import log
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from munchausen import MunchausenSettings, munchausen_targets

from marl.testing import LearnerContract


class TestMunchausen(LearnerContract):
    algo = f"{Path(__file__).with_name('munchausen.py')}:Munchausen"


def test_target_worked_out_by_hand():
    legal = torch.tensor([[True, True, False]])  # The illegal action's high value is a decoy.
    batch = SimpleNamespace(
        actions=torch.tensor([0]),
        rewards=torch.tensor([1.0]),
        discounts=torch.tensor([0.5]),
        legal=legal,
        next_legal=legal,
    )
    settings = MunchausenSettings(algo="munchausen", temperature=1, bonus_scale=0.9)
    targets = munchausen_targets(torch.tensor([[0.0, 0, 9]]), torch.tensor([[2.0, 2, 9]]), batch, settings)
    assert targets.item() == pytest.approx(1 + 0.9 * log(1 / 2) + 0.5 * (2 + log(2)))
