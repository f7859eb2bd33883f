"""Numbers in `info` reach the logs, evaluations, matches, reports and sweeps."""

import csv
import json
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import toy_envs
from helpers import ROOT, logged, train, trainer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import marl
from marl.cli.app import app
from marl.env.info import InfoTally
from marl.store.files import write_csv

PRICING = str(ROOT / "envs" / "pricing.py")
SMALL = {"network.layers": [8], "learner.batch_size": 8, "env.copies": 2}


class Gauges(toy_envs.Toy):
    """Over steps 1 to 3, `level` is the clock for a, and ten times that for b. One dict is used again and again."""

    def __init__(self, factor=1):
        super().__init__()
        self.factor, self.infos = factor, {"a": {}, "b": {}}

    def info(self, agent):
        info = self.infos[agent]
        info.clear()
        info |= {"level": np.uint8(self.clock * self.factor * (10 if agent == "b" else 1)), "text": "7", "row": [1]}
        info |= {"map": 4} if self.clock == 0 else {"deep": {"won": self.clock == 3}}
        info |= {"gap": np.array([np.nan if self.clock == 2 else 2.0])} if agent == "a" else {}
        return info


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def info_in_training(steps=12, **settings):
    with trainer(Gauges, steps=steps, set=SMALL | settings) as training:
        while not training.is_done:
            training.step()
        return {key[5:]: value for key, value in training.metrics().items() if key.startswith("info/")}


def test_numbers_are_logged_as_episode_means_with_no_settings():
    expected = {"level": 11, "level/a": 2, "level/b": 20, "gap": 2, "gap/a": 2}
    expected |= {
        f"{key}{agent}": value for key, value in {"map": 4, "deep.won": 1 / 3}.items() for agent in ("", "/a", "/b")
    }
    assert info_in_training() == pytest.approx(expected)


def test_a_setting_picks_keys_and_reductions_and_fixed_players_do_not_count():
    chosen = {"env.info.level": ["sum", "MAX"], "env.info.deep.won": "last", "mapping.fixed.b": "random"}
    found = {key: value for key, value in info_in_training(**chosen).items() if "/" not in key}
    assert found == {"level_sum": 6, "level_max": 3, "deep.won_last": 1}
    assert info_in_training(**{"env.info": ["gap"]}).keys() == {"gap", "gap/a"}
    assert info_in_training(**{"env.info": False}) == {}
    with pytest.raises(marl.MarlError, match=r"unknown reduction of 'level' 'meen'\. Did you mean 'mean'"):
        info_in_training(**{"env.info.level": "meen"})


@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_each_reduction_is_what_its_name_says(values):
    tally = InfoTally({"x": ["mean", "sum", "last", "min", "max"]})
    for value in values:
        tally.add(1, {"x": value, "y": 1})
    expected = {"x": fmean(values), "x_sum": sum(values), "x_last": values[-1], "x_min": min(values)}
    assert tally.metrics()[1] == pytest.approx(expected | {"x_max": max(values)}, abs=1e-6)


def test_a_long_episode_is_reduced_as_it_goes():
    tally = InfoTally({"x": ["mean", "min", "max"]})
    for value in range(2501):
        tally.add(0, {"x": value})
    assert tally.metrics() == {0: {"x": 1250, "x_min": 0, "x_max": 2500}}


def test_info_reaches_logs_evaluations_matches_and_reports():
    run = train(Gauges, steps=8, set=SMALL, evaluation={"games": 2})  # It stops in the middle of an episode.
    assert marl.resume(run, steps=12, quiet=True).evaluation["eval/info/level"] == 11
    assert {record["info/level/b"] for record in logged(run) if "info/level/b" in record} == {20}
    assert b"info/level/b" in b"".join(file.read_bytes() for file in run.path.glob("events.*"))
    assert 'alt="In training: level of b"' in marl.report(run, games=0).path.read_text()

    result = CliRunner().invoke(app, ["eval", str(run.path), "--episodes", "2", "--csv", "e.csv", "--json"])
    assert json.loads(result.stdout)["info"]["level"]["b"] == {"mean": 20, "interval": [20, 20]}
    rows = [(row["episode"], row["agent"], row["value"]) for row in table("e.csv") if row["metric"] == "info/level"]
    assert rows == [("0", "a", "2.0"), ("0", "b", "20.0"), ("1", "a", "2.0"), ("1", "b", "20.0")]
    assert [*marl.evaluate(run, episodes=1, set=["env.info.level=max"]).info] == ["level_max"]


def cheap(observation, info):
    return 1


def dear(observation, info):
    return 2


def test_a_match_credits_info_to_the_player_in_whichever_seat():
    result = marl.match(cheap, dear, env=PRICING, games=2, csv="m.csv")
    assert [result.info[key][who].mean for key in ("price", "sales") for who in "ab"] == [1.25, 1.5, 0.75, 0.25]
    prices = {(row["agent"], row["player"][-4:], row["value"]) for row in table("m.csv") if "price" in row["metric"]}
    assert prices == {(shop, *own) for shop in ("shop_0", "shop_1") for own in (("heap", "1.25"), ("dear", "1.5"))}
    with pytest.raises(marl.MarlError, match=r"should end in \.csv"):
        marl.match(cheap, dear, env=PRICING, csv="policy.safetensors")


def test_a_table_keeps_small_numbers_and_text_stays_text():
    write_csv(Path("t.csv"), [["=SUM(A1)", -1e-9]], digits=None)
    assert Path("t.csv").read_text() == "'=SUM(A1),-1e-09\n"
