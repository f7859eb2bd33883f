"""Policies and runs of format 3 read observations as they did when they were trained."""

import shutil

from helpers import ROOT, train

import marl


def test_the_layout_rule_and_the_scaling_stay_through_loading_resuming_and_init():
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-3", "run")
    old = marl.load("run")
    marl.resume("run", steps=220, quiet=True)
    train(old.env.id, init="run", out="next", steps=20)
    for lineup in (old, marl.load("run"), marl.load("next")):
        assert (lineup.pipeline.channels, lineup.network.rescale) == ("square", False)
