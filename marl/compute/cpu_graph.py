"""The kernels that a function runs on a CPU, as a list of calls that can be made again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode

_ALIGNMENT = 64  # In bytes, as torch's own allocator has it.
_SET_BY_AN_OUTPUT = ("dtype", "layout", "device", "pin_memory")
_aten = torch.ops.aten
_FILLERS = {_aten.ones_like.default: 1, _aten.zeros_like.default: 0, _aten.new_zeros.default: 0}
# These take an operator's arguments as they are, and read them faster than the operator does.
_BINDINGS = {
    getattr(getattr(_aten, name), overload): getattr(torch, name)
    for names, overloads in {
        "addcmul addmm argmax cat dot gather mm sqrt stack": "default",
        "add div mul sub": "Scalar Tensor",
        "mean": "dim",
        "sum": "dim_IntList",
        "where": "self",
    }.items()
    for name in names.split()
    for overload in overloads.split()
}


@dataclass(eq=False)
class _Buffer:
    """Memory that a kernel has made, and the first and last kernel to touch it."""

    size: int
    first: int
    last: int


@dataclass(frozen=True)
class _Place:
    """Where a tensor lies in a buffer. Unlike the tensor, it does not keep the memory alive."""

    buffer: _Buffer
    dtype: torch.dtype
    layout: tuple[Any, ...]

    def tensor(self, memory: dict[_Buffer, UntypedStorage]) -> Tensor:
        return torch.empty(0, dtype=self.dtype).set_(memory[self.buffer], *self.layout)


class CpuGraph(TorchDispatchMode):
    """Captures each kernel that runs within the block. Every tensor then gets a fixed place, so views cost nothing."""

    def __init__(self) -> None:
        super().__init__()
        self._kernels: list[tuple[Any, Any, Any, Any]] = []
        self._buffers: list[_Buffer] = []
        self._alive: WeakKeyDictionary[UntypedStorage, _Buffer] = WeakKeyDictionary()

    @property
    def bytes(self) -> int:
        """The size of all that the kernels have made."""
        return sum(buffer.size for buffer in self._buffers)

    def runner(self) -> Callable[[], None]:
        """A function that runs the kernels again. It rewrites the tensors that are alive now; the rest share memory."""
        memory = {buffer: storage for storage, buffer in self._alive.items()}
        memory |= _scratch([buffer for buffer in self._buffers if buffer not in memory])
        place = partial(mapped, lambda own: own.tensor(memory), kind=_Place)
        calls = [_call(op, *map(place, parts)) for op, *parts in self._kernels]

        def run_graph() -> None:
            with torch.inference_mode():
                for call in calls:
                    call()

        return run_graph

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Guarding against the compiler would import it, which is slow.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        assert torch.Tag.data_dependent_output not in op.tags, f"{op} reads values, so it cannot be captured"
        made = _storages(result) - _storages([*args, *kwargs.values()])
        for storage in sorted(made, key=UntypedStorage.nbytes):
            self._alive[storage] = buffer = _Buffer(storage.nbytes(), len(self._kernels), len(self._kernels))
            self._buffers.append(buffer)
        if made or (op._schema.is_mutable and torch.Tag.inplace_view not in op.tags):
            self._kernels.append((op, *mapped(self._note, [args, kwargs, result])))
        return result

    def _note(self, tensor: Tensor) -> Tensor | _Place:
        if not (buffer := self._alive.get(tensor.untyped_storage())):
            return tensor.detach()
        buffer.last = len(self._kernels)
        return _Place(buffer, tensor.dtype, (tensor.storage_offset(), tensor.shape, tensor.stride()))


def _scratch(buffers: list[_Buffer]) -> dict[_Buffer, UntypedStorage]:
    """Scratch memory for each buffer: the lowest addresses free in its lifetime, the likeliest to be in a cache."""
    spans: dict[_Buffer, tuple[int, int]] = {}
    for buffer in buffers:
        start = 0
        for begin, end in sorted(span for other, span in spans.items() if other.last >= buffer.first):
            if start + buffer.size <= begin:
                break
            start = -(-end // _ALIGNMENT) * _ALIGNMENT
        spans[buffer] = start, start + buffer.size
    arena = UntypedStorage(max((end for _, end in spans.values()), default=0))
    return {buffer: arena[slice(*span)] for buffer, span in spans.items()}


def _call(op: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Callable[[], Any]:
    if op is _aten.relu_.default:
        return args[0].relu_
    if op._schema.is_mutable:
        return partial(op._op, *args, **kwargs)
    if op in (_aten._to_copy.default, _aten.clone.default):
        return partial(result.copy_, args[0])
    if op is _aten.relu.default:
        return partial(torch.clamp_min, args[0], 0, out=result)
    if op in _FILLERS:
        return partial(result.fill_, _FILLERS[op])
    if op is _aten.scalar_tensor.default:
        return partial(result.fill_, args[0])
    if op in _BINDINGS:
        return partial(_BINDINGS[op], *args, **kwargs, out=result)
    outputs, variant = tensors_in(result), _out_variant(op)
    if variant and len(names := _names(variant, is_out=True)) == len(outputs):
        known = {name: value for name, value in kwargs.items() if name in _names(variant, is_out=False)}
        return partial(variant._op, *args, **known, **dict(zip(names, outputs, strict=True)))
    return lambda: torch._foreach_copy_(outputs, tensors_in(op._op(*args, **kwargs)))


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


def _storages(value: Any) -> set[UntypedStorage]:
    return {tensor.untyped_storage() for tensor in tensors_in(value) if tensor.numel()}


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in nested lists."""
    tensors: list[Tensor] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if type(item) in (list, tuple):
            tensors += tensors_in(item)
        elif isinstance(item, Tensor):
            tensors.append(item)
    return tensors


def mapped(change: Callable[[Any], Any], value: Any, kind: type = Tensor) -> Any:
    """Nested lists and dicts, with each item of that `kind` changed."""
    if isinstance(value, dict):
        return {key: mapped(change, item, kind) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mapped(change, item, kind) for item in value]
    return change(value) if isinstance(value, kind) else value
