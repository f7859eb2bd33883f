"""Who sits where."""

import pytest
import toy_envs
from helpers import train, trainer

import marl

UNLIKE = toy_envs.Parade


@pytest.mark.parametrize(
    ("mapping", "first", "second"),
    [
        ({}, "a a c", "a a c"),
        ("per-agent", "a b c", "a b c"),
        ({"groups": {"pair": ["A", "b"], "odd": ["c"]}}, "pair pair odd", "pair pair odd"),
        ({"fixed": {"c": "Random"}}, "shared shared random", "shared shared random"),
        (
            {
                "function": lambda agent, episode: "random" if agent == "c" else "xy"[episode % 2],
                "policies": ["x", "y"],
            },
            "x x random",
            "y y random",
        ),
    ],
)
def test_each_kind_of_mapping_seats_and_trains_its_policies(mapping, first, second):
    with trainer(UNLIKE, mapping=mapping, steps=200) as run:
        assert [run.mapping.names(episode) for episode in (0, 1)] == [first.split(), second.split()]
        while not run.is_done:
            run.step()
    assert set(run.updates) == {*first.split(), *second.split()} - {"random"}
    assert all(run.updates.values())


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("shared", r"policy 'shared' agents whose spaces do not fit: 'a' \(vector 2, 2 actions\) and 'c'"),
        ({"rotate": True}, "spaces do not fit"),
        ({"fixed": dict.fromkeys("abc", "random")}, "never seats a trainable policy"),
        ({"groups": {"pair": ["a", "b"], "nobody": []}}, "never seats the trainable policy 'nobody'"),
        ({"groups": {"pair": ["a", "bb"]}}, "unknown agent in mapping.groups.pair 'bb'. Did you mean 'b'"),
        ({"groups": {"x": ["a"], "y": ["a"]}}, "in both 'x' and 'y'"),
        (
            {"function": lambda agent, episode: "mian", "policies": ["main"]},
            "unknown policy .*'mian'. Did you mean 'main'",
        ),
        ({"function": lambda agent, episode: "main"}, "needs mapping.policies"),
        ({"fixed": {"a": "console"}}, "no `console` player"),
    ],
)
def test_a_mapping_that_cannot_work_says_why(mapping, message):
    with pytest.raises(marl.MarlError, match=message):
        trainer(UNLIKE, mapping=mapping)


def test_a_rotating_policy_learns_from_its_own_seat_alone():
    def always_one(observation, info):
        return 1

    learner = {"epsilon_start": 0, "epsilon_end": 0, "epsilon_high": 0, "learning_starts": 1000, "dueling": False}
    with trainer(toy_envs.Toy, mapping={"fixed": {"b": always_one}, "rotate": True}, learner=learner, steps=600) as run:
        own = run.learners["shared"]
        own.network.head.dense.bias.data[0] = 100
        while not run.is_done:
            run.step()
    decisions = own.replay.sample(300)
    assert set(own.buffer.actions(decisions)) == {0}
    assert set(decisions.seats % 2) == {0, 1}
    assert run.transitions["shared"] == run.clock.step


def test_a_saved_run_can_be_a_fixed_player_and_is_seated_again_by_eval():
    champion = train(toy_envs.Duel, steps=1000, out="champion")
    run = train(toy_envs.Duel, steps=20, mapping={"fixed": {"b": "champion"}}, learner={"learning_starts": 99})
    assert marl.load(run).fixed == {"b": str(champion.path.resolve())}
    assert marl.evaluate(run, workers=0).returns["b"].mean >= 0
    with pytest.raises(marl.MarlError, match=r"needs pipeline\.frame_stack = 1"):
        trainer(toy_envs.Duel, mapping={"fixed": {"b": "champion"}}, pipeline={"frame_stack": 2})
