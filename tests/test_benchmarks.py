"""The benchmark runner trains, judges and records, and the docs show what it recorded."""

import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from helpers import ROOT

TINY_CASE = """
[tiny]
about = "A tiny case"
table = "teams"
env = "envs/two_step.py"
flags = "--algo vdn --workers 0 --set evaluation.games=0"
steps = "200"
judge = { name = "returns", episodes = 1 }
at_least.return = 9
"""


@pytest.fixture
def benchmarks(monkeypatch):
    """A function that imports a module of benchmarks/, as its scripts do."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


@pytest.fixture
def checkout():
    """A copy of the benchmarks and their pages, with one more case, in which a test may record."""
    root = Path("checkout").resolve()
    for folder in ("benchmarks", "envs", "docs"):
        shutil.copytree(ROOT / folder, root / folder, ignore=shutil.ignore_patterns(".venv", "*.png", "*.gif"))
    shutil.copy(ROOT / "pyproject.toml", root)
    with (root / "benchmarks/cases.toml").open("a") as cases:
        cases.write(TINY_CASE)
    return root


def recorded(checkout):
    return json.loads((checkout / "benchmarks/results.json").read_text())


def test_the_tables_in_the_docs_are_current(benchmarks):
    for page, text in benchmarks("results").pages().items():
        assert page.read_text() == text, "run `python benchmarks/results.py`"


def test_every_case_names_a_judge_and_files_that_exist(benchmarks):
    cases = benchmarks("learning.cases")
    for case in cases.read_cases().values():
        assert callable(getattr(benchmarks("learning.judges"), case.judge["name"]))
        assert bool(case.env) != bool(case.player)
        for name in [case.env, *(opponent.get("player", "") for opponent in case.judge.get("opponents", []))]:
            assert ".py" not in name or Path(cases.located(name).partition(":")[0]).exists()


def test_a_target_is_met_only_if_every_run_keeps_every_bound(benchmarks):
    case = benchmarks("learning.cases").Case("", "", "", {}, at_least={"wins": 2}, at_most={"losses": 0})

    def is_met(**second):
        return case.is_met([{"figures": {"wins": 2, "losses": 0}}, {"figures": second}])

    assert is_met(wins=3, losses=0)
    assert not is_met(wins=1, losses=0)
    assert not is_met(wins=3, losses=1)
    assert not is_met(wins=3, losses=None)
    assert not is_met(wins=3)


def test_an_entry_of_other_settings_is_not_shown(benchmarks):
    make, current_entry = benchmarks("learning.cases").Case, benchmarks("results").current_entry
    before, after = (make("case", "", "", {}, env="pong", minutes=minutes) for minutes in (1, 2))
    entries = {"case": {"recipe": before.recipe}}
    assert current_entry(before, entries)
    assert current_entry(after, entries) is None


def test_accepting_every_customer_earns_the_known_rate(benchmarks):
    assert round(benchmarks("learning.judges").exact_reward_rate(lambda free, customer: True), 3) == 2.181


@pytest.mark.parametrize(
    ("flags", "is_recorded"),
    [
        ("", True),
        ("--out new", True),
        ("--out used", False),
        ("--seeds 7", False),
        ("--steps 100", False),
        ("--minutes 1", False),
        ("--games 2", False),
        ("--algo dqn", False),
    ],
)
def test_a_case_is_recorded_only_with_its_own_settings(benchmarks, monkeypatch, flags, is_recorded):
    learn, records = benchmarks("learn"), []
    Path("used/cartpole").mkdir(parents=True)
    monkeypatch.setattr(learn, "measure", lambda *_: [{"seed": None, "figures": {"return": 500.0}}])
    monkeypatch.setattr(learn.results, "record", lambda *arguments: records.append(arguments))
    monkeypatch.setattr(sys, "argv", ["learn.py", "cartpole", *flags.split()])
    learn.main()
    assert len(records) == is_recorded


def test_a_tiny_case_is_trained_judged_recorded_and_shown(checkout):
    before = recorded(checkout)
    subprocess.run([sys.executable, checkout / "benchmarks/learn.py", "tiny", "--out", "kept"], check=True)
    assert 'algo = "vdn"' in Path("kept/tiny/seed-0/config.toml").read_text()
    after = recorded(checkout)
    entry = after["learning"].pop("tiny")
    (run,) = entry["runs"]
    assert after == before
    assert entry["met"] is False
    assert run["steps"] == 200
    assert run["figures"]["return"] in (0, 1, 7, 8)
    (row,) = [line for line in (checkout / "docs/results.md").read_text().splitlines() if "`tiny`" in line]
    assert "≥ 9: **missed**" in row
    assert entry["machine"] in row


def test_processes_that_record_side_by_side_lose_nothing(checkout):
    script = """
import sys, results
entry = results.read()["peers-with-bf16"]["pong-dqn"]
for number in range(15):
    results.record("peers-with-bf16", f"{sys.argv[1]}{number}", entry | {"work": "Added"})
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, name], cwd=checkout / "benchmarks") for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert (checkout / "docs/speed.md").read_text().count("| Added |") == 30
