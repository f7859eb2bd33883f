"""Matches, their rules and their figures."""

import pytest
import toy_envs
from helpers import NIM, train

import marl
from marl.matches import best
from marl.matches.conditions import PlayOptions, conditions_for
from marl.matches.players import find_player
from marl.matches.scoring import mean_interval, score_interval


def perfect_nim(observation, info):
    return observation["observation"] % 4 or 1


def fire(observation, info):
    return 1


def still(observation, info):
    return 0


def match(a, b, **options):
    return marl.match(a, b, **{"workers": 0} | options)


def test_intervals_against_tables():
    assert score_interval(0.8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert score_interval(1, 20) == pytest.approx((0.8389, 1), abs=1e-4)
    assert mean_interval([1, 2, 3]) == pytest.approx((2 - 2.4841, 2 + 2.4841), abs=1e-4)
    assert mean_interval([1]) is None


def test_a_match_swaps_seats_and_counts_from_the_first_players_side():
    result, mirrored = (
        match(perfect_nim, "random", env=NIM, games=101),
        match("random", perfect_nim, env=NIM, games=101),
    )
    assert [(agent, tally.games) for agent, tally in result.by_seat.items()] == [("player_0", 51), ("player_1", 50)]
    assert result.wins + result.losses == 101
    assert result.interval[0] > 0.7
    assert mirrored.interval[1] < 0.3
    assert result.mean_margin == pytest.approx(2 * (result.wins - result.losses) / 101)


def test_closures_of_one_function_are_different_players():
    def always(action):
        return lambda observation, info: action

    assert match(always(2), always(0), env=toy_envs.Duel).wins == 20


def test_the_seed_decides_a_match_and_workers_do_not():
    first, again, other = (
        match("random", "random", env=NIM, games=60, seed=s, workers=w) for s, w in [(0, 0), (0, 2), (1, 0)]
    )
    assert first == again != other


def test_repeated_games_are_counted_once_and_openings_vary_them():
    def leftmost(observation, info):
        return observation["action_mask"].argmax()

    assert match(leftmost, leftmost, env="tictactoe", games=10).distinct_games == 1
    assert match(leftmost, leftmost, env="tictactoe", games=10, openings=3).distinct_games > 7


def test_a_scripted_player_is_told_its_agent_and_must_play_legally():
    def by_agent(observation, info, agent):
        return {"player_0": 1, "player_1": 7}[agent]

    with pytest.raises(marl.MarlError, match="chose 7, which is not a legal action"):
        match(by_agent, "random", env=NIM)


def test_pong_is_played_to_21_on_the_scoreboard():
    result = match(still, "console", env="pong", games=1)
    assert (result.losses, result.mean_margin, list(result.by_seat)) == (1, -21, ["first_0"])
    result = match("console", "random", env="pong", games=1)
    assert (result.wins, list(result.by_seat)) == (1, ["second_0"])


def test_scoring_once_and_then_stalling_loses():
    result = match(still, fire, env="pong", games=2)
    as_scorer = result.by_seat["first_0"]  # The first ball goes past the left paddle.
    assert (as_scorer.losses, as_scorer.mean_margin) == (1, 1)
    assert (result.losses, result.forfeits, result.by_seat["second_0"].mean_margin) == (2, {"a": 1, "b": 0}, -21)


def test_four_player_pong_is_played_side_against_side():
    result = match("random", still, env="volleyball_pong", games=2)
    assert (result.wins, list(result.by_seat)) == (2, ["first_0", "second_0"])


def test_fines_do_not_count_as_points_and_the_frame_cap_is_a_draw():
    result = match(still, still, env="pong", games=1, max_steps=110)
    assert (result.draws, result.capped, result.mean_margin) == (1, 1, 1)


class QuietDuel(toy_envs.Duel):
    """With no noise in what they see for a network to fit, trained players never miss the best action."""

    observe = toy_envs.Hands.observe


def test_players_with_different_pipelines_each_see_their_own_way():
    one = train(QuietDuel, steps=1000, pipeline={"frame_stack": 3}, algo="pqn")
    other = train(QuietDuel, steps=1000, mapping="per-agent", pipeline={"perspective": "none"})
    assert match(one, other).draws == match(f"{other.path}#a", one).draws == 20
    with pytest.raises(marl.MarlError, match=r"cannot play 'player_0'.*trained on \(vector 2, 3 actions\)"):
        match(one, "random", env=NIM)
    with pytest.raises(marl.MarlError, match=r"pipeline\.frame_skip = 2, and this game has 1"):
        match(one, train(QuietDuel, steps=8, pipeline={"frame_skip": 2}))


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        ("randm", {"env": NIM}, "unknown player 'randm'. Did you mean 'random'"),
        ("random", {}, "name one with --env"),
        ("random", {"env": NIM, "games": 0}, "bad setting 'games'"),
        ("console", {"env": NIM}, "no `console` player"),
        ("random", {"env": "CartPole-v1"}, "has one agent"),
        ("missing.py:act", {"env": NIM}, "there is no file .*missing.py"),
    ],
)
def test_a_match_that_cannot_be_played_says_why(a, options, message):
    with pytest.raises(marl.MarlError, match=message):
        match(a, "random", **options)


def test_eval_reports_unclipped_returns_by_agent():
    run = train(toy_envs.Parade, steps=8, pipeline={"reward_clip": 1})
    result = marl.evaluate(run, episodes=3, workers=0)
    assert {agent: own.mean for agent, own in result.returns.items()} == {"a": 3, "b": 9, "c": 10}
    assert (result.episodes, result.mean_steps, result.returns["a"].interval) == (3, 4, (3, 3))


def test_a_rough_rating_stops_an_atari_game_early_and_gives_it_to_the_leader(monkeypatch):
    monkeypatch.setattr(best, "_ATARI_STEPS", 300)
    entrants = [find_player("pretrained:pong"), find_player("random")]
    outcomes = best.varied_games(conditions_for(entrants, None, PlayOptions.of(workers=0)), entrants, games=2)
    assert [(outcome.steps, outcome.result) for outcome in outcomes] == [(300, 1)] * 2


def test_the_shipped_policy_scores_against_the_console():
    assert marl.match("pretrained:pong", "console", games=2, max_steps=1000, workers=0).mean_margin > 0
    with pytest.raises(marl.MarlError, match="Did you mean 'pretrained:pong'"):
        marl.load("pretrained:pnog")
