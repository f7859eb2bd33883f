"""Replays a function of tensors without its Python: as a CUDA graph, or on a CPU as a tape of kernel calls.

Small networks spend most of their time around the kernels, in modules, autograd, autocast, views and allocation.
Unlike `torch.compile`, a recording takes milliseconds, needs no compiler, and gives the same bits as the function.
"""

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from marl.networks.tape import Tape, mapped, tensors_in

Result = TypeVar("Result")
_LARGEST_TAPE = 2**27  # In bytes. Beyond this, copying convolutions' results into place costs more than is saved.


class Recorded[Result]:
    """Calls `function`, and from the `patience`-th call with the same shapes on, replays it.

    Each argument is a tensor, a list of them, or None. The function must not read a tensor's values into Python, or
    depend on Python state that changes, and other tensors that it reads must only ever be changed in place.
    A result is valid until the next call.
    """

    def __init__(
        self, function: Callable[..., Result], is_allowed: Callable[[], bool], patience: int, most: int
    ) -> None:
        """At most `most` sets of shapes are recorded."""
        self._function, self._is_allowed = function, is_allowed
        self._patience, self._most = patience, most
        self._calls: Counter[Any] = Counter()
        self._recordings: dict[Any, tuple[list[Tensor], Callable[[], None], Result]] = {}

    def __call__(self, *arguments: Any) -> Result:
        tensors = tensors_in(arguments)
        shapes = tuple([tensor.shape for tensor in tensors])
        if recording := self._recordings.get(shapes):
            inputs, replay, result = recording
            torch._foreach_copy_(inputs, tensors)
            replay()
            return result
        if len(self._recordings) < self._most:
            self._calls[shapes] += 1
            if self._calls[shapes] == self._patience and not torch.is_inference_mode_enabled() and self._is_allowed():
                return self._record(shapes, mapped(Tensor.clone, arguments))
        return self._function(*arguments)

    def _record(self, shapes: Any, arguments: Sequence[Any]) -> Result:
        inputs, run = tensors_in(arguments), partial(self._function, *arguments)
        if inputs[0].is_cuda:
            with torch.cuda.device(inputs[0].device):
                replay, result = _capture(run)
        else:
            with Tape() as tape:
                result = run()
            if tape.bytes > _LARGEST_TAPE:
                return result
            replay = tape.replayer()
        self._recordings[shapes] = inputs, replay, result
        return result


def _capture[Result](run: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
    gc.collect()  # An earlier run's graph that was freed during the capture would spoil it.
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run()  # Libraries set up their workspaces for a stream on first use, which cannot be captured.
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        result = run()
    graph.replay()
    return graph.replay, result
