"""A copy of the buffer's pictures on a GPU, so that each crosses over once, and not in every stack of every batch."""

import numpy as np
import torch
from torch import Tensor

from marl.arrays import Array
from marl.compute.hardware import is_cuda, to_device
from marl.pipeline.observation_spec import AgentObservationSpec, ObservationSpec

_SHARE_OF_FREE_MEMORY = 0.6
_ROWS_AT_ONCE = 4096


class DeviceFrames:
    """Rows of frames, as uint8."""

    def __init__(self, rows: int, frame_bytes: int, device: str) -> None:
        self._frames = torch.zeros((rows, frame_bytes), dtype=torch.uint8, device=device)

    @staticmethod
    def suit(views: list[ObservationSpec], size: int, device: str) -> bool:
        """Whether every frame is just a picture, and `size` bytes of them fit on the GPU. Other frames are small."""
        are_pictures = all(isinstance(view, AgentObservationSpec) and view.is_one_picture for view in views)
        return is_cuda(device) and are_pictures and size < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]

    def put(self, rows: Array, frames: Array) -> None:
        """Store frames in `rows`."""
        device = self._frames.device
        for part in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(rows), _ROWS_AT_ONCE)):
            self._frames.index_copy_(0, to_device(rows[part], device), to_device(frames[part], device))

    def present(self, view: ObservationSpec, rows: Array, agents: Array) -> list[Tensor]:
        """What `view.present` gives for the frames in `rows` [batch, stack]."""
        assert isinstance(view, AgentObservationSpec)
        device, shape = self._frames.device, view.inputs[0].shape
        pictures = self._frames[to_device(rows, device)][..., : np.prod(shape[1:])].reshape(-1, *shape)
        if (is_mirrored := view.mirrors(agents)).any():
            pictures = torch.where(to_device(is_mirrored, device).view(-1, 1, 1, 1, 1), pictures.flip(-2), pictures)
        return [pictures, *(to_device(array, device) for array in view.indicators(agents))]
