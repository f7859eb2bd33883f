"""Ratings, cycles and the sequential test, on players whose strength is known."""

import numpy as np
import pytest

from marl.matches import ratings
from marl.matches.scoring import running_interval


def simulated(elos, games, rng):
    chances = 1 / (1 + 10 ** ((elos - elos[:, None]) / 400))
    wins = np.triu(rng.binomial(games, chances), k=1)
    return wins + np.tril(games - wins.T, k=-1), games * (1 - np.eye(len(elos)))


def test_three_wins_in_four_are_191_points():
    elos, _ = ratings.bradley_terry(np.array([[0, 3e6], [1e6, 0]]), np.array([[0, 4e6], [4e6, 0]]))
    assert elos == pytest.approx([95.4, -95.4], abs=0.1)


@pytest.mark.parametrize(("players", "games", "spread"), [(6, 10, 400), (3, 100, 200), (12, 20, 1000)])
def test_intervals_cover_the_truth_in_93_to_97_percent_of_tournaments(players, games, spread):
    rng, truth = np.random.default_rng(0), np.linspace(-spread / 2, spread / 2, players)
    estimates = [ratings.bradley_terry(*simulated(truth, games, rng)) for _ in range(1000)]
    assert 0.93 <= np.mean([abs(elos - truth) <= reach for elos, reach in estimates]) <= 0.97


def test_a_player_who_never_lost_has_a_finite_rating_and_interval():
    points = np.triu(np.full((4, 4), 1000.0), k=1)
    elos, reach = ratings.bradley_terry(points, points + points.T)
    assert (np.diff(elos) < -400).all()
    assert np.abs([elos, reach]).max() < 5000


def test_only_rings_that_are_beyond_doubt_are_cycles():
    points = np.full((4, 4), 50.0) * (1 - np.eye(4))
    for a in range(4):
        points[a, (a + 1) % 4], points[(a + 1) % 4, a] = 70, 30
    assert ratings.cycles(points, points + points.T) == [[0, 1, 2, 3]]
    assert ratings.cycles(points / 10, (points + points.T) / 10) == []


def test_many_equal_players_rarely_seem_to_form_a_cycle():
    rng = np.random.default_rng(0)
    assert sum(bool(ratings.cycles(*simulated(np.zeros(50), 100, rng))) for _ in range(20)) <= 1


def test_looking_again_and_again_rarely_parts_equal_players():
    rng, looks = np.random.default_rng(0), (8, 16, 24, 36, 54, 81, 121, 181, 271, 406)
    stories = rng.choice([0, 1], size=(200, looks[-1]))
    wrong = [
        any(not low < 0.5 < high for low, high in (running_interval(story[:n]) for n in looks)) for story in stories
    ]
    assert np.mean(wrong) <= 0.05
    assert running_interval(rng.random(400) < 0.65)[0] > 0.5
    assert running_interval([1] * 8)[0] > 0.5
