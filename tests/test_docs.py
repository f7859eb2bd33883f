"""The docs' examples run, and their generated parts are current."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, cli

DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_settings_page_is_current():
    assert (DOCS / "settings.md").read_text() == runpy.run_path(str(DOCS / "generate_settings.py"))["page"](), (
        "run `make docs`"
    )


def test_the_page_on_adding_an_env_works_as_written():
    Path("guess.py").write_text(blocks("envs.md", "python")[0])
    for command in blocks("envs.md", "sh")[0].splitlines():
        result = json.loads(cli(*shlex.split(command)[1:], "--json").stdout)
    assert [own["mean"] for own in result["returns"].values()] == [1, 1]


def test_the_guide_shows_the_tested_algorithm_in_under_80_lines():
    source = (DOCS / "examples" / "munchausen.py").read_text()
    assert source in blocks("algorithms.md", "python")
    assert len(source.splitlines()) < 80


@pytest.mark.parametrize(
    "page",
    ["algorithms.md", "runs.md", "selfplay.md", "teams.md", "ppo.md", "sweeps.md", "memory.md", "onnx.md"],
)
def test_python_examples_run(page):
    Path("envs").symlink_to(ROOT / "envs")
    examples = [block for block in blocks(page, "python") if "import marl\n" in block]
    assert examples
    for example in examples:
        exec(example, {"__name__": "example"})
