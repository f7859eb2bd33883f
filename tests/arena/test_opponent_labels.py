"""Opponents whose folders have the same name stay apart in sweeps and reports."""

from helpers import NIM, train

import marl
from marl.matches.players import short_names


def test_labels_take_as_many_parents_as_they_need():
    assert short_names(["x/a/best", "random"]) == {"x/a/best": "best", "random": "random"}
    assert [*short_names(["x/a/best", "x/b/best", "x/b/best/"]).values()] == ["a/best", "b/best", "b/best"]


def test_a_sweep_and_its_report_show_both_opponents():
    opponents = [str(train(NIM, steps=64, seed=seed, out=f"{name}/best").path) for seed, name in enumerate("ab")]
    evaluation = {"opponents": opponents, "games": 2}
    result = marl.sweep(NIM, seeds=1, steps=64, games=2, evaluation=evaluation, selfplay={"snapshots": 1}, quiet=True)
    page = (result.path / "report.html").read_text()
    for label in ("a/best", "b/best"):
        assert f"score against {label}" in result.standings[0].figures
        assert f'alt="Score against {label}"' in page
