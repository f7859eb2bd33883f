"""Recorded play: what is saved, and what is learned from it."""

import io
import json
import shutil
from math import log
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
import toy_envs
from gymnasium import spaces
from helpers import NIM, play, spec_for, train, trainer, transitions, weights
from hypothesis import given
from hypothesis import strategies as st
from stopping import stopped_at
from typer.testing import CliRunner

import marl
from marl.arena.exhibition import Exhibition, QuitGame
from marl.cli.app import app
from marl.env.games import ACTING, AgentStep
from marl.learners.bc import cloning_losses
from marl.learners.cql import conservative_gaps
from marl.matches.conditions import PlayOptions, conditions_for
from marl.matches.episodes import saving
from marl.policies.player_spec import PlayerSpec
from marl.recordings.trajectory import TrajectoryBuilder
from marl.spaces.codec import ActionCodec
from marl.spaces.seat_spaces import AgentSpaces

SMALL = {"network.layers": [16], "learner.batch_size": 32, "learner.learning_rate": 0.02}


class Detour(toy_envs.Toy):
    """Action 0 ends at once with 0.5. Action 1 leads to a room where action 1 earns 1, and any other -2."""

    possible_agents, does = ["a"], spaces.Discrete(3)

    def reward(self, agent, actions):
        return [[0.5, 0, -1], [-2, 1, -2]][self.clock - 1][actions[agent]]

    def dies(self, agent, actions):
        return self.clock == 2 or actions[agent] != 1


def first(observation, info):
    return 0


def last(observation, info):
    return 2


def record_loop(env, act, episodes=1, path="games", **options):
    """Play a parallel env in a loop of our own."""
    env = marl.save_episodes(env, path, **options)
    for seed in range(episodes):
        seen, _ = env.reset(seed=seed)
        while env.agents:
            seen, *_ = env.step({agent: act(seen[agent]) for agent in env.agents})
    env.close()


def summary(path):
    """Each agent's turns in the first episode, as plain values."""
    return {
        own.agent: [json.dumps(turn, default=np.ndarray.tolist) for turn in own.turns()]
        for own in marl.Recording(path).trajectories
        if own.episode == 0
    }


def test_the_losses_on_numbers_worked_out_by_hand():
    values = torch.tensor([[log(1), log(3), 99.0], [log(1), log(3), log(4)]])
    legal, actions = torch.tensor([[True, True, False]] * 2), torch.tensor([0, 2])  # The second was illegal.
    assert conservative_gaps(values, legal, actions).tolist() == pytest.approx([log(4), log(2)])
    losses = cloning_losses(values[:, None], legal[:, None], actions[:, None], None)
    assert losses.tolist() == pytest.approx([log(4), log(2)])


@given(st.integers(0, 999), st.booleans())
def test_composite_observations_masks_and_actions_come_back_as_they_were(seed, is_continuous):
    parts = {"go": spaces.Discrete(3, start=-1), "arms": spaces.Tuple([spaces.MultiDiscrete([2, 4], start=[0, 5])])}
    does = spaces.Dict(parts | ({"aim": spaces.Box(-2, 3, (2,))} if is_continuous else {}), seed=seed)
    sees = spaces.Dict(dict(toy_envs.Signal.sees), seed=seed)
    observation, action, own = sees.sample(), does.sample(), AgentSpaces.of(sees, does)
    mask = {"go": np.array([1, seed % 2, 0]), "arms": ((np.array([0, 1]), np.array([1, 0, 0, 1])),), "aim": None}
    builder = TrajectoryBuilder("a", own)
    builder.see(0, AgentStep(0, ACTING, 0.0, observation, None, {"action_mask": mask}))
    builder.act(action)
    builder.see(1, AgentStep(0, ACTING, 0.25, observation))
    turn, end = builder.build().turns()
    assert all(np.array_equal(leaf.pick(turn.observation), leaf.pick(observation)) for leaf in own.leaves)
    codec = ActionCodec(own.actions, "branches")
    assert np.array_equal(codec.encode(turn.action), codec.encode(action))
    assert np.array_equal(codec.legal(turn.mask), codec.legal(mask))
    assert (end.status, end.reward, end.mask, end.action) == (3, 0.25, None, None)


@pytest.mark.parametrize("env", [toy_envs.Parade, toy_envs.Hatchery, toy_envs.Relay])
def test_a_loop_of_ones_own_records_what_a_match_does(env):
    marl.match(first, first, env=env, games=1, save_episodes="matched")
    if env is toy_envs.Relay:
        wrapped = marl.save_episodes(env(), "games")
        wrapped.reset()
        for _ in wrapped.agent_iter():
            wrapped.step(None if any(wrapped.last()[2:4]) else 0)
        del wrapped  # It is never closed.
    else:
        record_loop(env(), lambda seen: 0)
    assert summary("games") == summary("matched")


def test_env_workers_record_the_same():
    for workers in (0, 1):
        marl.match("random", "random", env=NIM, games=2, workers=workers, save_episodes=f"games-{workers}")
    assert summary("games-0") == summary("games-1") != {}


def test_the_env_that_a_recording_names_needs_trust_and_can_be_done_without():
    Path("stranger.py").write_text("open('ran', 'w').close()")
    record_loop(toy_envs.Duel(), lambda seen: 0)
    with np.load(file := Path("games/episodes-000000.npz")) as arrays:
        about = json.loads(arrays["about"].item())
        about["source"]["env"]["id"] = str(Path("stranger.py").absolute())
        np.savez(file, **dict(arrays) | {"about": json.dumps(about)})
    with pytest.raises(marl.MarlError, match="--trust"):
        train(None, data="games", steps=2)
    assert marl.train(data="games", steps=2, set=["env.id="], quiet=True).updates == {"shared": 2}
    assert not Path("ran").exists()


def test_a_gymnasium_episode_that_is_left_is_truncated():
    with marl.save_episodes(gymnasium.make("CartPole-v1"), "games") as env:
        seen = [env.reset(seed=0)[0], env.step(1)[0]]
    (trajectory,) = marl.Recording("games").trajectories
    assert [(turn.status, turn.reward, turn.action) for turn in trajectory.turns()] == [(1, 0, 1), (3, 1, None)]
    assert np.array_equal([turn.observation for turn in trajectory.turns()], seen)


def test_learners_get_from_a_recording_what_they_would_from_play():
    """Agents die and arrive in this env, and each has its own policy."""
    marl.match(first, first, env=toy_envs.Parade, games=1, save_episodes="games")
    steps = max(own.table["step"][-1] for own in marl.Recording("games").trajectories)
    buffer, decisions, _ = play(spec_for(toy_envs.Parade, {"frame_stack": 2}), steps)
    settings = {"mapping": "per-agent", "pipeline": {"frame_stack": 2, "reward_scale": 1}}
    with trainer(None, data="games", algo="cql", **settings) as training:
        for agent, learner in training.learners.items():
            drawn = transitions(training.buffer, learner.replay.sample(200), steps=2)
            assert set(drawn) == set(transitions(buffer, decisions[agent], steps=2))


def test_conservative_q_learning_finds_the_best_of_random_play_and_cloning_does_not():
    rng = np.random.default_rng(0)
    record_loop(Detour(), lambda seen: rng.choice(3, p=[0.5, 0.3, 0.2]), episodes=150)
    runs = [train(None, data="games", algo=algo, steps=400, set=SMALL) for algo in ("cql", "bc")]
    assert [marl.evaluate(run, env=Detour, sample=False).returns["a"].mean for run in runs] == [1, 0.5]
    assert runs[0].updates == {"shared": runs[0].step}
    player = marl.load(runs[1]).player("a", sample=True)
    player.act(np.zeros(2, np.float32))
    openings = [next(own.turns()).action for own in marl.Recording("games").trajectories]
    assert player.probabilities() == pytest.approx(np.bincount(openings) / len(openings), abs=0.05)
    with pytest.raises(marl.MarlError, match="name one with --env"):
        marl.evaluate(runs[0])


def test_conservative_q_learning_shuns_an_action_that_was_never_taken():
    """All recorded returns are below the values that an untrained network begins with."""
    record_loop(Detour(), lambda seen: 2, episodes=4)
    settings = {"data": "games", "algo": "cql", "steps": 60}
    runs = [train(Detour, set=SMALL | {"learner.conservative_weight": own}, **settings) for own in (1, 0)]
    assert [marl.load(run).player("a").act(np.zeros(2, np.float32)) == 2 for run in runs] == [True, False]


def test_continuous_actions_are_cloned():
    class Mimic(toy_envs.Duel):
        does = spaces.Box(-3, 5, (1,))

        def reward(self, agent, actions):
            return 0.0

    record_loop(Mimic(), lambda seen: 4 * seen[:1], episodes=60)
    lineup = marl.load(train(None, data="games", steps=300, set=SMALL))
    actions = [lineup.player("a", sample=False).act(np.array([x, 0.5], np.float32)).item() for x in (0.25, 0.75)]
    assert actions == pytest.approx([1, 3], abs=0.25)


def test_one_player_of_a_match_is_cloned_from_the_command_line():
    env = ["--env", f"{toy_envs.__file__}:Duel"]
    match = ["match", f"{__file__}:first", f"{__file__}:last", *env, "--games", "4", "--save-episodes", "games"]
    flags = ["--steps", "40", "--set", "learner.learning_rate=0.02", "--set", "evaluation.games=0", "--out", "run"]
    for command in (
        match,
        match,
        ["train", "--data", "games", "--set", "data.players=[test_recordings.py:last]", *flags],
    ):
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, result.output
    assert "run is finished: 40 updates" in result.stdout
    assert marl.Recording("games").episodes == 8
    marl.evaluate("run", episodes=3, save_episodes="clone")
    assert {next(own.turns()).action for own in marl.Recording("clone").trajectories} == {2}


@pytest.mark.parametrize(("algo", "online"), [("bc", "ppo"), ("cql", "dqn")])
def test_a_run_on_a_recording_resumes_exactly_and_starts_self_play(algo, online):
    marl.match("random", "random", env=NIM, games=8, save_episodes="games")
    settings = {"data": "games", "algo": algo, "steps": 24, "set": SMALL}
    whole = train(None, **settings)
    with stopped_at(12):
        train(None, out="run", **settings)
    shutil.copytree("run", "bare", ignore=shutil.ignore_patterns("replay"))
    marl.match("random", "random", env=NIM, games=2, seed=1, save_episodes="games")  # The run keeps to its episodes.
    assert marl.resume("run", quiet=True).notes == []
    assert torch.equal(weights("run"), weights(whole))
    assert marl.resume("bare", quiet=True).updates == whole.updates
    with trainer(NIM, init="run", steps=100) as training:
        assert (training.config.learner.algo, training.config.selfplay.schedule) == (online, "pfsp")
        training.lineup().save("start.safetensors")
    assert torch.equal(weights("start.safetensors"), weights(whole))


def test_a_person_who_leaves_keeps_the_game_so_far(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n"))
    assert not marl.play("random", env=NIM, seed=0, save_episodes="games").finished
    own, other = marl.Recording("games").trajectories
    assert (own.player, other.player) == ("you", "random")
    assert [(turn.status, turn.action) for turn in own.turns()] == [(1, 1), (3, None)]


def test_a_joystick_is_recorded_and_ataris_screens_are_learned_from():
    frames = iter([{0: 2}] * 4 + [{0: 3}] * 4)

    def joystick():
        if (held := next(frames, None)) is None:
            raise QuitGame
        return held

    random = PlayerSpec("random")
    with saving(conditions_for([random], "pong", PlayOptions()), "games") as conditions:
        game = Exhibition(conditions, [random, random])
        game.play(joystick)
        game.close()
    turns = [*marl.Recording("games").trajectories[0].turns()]
    assert [turn.action for turn in turns] == [2, 3, None]
    assert turns[1].observation.shape == turns[1].previous.shape == (210, 160, 3)
    assert train("pong", data="games", steps=2, learner={"batch_size": 4}).updates == {"shared": 2}


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        (None, {}, "name what to train on"),
        (None, {"data": "."}, "there is no recording"),
        (Detour, {"algo": "bc"}, "Give --data"),
        (None, {"data": "games", "algo": "ppo"}, "use --algo bc or cql"),
        (NIM, {"data": "games"}, "has no such agent"),
        (toy_envs.Duel, {"data": "games", "selfplay": "pfsp"}, "--selfplay cannot be used"),
        (None, {"data": {"path": "games", "players": ["exprt"]}}, "Did you mean 'expert'"),
        (
            None,
            {"data": {"path": "games", "players": ["expert"]}, "mapping": "per-agent"},
            "no turns for the policy 'b'",
        ),
        (None, {"data": "games", "pipeline": {"frame_skip": 2}}, "recorded with pipeline.frame_skip = 1"),
    ],
)
def test_what_does_not_fit_is_refused(target, settings, message):
    record_loop(toy_envs.Duel(), lambda seen: 0, players={"a": "expert"})
    with pytest.raises(marl.MarlError, match=message):
        trainer(target, **settings)


def test_other_files_are_never_mixed_with_a_recording():
    record_loop(toy_envs.Duel(), lambda seen: 0)
    with pytest.raises(marl.MarlError, match="cannot also hold"):
        marl.match("random", "random", env=NIM, save_episodes="games")
    with pytest.raises(marl.MarlError, match="'a' has"):
        marl.save_episodes(toy_envs.Toy(), "games")
    with pytest.raises(marl.MarlError, match="is not a recording"):
        marl.save_episodes(toy_envs.Duel(), ".")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"about": json.dumps({"format": 2})}, "has format 2"),
        ({"actions": np.array([{}], object)}, "damaged"),
        ({"actions": np.full(4, 7.0)}, "outside the action space"),
        ({"payload": np.zeros(3, np.uint8)}, "damaged"),
    ],
)
def test_a_later_or_damaged_file_is_named(change, message):
    record_loop(toy_envs.Duel(), lambda seen: 0)
    with np.load(file := Path("games/episodes-000000.npz")) as arrays:
        np.savez(file, **dict(arrays) | change)
    with pytest.raises(marl.MarlError, match=f"games.*{message}"):
        trainer(None, data="games")
