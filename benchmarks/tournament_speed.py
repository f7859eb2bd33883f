"""A tournament of a Pong run's snapshots, against the bare emulator on as many cores. Target: half its rate."""

import argparse
import tempfile
import time

import loky
from common import machine, marl, snapshot_steps
from timing import bare_emulator, rates

from marl.processes.resources import usable_cores


def emulator_rate(_):
    return rates(bare_emulator(), rounds=5)[0]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", help="a run of the `pong` preset")
parser.add_argument("--games", type=int, default=10)
parser.add_argument("--every", type=int, default=2, help="take only every so many snapshots, from the last")
options = parser.parse_args()

players = [f"{options.run}@{step}" for step in snapshot_steps(options.run)[:: -options.every][::-1]]
limit = sum(loky.get_reusable_executor(usable_cores()).map(emulator_rate, range(usable_cores())))
with tempfile.TemporaryDirectory() as out:
    start = time.perf_counter()
    results = marl("tournament", *players, "--games", options.games, "--out", out)
    seconds = time.perf_counter() - start
rate = results["env_steps"] / seconds
print(machine())
print(f"{len(results['players'])} players, {results['games']} games, {results['env_steps']:,} steps in {seconds:.0f} s")
print(f"{rate:,.0f} env steps/s from launch to result: {rate / limit:.0%} of the emulators' {limit:,.0f}")
