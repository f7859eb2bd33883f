"""Replays a function of tensors without its Python: as a CUDA graph, or on a CPU as a tape of kernel calls.

Small networks spend most of their time around the kernels, in modules, autograd, autocast, views and allocation.
Unlike `torch.compile`, a recording takes milliseconds, needs no compiler, and gives the same bits as the function.
"""

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

Result = TypeVar("Result")
_LARGEST_TAPE = 2**27  # In bytes. A tape reuses no memory, so beyond this it loses more to the caches than it saves.
_SET_BY_AN_OUTPUT = ("dtype", "layout", "device", "pin_memory")
_aten = torch.ops.aten


class Recorded(Generic[Result]):
    """Calls `function`, and from the `patience`-th call with the same shapes on, replays it.

    Each argument is a tensor, a list of them, or None. The function must not read a tensor's values into Python, or
    depend on Python state that changes, and other tensors that it reads must only ever be changed in place.
    A result is valid until the next call.
    """

    def __init__(
        self,
        function: Callable[..., Result],
        is_allowed: Callable[[], bool],
        patience: int,
        most: int,
        noise: torch.Generator | None = None,
    ) -> None:
        """At most `most` sets of shapes are recorded. `noise` is any generator that the function draws from."""
        self._function, self._is_allowed, self._noise = function, is_allowed, noise
        self._patience, self._most = patience, most
        self._calls: Counter[Any] = Counter()
        self._recordings: dict[Any, tuple[list[Tensor], Callable[[], None], Result]] = {}

    def __call__(self, *arguments: Any) -> Result:
        tensors = _tensors_in(arguments)
        shapes = tuple([tensor.shape for tensor in tensors])
        if recording := self._recordings.get(shapes):
            inputs, replay, result = recording
            torch._foreach_copy_(inputs, tensors)
            replay()
            return result
        if len(self._recordings) < self._most:
            self._calls[shapes] += 1
            if self._calls[shapes] == self._patience and not torch.is_inference_mode_enabled() and self._is_allowed():
                return self._record(shapes, _mapped(Tensor.clone, arguments))
        return self._function(*arguments)

    def _record(self, shapes: Any, arguments: Sequence[Any]) -> Result:
        inputs, run = _tensors_in(arguments), partial(self._function, *arguments)
        if inputs[0].is_cuda:
            replay, result = _capture(run, self._noise)
        else:
            with _Tape() as tape:
                replay, result = tape.replay, run()
            if tape.bytes > _LARGEST_TAPE:
                return result
        self._recordings[shapes] = inputs, replay, result
        return result


def _capture(run: Callable[[], Result], noise: torch.Generator | None) -> tuple[Callable[[], None], Result]:
    gc.collect()  # An earlier run's graph that was freed during the capture would spoil it.
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    if noise:
        graph.register_generator_state(noise)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run()  # Libraries set up their workspaces for a stream on first use, which cannot be captured.
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        result = run()
    graph.replay()
    return graph.replay, result


class _Tape(TorchDispatchMode):
    """Notes each kernel that runs, as a call that writes into the same memory again. So views need no replay."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[Callable[[], Any]] = []
        self.bytes = 0

    def replay(self) -> None:
        with torch.inference_mode():
            for call in self._calls:
                call()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Guarding against the compiler would import it, which is slow.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        assert torch.Tag.data_dependent_output not in op.tags, f"{op} reads values, so it cannot be replayed"
        if self.bytes > _LARGEST_TAPE:
            self._calls.clear()
        elif op._schema.is_mutable:
            if torch.Tag.inplace_view not in op.tags:
                self._calls.append(partial(op._op, *_mapped(Tensor.detach, args), **kwargs))
        elif _storages(result) - _storages(args):
            self.bytes += sum(tensor.nbytes for tensor in _tensors_in(result))
            self._calls.append(_writing_into(_mapped(Tensor.detach, result), op, _mapped(Tensor.detach, args), kwargs))
        return result


def _writing_into(result: Any, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[[], Any]:
    if op in (_aten._to_copy.default, _aten.clone.default):
        return partial(result.copy_, args[0])
    if op is _aten.relu.default:
        return partial(torch.clamp_min, args[0], 0, out=result)
    outputs, variant = _tensors_in(result), _out_variant(op)
    if variant and len(names := _names(variant, is_out=True)) == len(outputs):
        known = {name: value for name, value in kwargs.items() if name in _names(variant, is_out=False)}
        return partial(variant._op, *args, **known, **dict(zip(names, outputs, strict=True)))
    return lambda: torch._foreach_copy_(outputs, _tensors_in(op._op(*args, **kwargs)))


@cache
def _out_variant(op: Any) -> Any:
    """The overload that takes its outputs as arguments, if it is a kernel and not a wrapper that copies."""
    wanted = _signature(op)
    for variant in (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads()):
        if _names(variant, is_out=True) and _signature(variant) == wanted and torch.Tag.generated not in variant.tags:
            return variant
    return None


def _signature(op: Any) -> list[str]:
    return [str(own.type) for own in op._schema.arguments if not (own.is_out or own.name in _SET_BY_AN_OUTPUT)]


def _names(op: Any, is_out: bool) -> list[str]:
    return [argument.name for argument in op._schema.arguments if argument.is_out == is_out]


def _storages(value: Any) -> set[int]:
    return {tensor.untyped_storage().data_ptr() for tensor in _tensors_in(value) if tensor.numel()}


def _tensors_in(value: Any) -> list[Tensor]:
    tensors: list[Tensor] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if type(item) in (list, tuple):
            tensors += _tensors_in(item)
        elif isinstance(item, Tensor):
            tensors.append(item)
    return tensors


def _mapped(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_mapped(change, item) for item in value]
    return change(value) if isinstance(value, Tensor) else value
