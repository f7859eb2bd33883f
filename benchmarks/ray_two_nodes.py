"""Pong on a Ray cluster of two nodes on this machine, one of which is killed half way, beside a local run.

Target: the run survives, and learns as well for each step. Both get the same steps, and meet `console` and each other.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import machine, marl, metrics, show
from ray.cluster_utils import Cluster

from marl.processes.ray_cluster import loopback_only

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=300_000)
parser.add_argument("--seeds", type=int, nargs="+", default=[0])
options = parser.parse_args()
print(machine())


def train(out, seed, *flags):
    return marl(
        "train", "pong", "--steps", options.steps, "--seed", seed, "--out", out, "--set=evaluation.games=0", *flags
    )


def train_and_lose_a_node(out, seed):
    with loopback_only(), ThreadPoolExecutor() as threads:
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1}, enable_token_auth=False)
        try:
            second = cluster.add_node(num_cpus=1)
            training = threads.submit(train, out, seed, "--ray", cluster.address, "--workers", 2)
            while not (training.done() or any(2 * own["step"] > options.steps for own in metrics(out))):
                time.sleep(1)
            cluster.remove_node(second, allow_graceful=False)
            return training.result()
        finally:
            cluster.shutdown()


with tempfile.TemporaryDirectory() as home:
    for seed in options.seeds:
        runs = {
            "on Ray": train_and_lose_a_node(Path(home, f"ray-{seed}"), seed),
            "local": train(f"{home}/{seed}", seed),
        }
        records = metrics(runs["on Ray"]["path"])
        age, pause = max(own["ray/weights_age"] for own in records), max(np.diff([own["seconds"] for own in records]))
        print(f"seed {seed}: {records[-1]['ray/workers_lost']} lost, pause {pause:.0f} s, weights {age} steps old")
        for name, run in runs.items():
            label = f"{name}, {run['step']:,} steps and {run['updates']['shared']:,} updates in {run['seconds']:.0f} s"
            show(f"{label}, against console", marl("match", run["path"], "console"))
        show("on Ray against local", marl("match", *(run["path"] for run in runs.values()), "--games", 10))
