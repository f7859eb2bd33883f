"""Nested state in one safetensors file: tensors as tensors, the rest as JSON, and nothing pickled."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from marl.errors import DamagedFileError
from marl.store.files import check_format, write_atomically
from marl.store.migrations import FORMATS, Kind, upgraded

_TENSOR, _ARRAY = "$tensor", "$array"


def encode_state(kind: Kind, state: dict[str, Any]) -> bytes:
    """The bytes of a safetensors file that holds `state`: nested dicts and lists of tensors, arrays and JSON."""
    tensors: dict[str, torch.Tensor] = {}

    def extract_tensors(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            tensors[name] = torch.as_tensor(value).detach().cpu().contiguous()
            return {_ARRAY if isinstance(value, np.ndarray) else _TENSOR: name}
        if isinstance(value, dict):
            return {key: extract_tensors(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [extract_tensors(item, f"{name}/{index}") for index, item in enumerate(value)]
        return value

    text = json.dumps(extract_tensors(state, ""))
    metadata = {"kind": kind, "format": str(FORMATS[kind]), "state": text, "checksum": _checksum(text, tensors)}
    return safetensors.torch.save(tensors, metadata)


def save_state(path: Path, kind: Kind, state: dict[str, Any]) -> None:
    """Write `state`, atomically."""
    write_atomically(path, encode_state(kind, state))


def load_state(path: Path, kind: Kind) -> dict[str, Any]:
    """Read what `save_state` wrote, in this release or an earlier one."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise DamagedFileError(f"{path} is not a marl {kind} file.")
            check_format(path, int(metadata["format"]), FORMATS[kind])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        has_checksum = "checksum" in metadata or metadata["format"] != "1"  # The first format had none.
        if has_checksum and metadata["checksum"] != _checksum(metadata["state"], tensors):
            raise ValueError("its checksum is wrong")

        def insert_tensor(node: dict[str, Any]) -> Any:
            return (
                tensors[node[_ARRAY]].numpy() if _ARRAY in node else tensors[node[_TENSOR]] if _TENSOR in node else node
            )

        return upgraded(kind, json.loads(metadata["state"], object_hook=insert_tensor), int(metadata["format"]))
    except FileNotFoundError:
        raise DamagedFileError(f"{path} is missing.") from None
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise DamagedFileError(f"{path} is damaged, or is not a marl {kind} file: {str(error).rstrip('.')}.") from error


def _checksum(text: str, tensors: dict[str, torch.Tensor]) -> str:
    checksum = zlib.crc32(text.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{tensor.dtype}{tensor.shape}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
