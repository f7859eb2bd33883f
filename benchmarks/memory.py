"""The memory of `marl train pong`, with its workers. Target: flat within 5% for 30 minutes once replay is full.

Unknown options go to `marl train`.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from common import machine, metrics

FULL_AT = 250_000  # The preset's replay holds 200,000 env steps.


def megabytes(pid):
    """Pages that processes share are counted once."""
    total = 0.0
    for member in [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
        with suppress(OSError):
            own = Path(f"/proc/{member}/smaps_rollup").read_text()
            total += sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", own))) / 1e3
    return total


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=34)
parser.add_argument("--out", type=Path, default=Path(tempfile.mkdtemp(prefix="marl-")))
options, extra = parser.parse_known_args()
command = [sys.executable, "-m", "marl", "train", "pong", "--minutes", str(options.minutes), "--out", options.out]
samples = []
with subprocess.Popen([*command, *extra]) as process:
    while process.poll() is None:
        if samples or any(record["step"] > FULL_AT for record in metrics(options.out)):
            samples.append((time.monotonic(), megabytes(process.pid)))
        time.sleep(10)
times, sizes = zip(*samples[:-1], strict=True)
print(machine())
print(f"over {(times[-1] - times[0]) / 60:.1f} minutes with replay full: {sizes[0]:.0f} MB to {sizes[-1]:.0f} MB")
medians = [median(sizes[first : first + 12]) for first in range(0, len(sizes) - 11, 12)]
for name, values in {"samples, with evaluation's short-lived process": sizes, "medians of 2 minutes": medians}.items():
    print(f"{name}: {min(values):.0f} MB to {max(values):.0f} MB, {max(values) / min(values) - 1:.1%} apart")
