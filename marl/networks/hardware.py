"""What the processor or GPU offers, and torch's share of the cores."""

import ctypes
import platform
from contextlib import ExitStack

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def has_native_bf16(device: str) -> bool:
    """Whether bf16 runs in hardware. Emulated, it is slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def use_threads(count: int, undo: ExitStack) -> None:
    """Give torch `count` threads, until `undo` closes."""
    undo.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(count)


def best_device() -> str:
    """CUDA where there is one."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def tune_for_updates(undo: ExitStack) -> None:
    """Remove two costs that creep up on a long run."""
    if platform.libc_ver()[0] == "glibc":
        # glibc would hand each update's temporaries back to the kernel, only to fault them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
    # The optimizer's moments for idle units decay into denormal numbers, which are many times slower.
    torch.set_flush_denormal(True)
    undo.callback(torch.set_flush_denormal, False)
