"""The pool, and whom the learner meets."""

from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toy_envs
from helpers import KUHN, NIM, train, trainer

import marl
from marl.matches.conditions import PlayOptions, conditions_for
from marl.matches.episodes import play_episodes
from marl.matches.ratings import nash_mixture
from marl.policies.player_spec import PlayerSpec
from marl.policies.policy import GreedyPolicy
from marl.selfplay.pool import Pool, Rival
from marl.selfplay.settings import SelfPlaySettings
from marl.store.run_folder import RunFolder


def stand_in(step):
    return PlayerSpec(str(step), SimpleNamespace(step=step))


def pool_of(points, **settings):
    pool = Pool(SelfPlaySettings(**settings), ["main"], copies=8, seed=0, payoffs=None)
    pool.rivals["main"] = [Rival(stand_in(step), earned, 9) for step, earned in enumerate(points, start=1)]
    return pool


def shares_of_draws(schedule, points, latest_share=0.0):
    pool = pool_of(points, schedule=schedule, latest_share=latest_share)
    drawn = Counter(snapshot and snapshot.lineup.step for snapshot in (pool.draw("main", 0) for _ in range(20_000)))
    return [drawn[step] / 20_000 for step in (None, *range(1, len(points) + 1))]


def test_the_schedules_draw_with_their_odds():
    points = [1.5, 5.5, 7.5]  # Win rates of 0.2, 0.6 and 0.8.
    assert shares_of_draws("latest", points) == [1, 0, 0, 0]
    assert shares_of_draws("uniform", points, latest_share=0.4) == pytest.approx([0.4, 0.2, 0.2, 0.2], abs=0.02)
    assert shares_of_draws("pfsp", points) == pytest.approx([0, 64 / 84, 16 / 84, 4 / 84], abs=0.02)


def test_a_full_pool_keeps_the_newest_the_hard_and_a_spread_over_time():
    pool = pool_of([0, 9, 9, 9, 9], schedule="pfsp", pool_size=5)
    for step in range(6, 101):
        pool.rivals["main"][-1].points = pool.rivals["main"][-1].games = 9
        pool.add(stand_in(step))
    first, *middle, last = map(int, pool.snapshots)
    assert (first, len(middle), last) == (1, 3, 100)
    assert np.diff([first, *middle, last]).max() < 50


def self_play(**settings):
    selfplay = {"schedule": "uniform", "latest_share": 0, "snapshot_every": 32, "pool_size": 50} | settings
    return trainer(toy_envs.Duel, selfplay=selfplay, env={"copies": 32}, steps=3200, learner={"update_every": 16})


def test_snapshots_share_no_weights_with_the_learner():
    with self_play(pool_size=200) as run:
        run.step()
        first = run.new_snapshots[0]
        before = [parameter.clone() for parameter in first.lineup.networks["shared"].parameters()]
        while not run.is_done:
            run.step()
    assert all(map(torch.equal, before, first.lineup.networks["shared"].parameters(), strict=True))
    assert not all(map(torch.equal, before, run.learners["shared"].network.parameters(), strict=True))
    assert len(run.pool.snapshots) == 100


def test_the_learner_takes_each_seat_and_acting_stays_batched(monkeypatch):
    batches, act = [], GreedyPolicy.act
    monkeypatch.setattr(GreedyPolicy, "act", lambda self, turn: batches.append(self) or act(self, turn))
    with self_play() as run:
        for _ in range(60):
            run.step()
        batches.clear()
        for _ in range(30):
            run.step()
    assert len(run.pool.snapshots) == 50
    assert len(set(batches)) > 20
    assert len(batches) <= 30 * 4  # The learner, and two or three snapshots.
    assert (run.learners["shared"].replay.sample(2000).seats % 2).mean() == pytest.approx(0.5, abs=0.05)


def test_the_agent_that_keeps_winning_is_handicapped():
    class Unfair(toy_envs.Toy):
        def reward(self, agent, actions):
            return 1.0 if agent == "b" else -1.0

    learner = {"handicap": True, "learning_starts": 10**6, "epsilon_start": 0.1, "epsilon_steps": 1}
    with trainer(Unfair, learner=learner, env={"copies": 1}) as run:
        for _ in range(250):  # Each reward is worth 0.001 up for b and down for a.
            run.step()
    assert run.learners["shared"].epsilons() == pytest.approx([0.1, 0.1 + 0.9 * 0.5])


def test_results_are_entered_from_the_learners_side():
    with self_play(snapshot_every=10**6) as run:
        weak = run.lineup().frozen()
        weak.networks["shared"].head.dense.bias.data[1] = 100  # After the state value comes action 0.
        run.pool.add(PlayerSpec("weak", weak))
        while not run.is_done:
            run.step()
    assert run.pool.rivals["shared"][0].win_rate > 0.85


def test_the_pool_is_bounded_on_disk():
    run = RunFolder(train(toy_envs.Duel, steps=800, selfplay={"snapshot_every": 8, "pool_size": 5}).path)
    assert 5 <= len(run.snapshot_steps()) <= 5 + 4  # Each of the 4 copies may be playing one that has left.
    assert run.snapshot_steps()[-1] == 800


def test_snapshots_by_win_rate_wait_until_the_last_one_is_beaten():
    selfplay = {"schedule": "uniform", "latest_share": 0, "snapshot_every": 32, "snapshot_win_rate": 0.7}
    with trainer(toy_envs.Hands, selfplay=selfplay, steps=1600) as run:
        while not run.is_done:
            last = run.pool.rivals["shared"][-1:]
            run.step()
            if last and run.new_snapshots:
                assert last[0].win_rate >= 0.7
    assert 2 <= len(run.pool.snapshots) < 10


def test_a_schedule_of_ones_own_is_one_small_class():
    Path("oldest.py").write_text(
        "import marl\n"
        "class Oldest(marl.Schedule):\n"
        "    def odds(self, standings): return standings.steps == standings.steps.min()\n"
        "class Broken(marl.Schedule):\n"
        "    def odds(self, standings): return -standings.win_rates\n"
    )
    with self_play(schedule="oldest.py:Oldest") as run:
        for _ in range(10):
            run.step()
    assert [rival.games > 0 for rival in run.pool.rivals["shared"]] == [True] + [False] * 9
    with pytest.raises(marl.MarlError, match="not negative"):
        train(toy_envs.Duel, selfplay={"schedule": "oldest.py:Broken", "latest_share": 0}, steps=100)


def test_unlike_roles_each_have_a_pool_and_play_as_a_side():
    selfplay = {"schedule": "pfsp", "latest_share": 0, "snapshot_every": 40}
    with trainer("simple_tag", selfplay=selfplay, set={"env.kwargs.max_cycles": 5, "env.copies": 4}) as run:
        for _ in range(100):
            run.step()
        for copy in range(4):
            *chasers, runner = (policy in run.learners.values() for policy in run.policy_set.matchmaker.seated(copy))
            assert chasers == [not runner] * 3
    games = {policy: [rival.games for rival in rivals] for policy, rivals in run.pool.rivals.items()}
    assert list(games) == ["adversary_0", "agent_0"]
    assert all(map(any, games.values()))
    assert games["adversary_0"] != games["agent_0"]


def test_a_league_trains_exploiters_against_the_main_policy_and_pools_them():
    run = train(NIM, steps=4000, selfplay={"schedule": "league", "snapshots": 8})
    assert run.updates["shared-exploiter"] == pytest.approx(0.15 * run.updates["shared"], rel=0.1)
    assert sorted(file.stem for file in run.path.glob("snapshots/*-*")) == ["2000-exploiter", "4000-exploiter"]
    assert list(marl.load(run).networks) == ["shared"]
    assert "exploiter/score" in (run.path / "metrics.jsonl").read_text()


def test_psro_finds_the_mixture_of_rock_paper_scissors():
    run = train(toy_envs.Hands, steps=3200, selfplay={"schedule": "psro", "snapshots": 8, "payoff_games": 1})
    lineup = marl.load(run)
    for agent in "ab":
        throws = [lineup.player(agent).act(np.ones(2, np.float32)) for _ in range(900)]
        assert np.bincount(throws, minlength=3) / 900 == pytest.approx([1 / 3] * 3, abs=0.08)
    itself = marl.match(run, run, games=900, workers=0)  # Each side is drawn for itself, once an episode.
    assert [itself.wins, itself.draws, itself.losses] == pytest.approx([300] * 3, abs=60)


def test_psro_forgets_the_experience_of_earlier_opponents():
    with trainer(toy_envs.Hands, steps=400, selfplay={"schedule": "psro", "snapshots": 2, "payoff_games": 1}) as run:
        while run.clock.step < 208:
            run.step()
        assert run.learners["shared"].replay.sample(500).times.min() >= 2 * 200 // 4


def test_the_nash_mixture_of_a_lopsided_game():
    assert nash_mixture(np.array([[3.0, -1], [-2, 1], [-5, -5]])) == pytest.approx([3 / 7, 4 / 7, 0])


def test_kuhn_poker_is_zero_sum_and_is_played_to_its_end():
    conditions = conditions_for([], KUHN, PlayOptions.of(workers=0))
    episodes = play_episodes(conditions, [PlayerSpec("random")] * 2, 2000)
    assert all(sum(episode.returns) == 0 for episode in episodes)
    # Random play: check-check 1/4, bet-fold 1/4, bet-call 1/4, check-bet-fold 1/8, check-bet-call 1/8.
    expected = {(2, 1): 3 / 8, (2, -1): 1 / 8, (2, 2): 1 / 8, (2, -2): 1 / 8}
    expected |= {(3, -1): 1 / 8, (3, 2): 1 / 16, (3, -2): 1 / 16}
    endings = Counter((episode.steps, episode.returns[0]) for episode in episodes)
    assert {ending: count / 2000 for ending, count in endings.items()} == pytest.approx(expected, abs=0.03)
