"""The worked study and the examples on its neighbouring pages run."""

import runpy
from pathlib import Path

import pytest
from helpers import ROOT
from test_docs import DOCS, blocks

import marl


def test_the_worked_study_at_a_very_small_size():
    script = runpy.run_path(str(DOCS / "examples" / "pricing_study.py"), run_name="pricing_study")
    prices = script["study"]("study", steps=240, games=2)
    assert prices.shape == (3, 3, 2)
    assert ((prices >= 1) & (prices <= 3)).all()
    assert Path("study/prices.png").read_bytes().startswith(b"\x89PNG")
    assert marl.load("study/seed-2").algos == {"shop_0": "dqn", "shop_1": "ppo"}


@pytest.mark.parametrize("page", ["callbacks.md", "metrics.md", "recordings.md", "schedules.md"])
def test_the_python_example_runs(page):
    Path("envs").symlink_to(ROOT / "envs")
    (example,) = blocks(page, "python")
    exec(example, {"__name__": "example"})
    assert list(Path("runs").glob("*/policy.safetensors"))
