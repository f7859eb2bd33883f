"""What a newcomer meets first: start-up lines, names from other libraries, reprs, and a trainer's lineup."""

import re
from importlib import metadata

import pytest
from helpers import NIM, ROOT, trainer
from typer.testing import CliRunner

import marl
from marl.cli.app import app
from marl.errors import _OTHER_LIBRARIES


@pytest.mark.parametrize(
    ("settings", "right"),
    [
        ({"lr": 0.1}, "learner.learning_rate"),
        ({"learner": {"gamma": 0.9}}, "learner.discount"),
        ({"set": ["discount=0.9"]}, "learner.discount"),
        ({"set": ["learner.num_envs=4"]}, "env.copies"),
        ({"network": {"lstm": True}}, "network.memory"),
        ({"learner": {"duelling": True}}, "learner.dueling"),
        ({"algo": "iql"}, "dqn"),
        ({"algo": "IPPO"}, "ppo"),
    ],
)
def test_a_name_from_another_library_is_answered_with_marls_own(settings, right):
    with pytest.raises(marl.MarlError, match=f"Did you mean '{right}'"):
        trainer(NIM, **settings)


def test_a_shared_section_does_not_make_settings_look_alike():
    with pytest.raises(marl.MarlError) as error:
        trainer(NIM, learner={"tau": 0.1})
    assert "Did you mean" not in str(error.value)


def test_the_settings_that_are_suggested_exist():
    known = set(re.findall(r"^\| `([\w.]+)`", (ROOT / "docs" / "settings.md").read_text(), re.MULTILINE))
    assert _OTHER_LIBRARIES["setting"].keys() <= known


def test_the_command_line_knows_its_version_and_other_libraries_flags():
    assert CliRunner().invoke(app, ["--version"]).output == f"marl {metadata.version('marl-suite')}\n"
    assert "--set learner.learning_rate=" in CliRunner().invoke(app, ["train", NIM, "--lr=0.1"]).output
    assert {"train", "Trainer", "__version__"} <= set(dir(marl))


def test_the_start_up_lines_are_short_and_mark_what_was_picked(capsys):
    run = marl.train(NIM, steps=100, workers=0, learner={"n_step": 4, "discount": 0.5}, evaluation={"games": 0})
    lines = capsys.readouterr().err.replace(str(ROOT), "").splitlines()
    assert max(map(len, lines)) <= 120
    assert re.search(r"dqn: discount=0.5, learning_rate=0.001\*,.* n_step=4\s", " ".join(lines))
    assert any(line.startswith("picked   learner.algo, ") for line in lines)
    assert max(len(repr(thing).replace(str(ROOT), "")) for thing in (run, marl.load(run))) < 80


def test_a_trainers_lineup_plays_as_its_saved_file_does():
    with trainer(NIM, steps=300) as training:
        while not training.is_done:
            training.step()
        live = training.lineup()
        live.save("saved/nim.safetensors")
        assert marl.evaluate(live, episodes=8) == marl.evaluate("saved/nim.safetensors", episodes=8)
        assert marl.match(live, "random").by_seat == marl.match("saved/nim.safetensors", "random").by_seat
        assert all(weight.requires_grad for weight in live.networks["shared"].parameters())


def test_the_example_encoder_is_shown_whole_and_is_trained():
    example = ROOT / "docs" / "examples" / "encoder.py"
    assert example.read_text() in (ROOT / "docs" / "algorithms.md").read_text()
    settings = {"network": {"encoder": f"{example}:Tower"}, "learner": {"batch_size": 8}}
    with trainer("tictactoe", steps=120, **settings) as training:
        stem = training.learners["shared"].network.encoders.parts[0].by_member[0].stem
        before = stem.weight.clone()
        while not training.is_done:
            training.step()
    assert stem.in_channels == 2
    assert not stem.weight.equal(before)
