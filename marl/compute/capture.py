"""Runs a function of tensors without its Python: as a CUDA graph, or on a CPU as a list of kernel calls.

Small networks spend most of their time around the kernels, in modules, autograd, autocast, views and allocation.
Unlike `torch.compile`, a capture takes milliseconds, needs no compiler, and gives the same bits as the function.
"""

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from marl.compute.cpu_graph import CpuGraph, mapped, tensors_in

Result = TypeVar("Result")
_LARGEST_GRAPH = 2**27  # In bytes. Beyond this, copying convolutions' results into place costs more than is saved.


class Captured[Result]:
    """Calls `function`, and from the `patience`-th call with the same shapes on, runs its captured graph.

    Each argument is a tensor, a list of them, or None. The function must not read a tensor's values into Python, or
    depend on Python state that changes, and other tensors that it reads must only ever be changed in place.
    A result is valid until the next call.
    """

    def __init__(
        self, function: Callable[..., Result], is_allowed: Callable[[], bool], patience: int, most: int
    ) -> None:
        """At most `most` sets of shapes are captured."""
        self._function, self._is_allowed = function, is_allowed
        self._patience, self._most = patience, most
        self._calls: Counter[Any] = Counter()
        self._graphs: dict[Any, tuple[list[Tensor], Callable[[], None], Result]] = {}

    def __call__(self, *arguments: Any) -> Result:
        """The function's result, from its graph if there is one for these shapes."""
        tensors = tensors_in(arguments)
        shapes = tuple([tensor.shape for tensor in tensors])
        if graph := self._graphs.get(shapes):
            inputs, run_graph, result = graph
            torch._foreach_copy_(inputs, tensors)
            run_graph()
            return result
        if len(self._graphs) < self._most:
            self._calls[shapes] += 1
            if self._calls[shapes] == self._patience and not torch.is_inference_mode_enabled() and self._is_allowed():
                return self._capture_graph(shapes, mapped(Tensor.clone, arguments))
        return self._function(*arguments)

    def _capture_graph(self, shapes: Any, arguments: Sequence[Any]) -> Result:
        inputs, run = tensors_in(arguments), partial(self._function, *arguments)
        if inputs[0].is_cuda:
            with torch.cuda.device(inputs[0].device):
                run_graph, result = _capture(run)
        else:
            with CpuGraph() as graph:
                result = run()
            if graph.bytes > _LARGEST_GRAPH:
                return result
            run_graph = graph.runner()
        self._graphs[shapes] = inputs, run_graph, result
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
