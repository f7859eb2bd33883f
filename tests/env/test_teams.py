"""Teams as seats, and the learners that control them."""

from pathlib import Path

import numpy as np
import pytest
import torch
import toy_envs
from helpers import TWO_STEP, Constant, play, spec_for, train, trainer

import marl


def story(buffer, decisions):
    ahead = buffer.look_ahead(decisions, 1, 1)
    return ahead.rewards.tolist(), ahead.discounts.tolist(), buffer.observations(decisions)[-1][:, 0].tolist()


def test_unlike_members_arrive_and_die_within_one_stream():
    vector_spec = spec_for(toy_envs.Parade, {"actions": "branches"}, teams={"all": ["a", "b", "c"]})
    buffer, decisions, (episode,) = play(vector_spec, 4)
    rewards, discounts, acting = story(buffer, decisions["all"])
    assert rewards == pytest.approx([2 / 3, 2, 2, 8 / 3])
    assert discounts == [1, 1, 1, 1]  # It ends by truncation.
    assert acting == [[1, 0, 1], [1, 1, 1], [0, 1, 1], [0, 1, 1]]
    assert buffer.masks(decisions["all"]).sum(axis=2).tolist() == [[2, 0, 3], [2, 2, 3], [0, 2, 3], [0, 2, 3]]
    assert buffer.observations(decisions["all"])[0][:, 0, 0].tolist() == [0, 0, 1, 1, 0, 2, 0, 3]
    assert episode.returns == [3, 9, 10]


def test_a_team_in_a_turn_based_game_gets_every_reward_once():
    buffer, decisions, (episode,) = play(spec_for(toy_envs.Relay, teams={"pair": ["a", "idle"]}), 3)
    rewards, discounts, acting = story(buffer, decisions["pair"])
    assert (sum(rewards), discounts, acting) == ((33 + 60) / 2, [1, 0], [[1, 0], [1, 0]])
    assert rewards[0] == (1 + 10) / 2  # That of the member who waits counts at once.
    assert (episode.returns, episode.scores) == ([33, 33, 60], [46.5, 33, 46.5])


@pytest.mark.parametrize("fast_path", [True, False])
def test_a_frame_that_members_share_is_stored_once(fast_path):
    teams = {"right": ["first_0", "third_0"], "left": ["second_0", "fourth_0"]}
    env = {"kwargs": {"num_players": 4}, "fast_path": fast_path}
    vector_spec = spec_for("pong", {"grayscale": True, "perspective": "both"}, env=env, teams=teams, decentralized=True)
    assert vector_spec.views[0].frame_bytes == 210 * 160
    assert vector_spec.sources.tolist() == ([0, 0] if fast_path else [0, 1])
    buffer, decisions, _ = play(vector_spec, 3, [Constant(), Constant()])
    (right, roles), (left, same_roles) = (buffer.observations(decisions[team][-1:]) for team in teams)
    assert (right[0] == right[1]).all()
    assert (right[..., ::-1, :] == left).all()
    assert roles[:, 0].tolist() == same_roles[:, 0].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(("algo", "earned"), [("vdn", 7), ("qmix", 8), ("central-dqn", 8)])
def test_the_two_step_game(algo, earned):
    run = train(TWO_STEP, algo=algo, steps=2000, learner={"epsilon_start": 1, "epsilon_end": 1})
    assert marl.evaluate(run, episodes=1, workers=0).returns["agent_1"].mean == earned


def test_qmix_never_values_a_team_less_for_a_member_valued_more():
    with trainer(TWO_STEP, algo="qmix") as run:
        network = run.learners["shared"].network
    seen = [torch.randn(50 * shown.repeats, *shown.shape) for shown in network.view.inputs]
    values = torch.randn(50, 2, requires_grad=True)
    network.mix(values, seen, torch.ones(50, 2, 2, dtype=bool)).sum().backward()
    assert (values.grad > 0).all()


class TwoDials(toy_envs.Dials):
    count = 2


def test_a_newcomer_has_the_stack_that_it_has_when_it_plays_alone():
    buffer, decisions, _ = play(
        spec_for(toy_envs.Parade, {"frame_stack": 3}, teams={"all": ["*"]}, decentralized=True), 4
    )
    assert buffer.observations(decisions["all"])[0][3::2, :, 0].tolist() == [[1, 1, 1], [1, 1, 2], [1, 2, 3]]


class StateOfThoseLeft(toy_envs.Toy):
    def state(self):
        return np.concatenate([np.full(5, self.clock, np.float32) for _ in self.agents])


def test_a_state_that_ends_with_its_agents_is_still_the_main_input():
    vector_spec = spec_for(StateOfThoseLeft, teams={"all": ["*"]}, sees="state")
    buffer, decisions, _ = play(vector_spec, 3)
    assert vector_spec.views[0].main_input.shape == (1, 10)
    assert buffer.observations(decisions["all"].after(1))[1][:, 0, 0].tolist() == [1, 2, 2]


def test_a_team_of_spawned_agents_plays_in_a_plain_loop():
    player = marl.load(train(toy_envs.Hatchery, algo="vdn", steps=1000)).team()
    assert player.act({"chick_3": np.full(2, 4), "chick_4": np.full(2, 4)}) == {"chick_3": 1, "chick_4": 1}


def own_loop(lineup, as_team):
    env, total = lineup.make_env(), 0
    for episode in range(20):
        seen, infos = env.reset(seed=episode)
        if as_team:
            actions = lineup.team().act(seen, infos)
        else:
            actions = {agent: lineup.player(agent).act(seen[agent]) for agent in seen}
        total += sum(env.step(actions)[1].values())
    return total / 20


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("branching", {}),
        ("branching", {"learner.atoms": 21, "learner.noisy": True, "learner.prioritized": True}),
        ("bootstrap", {"mapping.teams": {"all": ["*"]}, "pipeline.actions": "branches", "learner.heads": 3}),
        ("vdn", {"pipeline.actions": "branches", "learner.noisy": True}),
        ("mappo", {}),
    ],
)
def test_teams_learn_composite_actions_and_play_in_a_plain_loop(algo, settings):
    lineup = marl.load(train(TwoDials, algo=algo, steps=4000, set=settings))
    assert own_loop(lineup, as_team=True) > 3.7
    if algo in ("vdn", "mappo"):
        assert own_loop(lineup, as_team=False) == own_loop(lineup, as_team=True)
    else:
        with pytest.raises(marl.MarlError, match="Use team"):
            lineup.player("a")


def test_a_team_can_act_on_the_state_alone():
    run = train(toy_envs.Secret, algo="central-dqn", steps=600, mapping={"team_sees": "state"})
    assert marl.evaluate(run, workers=0).returns["a"].mean == 1
    seen = dict.fromkeys("ab", np.zeros(2))
    assert marl.load(run).team().act(seen, state=1) == {"a": 1, "b": 1}
    with pytest.raises(marl.MarlError, match=r"env\.state\(\)"):
        marl.load(run).team().act(seen)


@pytest.mark.parametrize(
    ("target", "settings", "algo", "seats"),
    [
        (toy_envs.Dials, {}, "dqn", ["a", "b"]),
        (toy_envs.ManyDials, {}, "branching", ["a"]),
        (toy_envs.Toy, {"mapping": {"teams": {"both": ["A", "b"]}}}, "central-dqn", ["both"]),
        (toy_envs.Dials, {"mapping": {"teams": {"both": ["*"]}}}, "branching", ["both"]),
        (toy_envs.Archery, {}, "ppo", ["a", "b"]),
        (
            toy_envs.Parade,
            {"algo": "qmix", "mapping": {"fixed": {"b": "random"}}, "game": {"kind": "cooperative"}},
            "qmix",
            ["team", "b"],
        ),
        (toy_envs.Duel, {"algo": "mappo"}, "mappo", ["a", "b"]),
    ],
)
def test_what_is_picked_and_that_a_runs_config_picks_the_same(target, settings, algo, seats):
    run = train(target, steps=200, **settings)
    with trainer(run.path / "config.toml") as again:
        assert (again.config.learner.algo, again.game.agents) == (algo, seats)


class Doubles(toy_envs.Hands):
    """The pair whose actions add up to more wins. There is no noise in what they see for a network to fit."""

    possible_agents = ["a", "b", "c", "d"]

    def reward(self, agent, actions):
        lead = np.sign(actions["a"] + actions["b"] - actions["c"] - actions["d"])
        return float(lead if agent in "ab" else -lead)


@pytest.mark.parametrize("algo", ["central-dqn", "vdn"])
def test_teams_face_their_snapshots_and_then_any_other_players(algo):
    Path("low.py").write_text("def act(observation, info, agent): return int(agent in 'ac')")
    teams = {"red": ["a", "b"], "blue": ["c", "d"]}
    run = train(Doubles, algo=algo, steps=1500, mapping={"teams": teams})
    assert "pool/score" in (run.path / "metrics.jsonl").read_text()
    for other in ("low.py:act", "random", train(Doubles, steps=4)):
        result = marl.match(run, other, games=40, workers=0)
        assert (result.losses, list(result.by_seat)) == (0, ["a", "c"])
    scripted = train(Doubles, algo=algo, steps=1500, mapping={"teams": teams, "fixed": {"blue": "low.py:act"}})
    assert marl.evaluate(scripted, workers=0).returns["d"].mean == -1


def test_mistakes_with_teams_are_named():
    for target, settings, message in [
        ("pistonball", {"algo": "central-dqn"}, "3,486,784,401 joint actions.*branching"),
        (toy_envs.Toy, {"mapping": {"teams": {"x": ["a"], "y": ["a"]}}}, "'a' is in both mapping.teams.x and"),
        (toy_envs.Toy, {"mapping": {"teams": {"x": ["z*"]}}}, "unknown agent in mapping.teams.x"),
        (toy_envs.Toy, {"algo": "qmix", "mapping": {"team_sees": "both"}}, r"no state\(\)"),
        (toy_envs.Toy, {"algo": "vdn", "learner": {"atoms": 51}}, "learner.atoms"),
        (toy_envs.Dials, {"algo": "pqn", "pipeline": {"actions": "branches"}}, "needs pipeline.actions=joint"),
    ]:
        with pytest.raises(marl.MarlError, match=message):
            trainer(target, **settings)
