"""A run that is stopped, killed or damaged goes on to the weights of an unbroken one."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest
import torch
import toy_envs
from helpers import KUHN, NIM, RENDEZVOUS, TWO_LOOPS, logged, train, trainer, weights

import marl
from marl.store.run_folder import RunFolder
from marl.store.tensors import load_state
from marl.training import checkpoints
from marl.training.trainer import Trainer
from marl.vector import sub_env as copy

SMALL = {"network.layers": [16], "learner.batch_size": 16, "env.copies": 4}
REPLAY = SMALL | {"learner.replay_steps": 120, "learner.learning_starts": 20, "learner.update_every": 6}
POOL = {"selfplay.latest_share": 0.3, "selfplay.pool_size": 3}
PONG = REPLAY | POOL | {"env.episode_steps": 90, "env.copies": 2}


class Killed(BaseException):
    """Stands for a SIGKILL: nothing is saved."""


def killed_after(steps, monkeypatch, start):
    """Runs `start` with a checkpoint every 7 steps of the vector, and kills it. Returns whether it had to."""
    calls, step = itertools.count(1), Trainer.step

    def step_or_die(self):
        if (count := next(calls)) > steps:
            raise Killed
        self.budget._seconds_before += 100 * (count % 7 == 0)
        return step(self)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", step_or_die)
        try:
            assert start().notes == []
        except Killed:
            return True
    return False


@pytest.mark.parametrize(
    ("target", "algo", "settings"),
    [
        (NIM, "dqn", REPLAY | POOL | {"selfplay.schedule": "league", "selfplay.exploiter_share": 0.4}),
        (NIM, "rainbow", REPLAY | {"mapping.mode": "per-agent", "mapping.rotate": True}),
        (NIM, "bootstrap", REPLAY | {"mapping.fixed.player_1": "random", "learner.prioritized": True}),
        (KUHN, "dqn", REPLAY | {"selfplay.schedule": "psro", "selfplay.snapshots": 4, "selfplay.payoff_games": 4}),
        (RENDEZVOUS, "pqn", SMALL | {"learner.center_rewards": True}),
        (toy_envs.Hatchery, "central-dqn", REPLAY | {"mapping.teams": {"some": ["chick#0", "chick#1"]}}),
        (toy_envs.Parade, "branching", REPLAY),
        (toy_envs.Parade, "vdn", REPLAY | {"pipeline.frame_stack": 3}),
        ("simple_spread", "qmix", REPLAY | {"pipeline.sticky_actions": 0.2}),
        (toy_envs.Archery, "ppo", SMALL),
        (toy_envs.Hands, "ppo", SMALL | POOL),
        ("hanabi", "dqn", REPLAY),
        ("tictactoe", "mappo", SMALL | POOL),
        (TWO_LOOPS, "apo", SMALL),
        ("pong", "dqn", PONG | {"learner.handicap": True, "pipeline.max_pool": True}),
        ("pong-doubles", "branching", PONG),
    ],
)
def test_killing_and_resuming_changes_no_bit(target, algo, settings, monkeypatch):
    monkeypatch.setattr(copy, "_STEPS_BETWEEN_SEEDS", 30)
    monkeypatch.setattr(checkpoints, "_LARGEST_PIECE", 2000)
    unbroken = train(target, algo=algo, steps=440, set=settings)
    assert killed_after(40, monkeypatch, lambda: train(unbroken.path / "config.toml", out="run"))
    while killed_after(45, monkeypatch, lambda: marl.resume("run", quiet=True)):
        pass
    assert torch.equal(weights("run"), weights(unbroken))
    steps = [record["step"] for record in logged("run")]
    assert steps == sorted(set(steps))
    assert logged("run")[-1]["episodes"] == logged(unbroken)[-1]["episodes"]


@pytest.fixture
def stopped(monkeypatch):
    """A run that was killed with two checkpoints, and the weights that it should end with."""
    unbroken = train(NIM, steps=200, set=REPLAY | POOL)
    assert killed_after(30, monkeypatch, lambda: train(unbroken.path / "config.toml", out="run"))
    return RunFolder(Path("run")), weights(unbroken)


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("what", ["checkpoint", "torn"])
def test_after_damage_the_checkpoint_before_is_used(stopped, what):
    run, expected = stopped
    if what == "torn":
        run.checkpoint.write_bytes(run.checkpoint.read_bytes()[:999])
    else:
        flip_a_bit(run.checkpoint)
    (note,) = marl.resume(run.path, workers=2, quiet=True).notes
    assert "is damaged" in note
    assert "before, at step 84" in note
    assert torch.equal(weights(run.path), expected)


def test_a_run_killed_before_any_checkpoint_starts_again(stopped):
    run, expected = stopped
    for file in (run.checkpoint, run.earlier_checkpoint, run.policy):
        file.unlink()
    assert torch.equal(weights(marl.resume(run.path, quiet=True)), expected)


def test_without_its_replay_a_run_goes_on_and_says_so(stopped):
    shutil.rmtree(stopped[0].path / "replay")
    run = marl.resume("run", quiet=True)
    assert run.finished
    assert "fills anew" in run.notes[-1]
    assert marl.resume("run", steps=240, quiet=True).notes == []


def test_a_damaged_snapshot_leaves_the_pool_and_a_damaged_policy_is_written_again():
    run = RunFolder(train(NIM, steps=200, set=REPLAY).path)
    expected = weights(run.path)
    for file in (run.snapshot(200), run.policy):
        flip_a_bit(file)
    (note,) = marl.resume(run.path, quiet=True).notes
    assert "200.safetensors is damaged" in note
    assert torch.equal(weights(run.path), expected)


def test_a_full_disk_keeps_the_last_good_checkpoint(stopped, monkeypatch):
    def fail(descriptor):
        if "checkpoint" in Path(f"/proc/self/fd/{descriptor}").resolve().name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run, expected = stopped
    before = run.checkpoint.read_bytes(), sorted(run.piece_numbers())
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        with pytest.raises(marl.MarlError, match="No space left"):
            marl.resume(run.path, quiet=True)
    assert (run.checkpoint.read_bytes(), sorted(run.piece_numbers())) == before
    assert torch.equal(weights(marl.resume(run.path, quiet=True)), expected)


def test_a_checkpoint_writes_only_what_is_new_and_old_pieces_go(monkeypatch):
    settings = {"learner.replay_steps": 280, "learner.learning_starts": 10**6, "env.copies": 4}
    killed_after(500, monkeypatch, lambda: train(toy_envs.Signal, steps=9999, set=settings, out="run"))
    run = RunFolder(Path("run"))
    assert {len(load_state(run.piece(number), "replay")["frames"]) for number in run.piece_numbers()} == {7 * 4 * 2}
    assert len(run.piece_numbers()) <= 8


class Unseeded(toy_envs.Toy):
    def observe(self, agent):
        return os.urandom(1)[0] * self.sees.high / 256


@pytest.mark.parametrize("target", [Unseeded, TWO_LOOPS])
def test_envs_that_cannot_be_brought_back_start_anew_and_the_user_is_told(target, monkeypatch):
    monkeypatch.setattr(copy, "LONGEST_JOURNAL", 20)
    run = marl.resume(train(target, steps=100, set=REPLAY), steps=200, quiet=True)
    assert run.finished
    assert "env copies start new episodes" in run.notes[0]


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        (toy_envs.Fragile, {"env.kwargs.how": "nan"}, "reward that is NaN or infinite, to 'a'"),
        (toy_envs.Fragile, {"env.kwargs.how": "blind"}, "observation that holds NaN or infinity, to 'a'"),
        (toy_envs.Duel, {"pipeline.reward_scale": 1e30}, "loss of dqn, or its gradient, became NaN or infinite"),
    ],
)
def test_a_nan_stops_the_run_names_its_source_and_leaves_good_weights(target, settings, message):
    with pytest.raises(marl.MarlError, match=message):
        train(target, steps=4000, out="run", set=REPLAY | {"env.copies": 1} | settings)
    assert weights("run").isfinite().all()


@pytest.mark.parametrize(
    "setting",
    [
        "env.copies=1e10",
        "learner.replay_steps=1e12",
        "learner.batch_size=1e10",
        "network.layers=[999999,999999]",
        "network.filters=[[999999,3,1],[999999,3,1]]",
    ],
)
def test_settings_that_cannot_fit_in_memory_are_refused_with_the_size(setting):
    with pytest.raises(marl.MarlError, match=rf"need at least [\d,.]+ GB.*{setting.partition('=')[0]}"):
        trainer(NIM, set=[setting])


def test_the_newest_weights_stay_when_a_piece_of_replay_is_lost(stopped):
    run, before = stopped[0], weights(stopped[0].path)
    flip_a_bit(run.piece(max(run.piece_numbers())))
    with pytest.raises(marl.MarlError, match="has made 112 steps"):
        marl.resume(run.path, steps=100)
    resumed = marl.resume(run.path, steps=116, quiet=True)  # Too few for the replay to refill.
    assert "is damaged" in resumed.notes[0]
    assert torch.equal(weights(run.path), before)


def test_deleting_the_replay_again_and_again_never_rolls_a_finished_run_back():
    run = RunFolder(train(NIM, steps=200, set=REPLAY).path)
    for steps in (300, 400):
        shutil.rmtree(run.replay)
        policy = run.policy.read_bytes()
        assert (marl.resume(run.path, quiet=True).step, run.policy.read_bytes()) == (steps - 100, policy)
        marl.resume(run.path, steps=steps, quiet=True)


def test_the_policy_file_wins_over_an_older_checkpoint_that_cannot_lead_to_it():
    run = RunFolder(train(NIM, steps=200, set=REPLAY).path)
    expected = weights(run.path)
    flip_a_bit(run.checkpoint)
    shutil.rmtree(run.replay)
    assert marl.resume(run.path, quiet=True).step == 200
    assert torch.equal(weights(run.path), expected)


def test_extending_a_run_keeps_the_snapshots_that_it_had():
    run = RunFolder(train(NIM, steps=400, set=REPLAY).path)
    before = run.snapshot_steps()
    for steps in (1200, 2400):
        marl.resume(run.path, steps=steps, quiet=True)
    assert run.snapshot_steps()[:20] == before


def test_a_damaged_snapshot_or_log_line_blocks_nothing(caplog):
    run = RunFolder(train(NIM, steps=200, selfplay={"snapshots": 4}, evaluation={"games": 2}).path)
    flip_a_bit(run.snapshot(100))
    with run.metrics.open("ab") as log:
        log.write(b'7\n[]\n{"step": "x"}\n{}\n\xff\x00\n{"step": 1, "seconds": 1, "eval/return": 2}\n')
    assert marl.load(f"{run.path}@best").step != 100
    assert "100.safetensors is damaged" in caplog.text
    assert len(marl.tournament(run.path, games=2, quiet=True).players) == 3
    assert not any("damaged" in note for note in marl.report(run.path, games=2).notes)
    assert marl.resume(run.path, steps=240, quiet=True).finished
