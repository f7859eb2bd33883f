"""Narrows the actions of a policy that would otherwise hold a game up for good.

A greedy policy that once prefers to wait sees the same thing again, and waits again. Fines for stalling do not cure
that, since exploration moves the game on in training. As masks, these rules hold wherever a policy acts or learns.
"""

import zlib

import numpy as np

from marl.arrays import Array
from marl.pipeline.observation_spec import ObservationSpec

COUNTERS = 2**14
"""Each seat's counters: one of the random steps that are left, and the rest for frames, by a hash."""
_RANDOM_STEPS = 32  # One would be undone by the next greedy step.


def force_serves(masks: Array, view: ObservationSpec, rows: Array, times: Array) -> None:
    """In these `rows` of `masks`, leave only `pipeline.serves` at every `serve_every`-th of `times`."""
    every = view.pipeline.serve_every
    masks[rows[times % every == every - 1], : view.action_count] &= view.serves


def break_loop(mask: Array, view: ObservationSpec, frame: Array, time: int, counts: Array) -> None:
    """Count `frame`. For some steps after one beyond `pipeline.repeat_limit`, leave one random action in `mask`."""
    digest = zlib.crc32(frame[: view.frame_bytes].data)
    if counts[own := 1 + digest % (COUNTERS - 1)] < view.pipeline.repeat_limit:
        counts[own] += 1
    else:
        counts[0] = _RANDOM_STEPS
    if counts[0] and view.codec.is_index and mask.any():
        counts[0] -= 1
        mask[:] = np.arange(len(mask)) == np.flatnonzero(mask)[hash((digest, time)) % mask.sum()]
