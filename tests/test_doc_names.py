"""The settings, commands and links that the guides name exist."""

import re
import shlex

import pytest
import typer
from helpers import ROOT

from marl.cli.app import app

DOCS = ROOT / "docs"
GUIDES = ["arena", "coming-from", "glossary", "papers", "ppo", "runs", "selfplay", "sweeps", "teams"]
GUIDES += ["callbacks", "onnx", "recordings", "schedules", "search", "study"]


@pytest.fixture(params=GUIDES)
def text(request):
    return (DOCS / f"{request.param}.md").read_text()


def test_settings_exist(text):
    known = set(re.findall(r"^\| `([\w.]+)`", (DOCS / "settings.md").read_text(), re.MULTILINE))
    sections = "|".join({key.partition(".")[0] for key in known if "." in key})
    prose = re.sub(r"```python.*?```", "", text, flags=re.DOTALL)
    assert set(re.findall(rf"[` ]((?:{sections})\.(?!md|safetensors|state\()\w+)", prose)) <= known


def test_commands_and_their_flags_exist(text):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"(?:`|^)marl ([a-z]+[^`\n]*)", text, re.MULTILINE):
        name, *words = shlex.split(line)
        flags = {flag for option in commands[name].params for flag in option.opts}
        assert {word for word in words if word.startswith("--")} <= flags


def test_links_lead_to_headings(text):
    for page, anchor in re.findall(r"\]\(([\w-]+\.md)(?:#([\w-]+))?\)", text):
        headings = re.findall(r"^#+ (.*)", (DOCS / page).read_text(), re.MULTILINE)
        assert not anchor or anchor in {re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings}
