"""Small envs with no settings at all, on 3 seeds: the greedy return, and the wall time of the command."""

import tempfile
import time

from common import ENVS, HERE, machine, marl

CASES = {
    "Deep Sea 20 with --algo bootstrap (best 0.99, within 2 minutes)": (ENVS / "deep_sea.py", "--algo", "bootstrap"),
    "rendezvous (best 1)": (ENVS / "rendezvous.py",),
    "a hidden time limit (3 for keeping, which is right, and 4 for selling)": (
        HERE.parent / "tests/toy_envs.py:Lease",
    ),
}

print(machine())
for name, arguments in CASES.items():
    for seed in range(3):
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            run = marl("train", *arguments, "--seed", seed, "--out", out)
            seconds = time.perf_counter() - start
            returns = [round(own["mean"], 3) for own in marl("eval", out, "--episodes", 200)["returns"].values()]
        print(f"{name}, seed {seed}: {returns} after {run['step']:,} env steps and {seconds:.0f} s", flush=True)
