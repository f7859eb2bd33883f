"""Encoders turn one input, as the view presents it, into a flat batch of features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from marl.env.view import Input, View
from marl.errors import user_code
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


class Convolutions(nn.Sequential):
    """Convolutions with ReLU. Members that have their own are computed together, as groups of channels."""

    def __init__(self, shown: Input, settings: NetworkSettings, members: int) -> None:
        super().__init__(Floats(shown))
        self._members = members if settings.filters else 0
        channels, side, groups = shown.shape[0] * shown.shape[-1], min(shown.extent), 1
        for width, kernel, stride in settings.filters:
            # The edge of a board matters as much as its middle.
            padding = kernel // 2 if shown.kind == "board" or side < kernel else 0
            self.append(nn.Conv2d(channels, width * max(members, 1), kernel, stride, padding, groups=groups))
            self.append(nn.ReLU(inplace=True))
            groups = max(members, 1)
            channels, side = width * groups, (side + 2 * padding - kernel) // stride + 1

    def forward(self, stack: Tensor) -> Tensor:
        planes = super().forward(stack).permute(0, 2, 3, 1)  # Memory order, so flattening needs no copy.
        return planes.unflatten(3, (self._members, -1)).movedim(3, 0).flatten(2) if self._members else planes.flatten(1)


class CustomEncoder(nn.Module):
    """The user's encoder, built as `Class(shape)` with the shape of one float input."""

    def __init__(self, shown: Input, reference: str, members: int) -> None:
        super().__init__()
        self.floats, self._reference, self._members = Floats(shown), reference, members
        shape = tuple(self.floats(torch.zeros(1, *shown.shape)).shape[1:])
        with user_code(f"the encoder {reference}"):
            self.by_member = nn.ModuleList(code.load(reference)(shape) for _ in range(max(members, 1)))

    def forward(self, stack: Tensor) -> Tensor:
        floats = self.floats(stack)
        with user_code(f"the encoder {self._reference}"):
            features = [encoder(floats).flatten(1) for encoder in self.by_member]
        return torch.stack(features) if self._members else features[0]


class Encoders(nn.Module):
    """An encoder for each of a view's inputs. Their features are joined, and `width` is how many there are."""

    def __init__(self, view: View, settings: NetworkSettings, members: int = 0) -> None:
        super().__init__()
        self.parts = nn.ModuleList()
        for shown in view.inputs:
            if settings.encoder and shown is view.main_input:
                self.parts.append(CustomEncoder(shown, settings.encoder, members))
            elif shown.kind == "points":
                self.parts.append(Keypoints(shown, settings.keypoints, members))
            else:
                self.parts.append(Floats(shown) if shown.kind == "vector" else Convolutions(shown, settings, members))
        with torch.no_grad():
            self.width: int = self.eval()([torch.zeros(2, *shown.shape) for shown in view.inputs]).shape[-1]

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        features = [encoder(batch) for encoder, batch in zip(self.parts, inputs, strict=True)]
        if len(features) == 1:
            return features[0]
        leading = max((part.shape[:-1] for part in features), key=len)
        return torch.cat([part.expand(*leading, -1) for part in features], dim=-1)
