"""Encoders, each of which turns one network input into a flat batch of features."""

from collections.abc import Sequence
from itertools import islice
from math import prod
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from marl.errors import user_code
from marl.networks.attention import Entities, entity_inputs
from marl.networks.keypoints import Keypoints
from marl.networks.scale import OneHot, Rescale, RunningScale, symlog
from marl.networks.settings import NetworkSettings
from marl.networks.sprites import SpriteEncoder
from marl.pipeline.observation_spec import Input, ObservationSpec
from marl.store import code

_ALL = slice(None)
_SMALLEST_STD = 8.0  # In grey levels. A first batch in which little moves must not blow up later pictures.


class Floats(nn.Module):
    """Scales an input to floats: [batch, features] for a vector, [batch, channels, height, width] for a grid."""

    mean: Tensor
    gain: Tensor

    def __init__(self, spec: Input, settings: NetworkSettings) -> None:
        super().__init__()
        self.kind, self._standardizes = spec.kind, settings.standardize and spec.kind == "picture"
        rescales = settings.rescale and spec.is_measured
        self._tame = nn.Identity() if spec.is_unit else symlog
        self._rescale = Rescale(spec.shape[-1], squashes=spec.is_unit) if rescales else nn.Identity()
        self._codes = OneHot(spec.shape[-1], settings.one_hot) if settings.one_hot and spec.holds_codes else None
        self.channels = spec.shape[0] * (self._codes.width if self._codes else spec.shape[-1])
        if settings.normalize and spec.kind == "vector" and not spec.is_unit:
            self._tame = RunningScale(prod(spec.shape), limit=10)
        if self._standardizes:
            self.register_buffer("mean", torch.zeros(1, spec.shape[0] * spec.shape[-1], *spec.extent))
            self.register_buffer("gain", torch.tensor(1 / 255))

    def calibrate(self, stack: Tensor) -> None:
        """Fit the scaling that is fixed by the first batch, and add a batch of vectors to the running statistics."""
        if isinstance(self._rescale, Rescale):
            self._rescale.fit(stack)
        if self._codes:
            self._codes.calibrate(stack)
        if isinstance(self._tame, RunningScale):
            self._tame.update(self._rescale(stack).flatten(1))
        if self._standardizes and self.gain == 1 / 255:
            planes = _planes(stack).float()
            self.mean.copy_(planes.mean(dim=0).round())  # Whole numbers subtract exactly in bf16.
            self.gain.copy_(1 / (planes - self.mean).std().clamp(min=_SMALLEST_STD))

    def forward(self, stack: Tensor) -> Tensor:
        stack = self._rescale(stack)
        if self.kind in ("vector", "points", "sprites"):
            return self._tame(stack.flatten(1).float())
        if self.kind == "board":
            return _planes(self._codes(stack)) if self._codes else self._tame(_planes(stack).float())
        dtype = _float_type(stack)
        planes = _planes(stack).to(dtype, copy=True)
        return planes.sub_(self.mean.to(dtype)).mul_(self.gain) if self._standardizes else planes.div_(255)


def _float_type(stack: Tensor) -> torch.dtype:
    device = stack.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32


def _planes(stack: Tensor) -> Tensor:
    return (torch.cat(stack.unbind(1), dim=-1) if stack.shape[1] > 1 else stack[:, 0]).permute(0, 3, 1, 2)


class Convolutions(nn.Sequential):
    """Convolutions with ReLU. Those of an ensemble's members are computed together, as groups of channels."""

    def __init__(self, spec: Input, settings: NetworkSettings, members: int) -> None:
        super().__init__(floats := Floats(spec, settings))
        self._members, self._pools = members if settings.filters else 0, settings.global_pool
        is_plain_gray = spec.kind == "picture" and spec.shape[-1] == 1 and not settings.standardize
        self._packs = is_plain_gray and [kernel[1:] for kernel in settings.filters[:1]] == [(8, 4)]
        self._packs &= min(spec.extent) >= 8 and not any(length % 4 for length in spec.extent)
        channels, side, groups = floats.channels, min(spec.extent), 1
        for width, kernel, stride in settings.filters:
            # The edge of a board matters as much as its middle, so an odd kernel is centred on every cell.
            padding = kernel // 2 if (spec.kind == "board" and kernel % 2) or side < kernel else 0
            self.append(nn.Conv2d(channels, width * max(members, 1), kernel, stride, padding, groups=groups))
            self.append(nn.ReLU(inplace=True))
            groups = max(members, 1)
            channels, side = width * groups, (side + 2 * padding - kernel) // stride + 1

    def forward(self, stack: Tensor) -> Tensor:
        is_packed = self._packs and stack.dtype == torch.uint8 and not torch.compiler.is_exporting()
        planes = self._first_on_blocks(stack) if is_packed else stack
        for layer in islice(self, 2 * is_packed, None):
            planes = layer(planes)
        places = planes.permute(0, 2, 3, 1).flatten(1, 2)  # Memory order, so flattening needs no copy.
        if self._pools:
            places = torch.cat([places, functional.max_pool2d(planes, planes.shape[2:]).flatten(1)[:, None]], dim=1)
        return places.unflatten(2, (self._members, -1)).movedim(2, 0).flatten(2) if self._members else places.flatten(1)

    def _first_on_blocks(self, stack: Tensor) -> Tensor:
        """The first convolution, with each 4x4 block of pixels as channels, since few channels are twice as slow."""
        batch, frames, height, width, _ = stack.shape
        words = stack.reshape(batch, frames, height // 4, 4, width).view(torch.int32)
        words = words.transpose(2, 3).contiguous().flatten(1, 2)  # Two simple transposes are faster than one of all.
        blocks = words.permute(0, 2, 3, 1).contiguous().view(torch.uint8).permute(0, 3, 1, 2)
        weight, bias = self[1].parameters()
        return functional.conv2d(blocks.to(_float_type(stack)), functional.pixel_unshuffle(weight / 255, 4), bias)


class CustomEncoder(nn.Module):
    """The user's encoder, built as `Class(shape)` with the shape of one float input."""

    def __init__(self, spec: Input, settings: NetworkSettings, members: int) -> None:
        super().__init__()
        reference, scaling = settings.encoder, NetworkSettings(standardize=False, rescale=settings.rescale)
        self.floats, self._reference, self._members = Floats(spec, scaling), reference, members
        shape = tuple(self.floats(torch.zeros(1, *spec.shape)).shape[1:])
        with user_code(f"the encoder {reference}"):
            self.by_member = nn.ModuleList(code.load(reference)(shape) for _ in range(max(members, 1)))

    def forward(self, stack: Tensor) -> Tensor:
        floats = self.floats(stack)
        with user_code(f"the encoder {self._reference}"):
            features = [encoder(floats).flatten(1) for encoder in self.by_member]
        return torch.stack(features) if self._members else features[0]


class _Relabel(nn.Module):
    """Turns one-hot i into row i of `table`."""

    table: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", table, persistent=False)

    def forward(self, one_hots: Tensor) -> Tensor:
        return one_hots.flatten(1).float() @ self.table


class Encoders(nn.Module):
    """An encoder for each input of an observation spec. Their features are concatenated to `width` numbers."""

    def __init__(
        self, view: ObservationSpec, settings: NetworkSettings, members: int = 0, chosen: slice = _ALL
    ) -> None:
        """Only the `chosen` inputs are read. Team members with equal spaces share an encoder."""
        super().__init__()
        self.parts, self._chosen = nn.ModuleList(), slice(*chosen.indices(len(view.inputs)))  # A state may follow.
        self._repeats = [spec.repeats for spec in view.inputs[chosen]]
        lists = entity_inputs(view) if settings.attention else {}
        for place, spec in [*enumerate(view.inputs)][chosen]:
            if settings.encoder and spec is view.main_input:
                self.parts.append(CustomEncoder(spec, settings, members))
            elif place in lists:
                self.parts.append(Entities(spec, lists[place], settings, Floats))
            elif spec.kind == "points":
                self.parts.append(Keypoints(spec, settings.keypoints, members))
            elif spec.kind == "sprites":
                self.parts.append(SpriteEncoder(spec, view.pipeline.sprites))
            else:
                is_flat = spec.kind == "vector"
                self.parts.append(Floats(spec, settings) if is_flat else Convolutions(spec, settings, members))
        has_joystick = view.codec.mask_shape == (len(view.pipeline.sprites.joystick),)
        kinds = [type(part) for part in self.parts]
        self._steering = kinds.index(SpriteEncoder) if has_joystick and SpriteEncoder in kinds else None
        self._indicators = {place: spec.one_hots for place, spec in enumerate(view.inputs[chosen]) if spec.one_hots}
        with torch.no_grad():
            blanks = [torch.zeros(2 * spec.repeats, *spec.shape) for spec in view.inputs]
            self.width: int = Encoders.forward(self.eval(), blanks).shape[-1]

    def calibrate(self, inputs: Sequence[Tensor]) -> None:
        """Fit the scaling of inputs to a batch."""
        for encoder, batch in zip(self.parts, inputs[self._chosen], strict=True):
            for layer in [encoder] if isinstance(encoder, Entities) else encoder.modules():
                if isinstance(layer, Floats | Entities):
                    layer.calibrate(batch)

    def steer(self, outputs: Tensor, inputs: Sequence[Tensor], has_atoms: bool = False) -> Tensor:
        """A network's outputs for the env's own actions, where an encoder has shown it the game flipped."""
        if self._steering is None:
            return outputs
        encoder, views = cast(SpriteEncoder, self.parts[self._steering]), inputs[self._steering]
        return (
            encoder.steer(outputs.movedim(-1, 0), views).movedim(0, -1) if has_atoms else encoder.steer(outputs, views)
        )

    def keep_to_agents(self, agents: Sequence[int]) -> None:
        """Read the indicator of any other agent as that of the first of `agents`."""
        for place, one_hots in self._indicators.items():
            known = [one_hots[agent] for agent in agents]
            read_as = [own if own in known else known[0] for own in range(max(one_hots) + 1)]
            if len(set(read_as)) < len(read_as) and not isinstance(self.parts[place], _Relabel):
                self.parts[place] = _Relabel(torch.eye(len(read_as))[read_as])

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        features = [encoder(batch) for encoder, batch in zip(self.parts, inputs[self._chosen], strict=True)]
        features = [
            part if repeats == 1 else part.unflatten(-2, (-1, repeats)).flatten(-2)
            for part, repeats in zip(features, self._repeats, strict=True)
        ]
        if len(features) == 1:
            return features[0]
        leading = max((part.shape[:-1] for part in features), key=len)
        dtype = max(features, key=Tensor.numel).dtype  # Under autocast, promoting the large part would copy it twice.
        return torch.cat([part.to(dtype).expand(*leading, -1) for part in features], dim=-1)
