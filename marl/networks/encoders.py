"""Encoders turn one input, as the view presents it, into a flat batch of features."""

import torch
from torch import Tensor, nn

from marl.env.view import Input
from marl.errors import MarlError, user_code
from marl.networks.keypoints import Keypoints
from marl.networks.settings import NetworkSettings
from marl.store import code


def symlog(values: Tensor) -> Tensor:
    """Leaves small values nearly alone and tames large ones, so inputs of any scale need no statistics."""
    return values.abs().log1p().copysign(values)


class Floats(nn.Module):
    """Vectors as [batch, features]; pictures and boards as [batch, channels, height, width], channels last."""

    def __init__(self, shown: Input) -> None:
        super().__init__()
        self.kind = shown.kind

    def forward(self, stack: Tensor) -> Tensor:
        if self.kind in ("vector", "points"):
            return symlog(stack.flatten(1).float())
        batch, frames, height, width, channels = stack.shape
        planes = torch.cat(stack.unbind(1), dim=-1) if frames > 1 else stack[:, 0]
        planes = planes.view(batch, height, width, frames * channels).permute(0, 3, 1, 2)
        return planes / 255 if self.kind == "picture" else symlog(planes.float())


class ChannelsLastFlatten(nn.Module):
    """Flattens in memory order, which needs no copy."""

    def forward(self, planes: Tensor) -> Tensor:
        return planes.permute(0, 2, 3, 1).flatten(1)


def build_encoder(shown: Input, settings: NetworkSettings) -> nn.Module:
    """The built-in encoder for an input."""
    if shown.kind == "points":
        return Keypoints(shown, settings.keypoints)
    if shown.kind == "vector":
        return Floats(shown)
    layers: list[nn.Module] = [Floats(shown)]
    channels, side = shown.shape[0] * shown.shape[-1], min(shown.extent)
    for out_channels, kernel, stride in settings.filters:
        # The edge of a board matters as much as its middle.
        padding = kernel // 2 if shown.kind == "board" or side < kernel else 0
        layers += [nn.Conv2d(channels, out_channels, kernel, stride, padding), nn.ReLU(inplace=True)]
        channels, side = out_channels, (side + 2 * padding - kernel) // stride + 1
    return nn.Sequential(*layers, ChannelsLastFlatten())


def build_custom_encoder(shown: Input, reference: str) -> nn.Module:
    """The user's encoder, built as `Class(shape)` with the shape of one float input."""
    floats = Floats(shown)
    example = floats(torch.zeros(2, *shown.shape))
    with user_code(f"the encoder {reference}"):
        encoder = code.load(reference)(tuple(example.shape[1:]))
        if not isinstance(encoder, nn.Module):
            raise MarlError(f"network.encoder {reference} should be a torch.nn.Module.")
        encoder(example)
    return nn.Sequential(floats, encoder, nn.Flatten())
