"""The cores and the memory that this process may use, within the limits of its container."""

import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from math import ceil
from pathlib import Path

import psutil

_ROOT = Path("/")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if a cgroup rations its processor time."""
    quotas = []
    for folder in _cgroups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if numbers := _limit(folder, *files):
                quotas.append(ceil(numbers[0] / numbers[1]))
    return min([os.process_cpu_count() or 1, *quotas])


def collect_garbage_less_often(undo: ExitStack | None = None) -> None:
    """Spare the collector most of its passes over torch's objects and search trees, until any `undo` closes."""
    if undo:
        undo.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def usable_memory() -> int:
    """The machine's bytes of memory, or fewer if a cgroup limits them."""
    files = ("memory.max", "memory.limit_in_bytes")
    limits = [limit for folder in _cgroups("memory") for file in files for limit in _limit(folder, file)]
    return min([psutil.virtual_memory().total, *limits])


def _limit(folder: Path, *files: str) -> list[int]:
    """The numbers in a cgroup's files; none if they are missing, or say `max` or -1 for no limit."""
    with suppress(OSError, ValueError):
        numbers = [int(word) for file in files for word in (folder / file).read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of all above it, in versions 1 and 2. A limit in any of them holds."""
    try:
        memberships, mounts = (
            (_ROOT / "proc/self" / file).read_text(errors="replace").splitlines() for file in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    paths = {name: line.split(":", 2)[2] for line in memberships for name in line.split(":")[1].split(",")}
    for _, _, _, root, point, *_, kind, _, options in (line.split(" ") for line in mounts):
        name = (
            "" if kind == "cgroup2" else controller if kind == "cgroup" and controller in options.split(",") else None
        )
        if name in paths:
            own = Path(paths[name])
            below = own.relative_to(root) if own.is_relative_to(root) else Path()
            yield from (_ROOT / point.lstrip("/") / level for level in (below, *below.parents))
