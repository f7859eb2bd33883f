"""From launch to an answer, median of 5. Targets: `marl --help` in 0.5 s, and training's first step in 10 s."""

import subprocess
import sys
import tempfile
import time
from statistics import median

from common import machine

MARL = [sys.executable, "-m", "marl"]


def help_seconds():
    start = time.perf_counter()
    subprocess.run([*MARL, "--help"], check=True, capture_output=True)
    return time.perf_counter() - start


def first_step_seconds():
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        with subprocess.Popen(
            [*MARL, "train", "pong", "--out", out], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            next(line for line in process.stderr if b"steps/s" in line)
            seconds = time.perf_counter() - start
            process.terminate()
            process.communicate()
    return seconds


print(machine())
print(f"marl --help: {median(help_seconds() for _ in range(5)):.2f} s")
print(f"marl train pong, first step: {median(first_step_seconds() for _ in range(5)):.1f} s")
