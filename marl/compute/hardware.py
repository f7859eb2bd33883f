"""What the processor or GPU offers, and torch's share of the cores."""

import re
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import torch
from torch import Tensor

from marl.arrays import Array


def is_cuda(device: str) -> bool:
    """Whether a device is `cuda` or `cuda:N`."""
    return device.startswith("cuda")


def has_native_bf16(device: str) -> bool:
    """Whether bf16 runs in hardware. Emulated, it is slower than fp32."""
    if is_cuda(device):
        return not gpu_fault(device) and torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def gpu_fault(device: str) -> str | None:
    """Why torch cannot use a CUDA device, if it cannot."""
    if not torch.cuda.is_available():
        return "torch finds no CUDA device"
    if (torch.device(device).index or 0) >= (count := torch.cuda.device_count()):
        return f"the last CUDA device that torch finds is cuda:{count - 1}"
    major, minor = capability = torch.cuda.get_device_capability(device)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # A kernel runs on later GPUs of its own generation, and PTX is compiled for any later one. ROCm lists neither.
    fits = [(int(a), int(b)) <= capability and (kind == "compute" or int(a) == major) for kind, a, b in built]
    return (
        f"torch {torch.__version__} has no kernels for this GPU (sm_{major}{minor})" if fits and not any(fits) else None
    )


def full_precision(tensor: Tensor) -> AbstractContextManager[Any]:
    """Switches any autocast off. Entering that context costs as much as a small layer, so it is done only if needed."""
    device = tensor.device.type
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()


def to_device(array: Array | Tensor, device: torch.device) -> Tensor:
    """`array` as a tensor on `device`. On its way to a GPU it is pinned, so that the copy holds up neither side."""
    tensor = array if isinstance(array, Tensor) else torch.from_numpy(array)
    if tensor.device == device:
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True) if tensor.is_cpu else tensor.to(device)


def use_threads(count: int, undo: ExitStack) -> None:
    """Give torch `count` threads, until `undo` closes."""
    undo.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(count)


def best_device() -> str:
    """The first GPU that torch can use, or else the CPU."""
    gpus = ["cuda", *(f"cuda:{index}" for index in range(1, torch.cuda.device_count()))]
    return next((gpu for gpu in gpus if not gpu_fault(gpu)), "cpu")


def flush_denormals(undo: ExitStack) -> None:
    """Flush denormal numbers to zero until `undo` closes. Idle units' moments decay into them, and they are slow."""
    torch.set_flush_denormal(True)
    undo.callback(torch.set_flush_denormal, False)
