"""Matches, their rules and their figures."""

import numpy as np
import pytest
import toy_envs
from helpers import NIM, cli, play, spec_for, train
from hypothesis import given, settings
from hypothesis import strategies as st

import marl
from marl.matches import best
from marl.matches.conditions import PlayOptions, conditions_for
from marl.matches.match import Tally, play_match
from marl.matches.players import find_player
from marl.matches.scoring import Played, mean_interval, score_interval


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
    monkeypatch.setattr(best, "_ROUGH_GAME_STEPS", 300)
    players = [find_player("pretrained:pong"), find_player("random")]
    outcomes = best.varied_games(conditions_for(players, None, PlayOptions.of(workers=0)), players, games=2)
    assert [(outcome.steps, outcome.result) for outcome in outcomes] == [(300, 1)] * 2


def test_the_shipped_policy_scores_against_the_console():
    assert marl.match("pretrained:pong", "console", games=2, max_steps=1000, workers=0).mean_margin > 0
    assert marl.match("pretrained:boxing", "console", games=1, max_steps=200, workers=0).mean_margin > 10
    with pytest.raises(marl.MarlError, match="Did you mean 'pretrained:pong'"):
        marl.load("pretrained:pnog")


def lucky(observation, info):
    return 0


@given(players=st.integers(2, 8), favoured=st.integers(0, 1), seed=st.integers(0, 10**6))
@settings(max_examples=14)
def test_equal_players_come_out_equal_among_any_number_of_sides(players, favoured, seed):
    kwargs = {"env.kwargs.players": players, "env.kwargs.favoured": favoured}
    assert match("random", lucky, env=toy_envs.Lottery, set=kwargs, games=400, seed=seed).score == pytest.approx(
        0.5, abs=0.1
    )
    results = marl.tournament(
        "random", lucky, still, env=toy_envs.Lottery, set=kwargs, games=200, seed=seed, workers=0, quiet=True
    )
    assert [rating.elo for rating in results.ratings] == pytest.approx([0] * 3, abs=45)


@pytest.mark.parametrize("players", [2, 3, 8])
def test_the_interval_of_equal_players_covers_a_half(players):
    options = PlayOptions.of(workers=0, set={"env.kwargs.players": players, "env.kwargs.favoured": 1})
    conditions, player = conditions_for([], toy_envs.Lottery, options), find_player("random")
    games = play_match(conditions, player, player, 200 * 20)
    intervals = [Tally.of(games[first : first + 20]).interval for first in range(0, len(games), 20)]
    assert sum(low <= 0.5 <= high for low, high in intervals) >= 0.93 * 200


def test_the_better_player_wins_among_three_in_either_order():
    def env():
        return toy_envs.Payoffs(lambda _, actions: np.array(actions) - np.mean(actions), "abc")

    assert [match(fire, still, env=env).score, match(still, fire, env=env).score] == [1, 0]


def test_a_mixed_game_has_returns_and_cross_play_and_no_winner():
    result = match(fire, still, env=toy_envs.Commons)
    assert (result.kind, result.winner, result.cross_play) == ("mixed", None, [[2, -1], [3, 0]])
    assert {player: own.mean for player, own in result.returns.items()} == {"a": -1, "b": 3}
    results = marl.tournament(fire, still, env=toy_envs.Commons, set=["env.kwargs.cost=2"], workers=0, quiet=True)
    assert (results.cross_play, results.ratings, results.env_kwargs) == ([[1, -2], [3, 0]], [], {"cost": 2})


def test_a_named_env_means_that_env_whoever_is_named_first():
    cheap, dear = (train(toy_envs.Commons, steps=8, env={"kwargs": {"cost": cost}}) for cost in (0.5, 2))
    with pytest.raises(marl.MarlError, match=r"cost=0.5.*cost=2.*Choose with --env"):
        match(dear, cheap)
    assert [match(*pair, env=toy_envs.Commons).env_kwargs for pair in ((cheap, dear), (dear, cheap))] == [{}, {}]
    assert marl.load(train(toy_envs.Commons, steps=8, init=dear)).env.kwargs == {}
    assert marl.evaluate(dear).env_kwargs == {"cost": 2}
    assert marl.evaluate(dear, set=["env.kwargs.cost=7"]).env_kwargs == {"cost": 7}
    text = cli("match", dear.path, "random", "--set", "env.kwargs.cost=7").stdout
    assert ("(cost=7)" in text, "Cross-play" in text, "better" in text) == (True, True, False)


def test_episodes_that_are_cut_off_are_counted_and_a_late_reward_is_waited_for():
    run = train(toy_envs.Patience, steps=1300, env={"copies": 1}, evaluation={"games": 1})
    assert (run.evaluation["eval/return"], run.evaluation["eval/step"]) == (1, 1300)
    assert marl.evaluate(run, episodes=2, max_steps=50).capped == 2
    assert marl.sweep(toy_envs.Patience, seeds=1, steps=8, games=3, quiet=True).standings[0].figures["return"].mean == 1
    options = {"env": NIM, "games": 4, "max_steps": 1}
    assert match("random", fire, **options).capped == marl.tournament("random", fire, quiet=True, **options).capped == 4


@pytest.mark.parametrize(
    ("env", "steps", "scores"), [("tennis", 200, [0, 0]), ("othello", 320, [2, 2]), ("video_checkers", 320, [12, 12])]
)
def test_a_fine_for_stalling_changes_no_score(env, steps, scores):
    (episode,) = play(spec_for(env, {"frame_skip": 4}, episode_steps=steps, refereed=True), steps)[2]
    assert (episode.returns[0] <= -2, episode.returns[1], episode.scores, episode.forfeiter) == (True, 0, scores, None)


def test_whoever_stalls_for_good_forfeits_in_tennis():
    assert match(still, still, env="tennis", games=1).forfeits == {"a": 1, "b": 0}


def test_warlords_is_played_against_three_computer_players():
    (episode,) = play(spec_for("warlords", {"frame_skip": 4}, console=True), 1069)[2]
    assert episode.returns == [-1, -1, -1, 1]
    assert Played(episode, (0,), is_mirrored=False).result == pytest.approx(1 / 3)


def test_a_policy_plays_a_seat_that_it_never_had_as_it_would_its_own():
    lineup = marl.load(train(QuietDuel, steps=400, mapping={"fixed": {"b": "random"}}))
    players = [lineup.player(agent) for agent in "ab"]
    assert [player.act(np.ones(2)) for player in players] == [2, 2]
    assert players[0].values().tolist() == players[1].values().tolist()


def test_a_team_s_sum_is_given_only_where_all_cooperate():
    class Paid(toy_envs.Toy):
        length = 3

        def reward(self, agent, actions):
            return 1.0 if agent == "a" else 2.0

    run = train(Paid, steps=4, game={"kind": "cooperative"})
    assert marl.evaluate(run, episodes=2).team_return.mean == 9
    assert marl.evaluate(run, episodes=2, set=["game.kind=mixed"]).team_return is None
