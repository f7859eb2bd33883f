"""What the processor or GPU offers, and torch's share of the cores."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import torch
from torch import Tensor

from marl.arrays import Array


def has_native_bf16(device: str) -> bool:
    """Whether bf16 runs in hardware. Emulated, it is slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def full_precision(tensor: Tensor) -> AbstractContextManager[Any]:
    """Switches any autocast off. Entering that context costs as much as a small layer, so it is done only if needed."""
    device = tensor.device.type
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()


def to_device(array: Array | Tensor, device: torch.device) -> Tensor:
    """`array` as a tensor there. On its way to a GPU it is pinned, so that the copy holds up neither side."""
    tensor = array if isinstance(array, Tensor) else torch.from_numpy(array)
    if tensor.device == device:
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True) if tensor.is_cpu else tensor.to(device)


def use_threads(count: int, undo: ExitStack) -> None:
    """Give torch `count` threads, until `undo` closes."""
    undo.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(count)


def best_device() -> str:
    """CUDA where there is one."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def flush_denormals(undo: ExitStack) -> None:
    """The optimizer's moments for idle units decay into denormal numbers, which are many times slower than zero."""
    torch.set_flush_denormal(True)
    undo.callback(torch.set_flush_denormal, False)
