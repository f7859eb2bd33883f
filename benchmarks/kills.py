"""Kills training at random moments, and resumes it. Target: after 100 SIGKILLs, the weights of an unbroken run.

Checkpoints are written several times a second, and every third kill waits for one to begin.
Each launch is forked from this process, which has torch loaded, so that kills land in marl's work and not in imports.
"""

import multiprocessing
import os
import random
import signal
import tempfile
import time
from importlib import import_module
from pathlib import Path

import torch
from common import ENVS, machine

import marl

KILLS_EACH = 25
OFTEN = {"checkpoint.every_seconds": 0.05, "evaluation.games": 0, "workers": 1, "threads": 1, "selfplay.pool_size": 5}
CASES = {
    "Pong, league": ("pong", "12k", {"selfplay": "league", "env.copies": 2, "env.episode_steps": 300}),
    "Connect Four, rainbow": ("connect_four", "3k", {"learner.algo": "rainbow", "learner.batch_size": 32}),
    "Nim, bootstrap, psro": (ENVS / "nim.py", "5k", {"learner.algo": "bootstrap", "selfplay": "psro"}),
    "rendezvous, mappo": (ENVS / "rendezvous.py", "40k", {"learner.algo": "mappo", "env.copies": 8}),
}


def launch(work, *arguments, **options):
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments, kwargs=options | {"quiet": True})
    process.start()
    return process


def resume_exactly(run, quiet):
    assert marl.resume(run, quiet=quiet).notes == []


def weights(run):
    return [weight for network in marl.load(run).networks.values() for weight in network.state_dict().values()]


def kill_and_resume(config, run, longest):
    """Returns how many kills there were, and how many of them left a file half written."""
    kills = torn = 0
    while True:
        process = launch(resume_exactly, run) if run.exists() else launch(marl.train, config, out=run)
        process.join(random.uniform(0.05, longest) if kills < KILLS_EACH else None)
        while kills % 3 == 2 and process.is_alive() and not any(run.glob(".*.draft")):
            pass
        if not process.is_alive():
            assert process.exitcode == 0
            return kills, torn
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        kills, torn = kills + 1, torn + any(run.rglob(".*.draft"))


print(machine())
torch.set_num_threads(1)
torch.optim.Adam([torch.zeros(1)])  # The first optimizer imports a second's worth of modules.
import_module("marl.runs.run")
for name, (target, steps, settings) in CASES.items():
    with tempfile.TemporaryDirectory() as home:
        unbroken, broken, start = Path(home, "unbroken"), Path(home, "broken"), time.perf_counter()
        launch(marl.train, target, steps=steps, set=OFTEN | settings, out=unbroken).join()
        seconds = marl.resume(unbroken).seconds
        start_up = time.perf_counter() - start - seconds
        kills, torn = kill_and_resume(unbroken / "config.toml", broken, start_up + seconds / KILLS_EACH)
        is_equal = all(torch.equal(a, b) for a, b in zip(weights(unbroken), weights(broken), strict=True))
        print(f"{name}: {kills} kills, {torn} inside a write; weights {'equal' if is_equal else 'DIFFER'}", flush=True)
