"""The encoder for pictures that are kept as lists of points."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from marl.compute.hardware import full_precision
from marl.pipeline.observation_spec import Input

_SHARPNESS = 24.0
_MOTION_GAIN = 8.0  # Sprites cross only a small share of the screen in a step.
_LARGEST_MOTION = 3.0  # More than this is a sprite that appears or vanishes.
_FAINTEST = -40.0  # Fainter attention gives denormal numbers, which are many times slower.


class Keypoints(nn.Module):
    """A spatial softmax (Levine et al. 2016) over only the pixels that are not background.

    Each keypoint learns a direction in (column, row, grey), attends to the pixels that lie furthest that way, and
    reports their mean position. The features are the newest positions, and how they moved from frame to frame.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, spec: Input, count: int, members: int = 0) -> None:
        super().__init__()
        self._members = members
        height, width = spec.extent
        centre, scale = (
            torch.tensor([(width + 1) / 2, (height + 1) / 2, 160]),
            torch.tensor([2 / width, 2 / height, 1 / 48]),
        )
        self.register_buffer("centre", centre.view(3, 1, 1), persistent=False)
        self.register_buffer("scale", scale.view(3, 1, 1), persistent=False)
        angles = torch.arange(count) * (2 * math.pi / count)
        directions = 2 * torch.stack([angles.cos(), torch.zeros(count), angles.sin()], dim=1)
        self.directions = nn.Parameter(directions.repeat(max(members, 1), 1))

    def forward(self, points: Tensor) -> Tensor:
        batch, frames = points.shape[:2]
        with full_precision(points):  # bf16 would round positions by half a pixel.
            pixels = points.flatten(0, 1).permute(1, 2, 0).contiguous().float()
            padding = pixels[0].clamp(max=1).sub_(1).mul_(1e4)
            pixels = (pixels - self.centre).mul_(self.scale)
            places = MeanPosition.apply(self.directions * _SHARPNESS, pixels, padding)
            places = (
                places.unflatten(1, (max(self._members, 1), -1))
                .permute(1, 3, 0, 2)
                .flatten(2)
                .unflatten(1, (batch, frames))
            )
            motion = (places.diff(dim=2) * _MOTION_GAIN).clamp(-_LARGEST_MOTION, _LARGEST_MOTION)
            features = torch.cat([2 * places[:, :, -1:], motion], dim=2).flatten(2)
        return features if self._members else features.squeeze(0)


class MeanPosition(torch.autograd.Function):
    """The mean column and row under weights of 2 ** (direction . pixel + padding), as [2, keypoints, pictures].

    `pixels` is [3, points, pictures]: with pictures last, every reduction is vectorized. The gradient is written
    out because autograd's takes three times as long.
    """

    @staticmethod
    def forward(context: Any, directions: Tensor, pixels: Tensor, padding: Tensor) -> Tensor:
        weights = torch.addmm(padding.view(1, -1), directions, pixels.flatten(1)).view(-1, *padding.shape)
        weights.sub_(weights.amax(dim=1, keepdim=True)).clamp_(min=_FAINTEST).exp2_()
        totals = weights.sum(dim=1)
        means = torch.stack([(weights * axis).sum(dim=1) for axis in pixels[:2]]) / totals
        context.save_for_backward(pixels, weights, totals, means)
        return means

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        pixels, weights, totals, means = context.saved_tensors
        pull = (gradient.contiguous() * math.log(2) / totals)[:, :, None]
        offset = (pull * means[:, :, None]).sum(dim=0)
        logits = torch.addcmul(-offset, pull[0], pixels[0]).addcmul_(pull[1], pixels[1]).mul_(weights)
        return logits.flatten(1) @ pixels.flatten(1).T, None, None
