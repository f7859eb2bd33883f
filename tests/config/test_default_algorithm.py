"""Allies whose rewards are rare get MAPPO."""

import pytest
import toy_envs

from marl.config.resolve import resolve

ALLIES = {"game.kind": "cooperative"}


class Heave(toy_envs.Toy):
    """Only eight steps running in which both push pay anything."""

    length = 30

    def reward(self, agent, actions):
        if agent == "a":
            self.streak = (self.streak + 1 if self.clock > 1 else 1) * all(actions.values())
        return float(self.streak == 8)


class Short(Heave):
    length = 10


class Paid(Heave):
    def reward(self, agent, actions):
        return float(all(actions.values()))


def test_allies_who_seldom_earn_form_a_team():
    config, _ = resolve(Heave, set=ALLIES)
    assert (config.learner.algo, config.mapping.teams) == ("mappo", {"team": ["a", "b"]})


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (Paid, ALLIES),
        (Short, ALLIES),
        (Heave, {"game.kind": "mixed"}),
        (Heave, ALLIES | {"mapping.mode": "per-agent"}),
        (Heave, ALLIES | {"learner.n_step": 2}),
    ],
)
def test_others_keep_dqn(env, settings):
    config, _ = resolve(env, set=settings)
    assert (config.learner.algo, config.mapping.teams) == ("dqn", {})
