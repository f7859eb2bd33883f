"""Nested state in one safetensors file: tensors as tensors, the rest as JSON, and nothing pickled."""

import json
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch

from marl.errors import MarlError
from marl.store.files import check_format, write_atomically

Kind = Literal["policy", "checkpoint"]
FORMATS: dict[Kind, int] = {"policy": 1, "checkpoint": 1}
_TENSOR = "$tensor"


def save_state(path: Path, kind: Kind, state: dict[str, Any]) -> None:
    """Write dicts and lists of tensors and JSON values."""
    tensors: dict[str, torch.Tensor] = {}

    def lift_tensors(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor):
            tensors[name] = value.detach().cpu().contiguous()
            return {_TENSOR: name}
        if isinstance(value, dict):
            return {key: lift_tensors(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [lift_tensors(item, f"{name}/{index}") for index, item in enumerate(value)]
        return value

    metadata = {"kind": kind, "format": str(FORMATS[kind]), "state": json.dumps(lift_tensors(state, ""))}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def load_state(path: Path, kind: Kind) -> dict[str, Any]:
    """Read what `save_state` wrote."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise MarlError(f"{path} is not a marl {kind} file.")
            check_format(path, int(metadata["format"]), FORMATS[kind])
            state: dict[str, Any] = json.loads(
                metadata["state"],
                object_hook=lambda node: file.get_tensor(node[_TENSOR]).clone() if _TENSOR in node else node,
            )
            return state
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise MarlError(f"{path} is damaged, or is not a marl {kind} file: {error}") from error
