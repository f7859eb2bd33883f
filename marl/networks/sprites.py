"""The encoder for screens that are kept as sprites, and the joystick that goes with it."""

import numpy as np
import torch
from torch import Tensor, nn

from marl.compute.hardware import full_precision
from marl.pipeline.observation_spec import Input
from marl.pipeline.sprite_settings import SpriteSettings
from marl.pipeline.sprites import BOX_SIZE, OFFSET_SCALE

# Lengths in pixels.
_PLACE, _NEAR, _FAR, _SIZE, _STEP = 40.0, 6.0, 24.0, 16.0, 4.0
_LARGEST_MOTION = 3.0  # More than this is a slot that has passed to another sprite.
_JOINT_WEIGHT = 0.3  # Of what is particular to one combination of the axes and the button.


class SpriteEncoder(nn.Module):
    """Features of the views that `SpriteViews` gives, in the flip of the newest. It has no weights.

    A sprite's place is given on the screen, and from the own sprite at two ranges, since a few pixels decide a hit.
    """

    centre: Tensor
    orders: Tensor
    mixing: Tensor

    def __init__(self, spec: Input, settings: SpriteSettings) -> None:
        super().__init__()
        self._end = BOX_SIZE * spec.slots
        lines = {symmetry.axis: symmetry for symmetry in settings.symmetries}
        centre = [
            lines[axis].line if axis in lines else size / 2 for axis, size in zip("xy", spec.extent[::-1], strict=True)
        ]
        orders = [settings.joystick]
        for axis in "xy":
            orders += [
                [settings.flipped(own, lines[axis]) for own in order] if axis in lines else order for order in orders
            ]
        buffers = {
            "centre": torch.tensor(centre)[:, None],
            "orders": torch.tensor([[*map(settings.joystick.index, order)] for order in orders]),
            "mixing": _mixing(settings.joystick),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, views: Tensor) -> Tensor:
        boxes = views[..., : self._end].float().unflatten(2, (BOX_SIZE, -1))
        flips, ground = views[:, -1, self._end :].float().tensor_split([2], dim=1)
        signs, is_there = (1 - 2 * flips)[:, None, :, None], boxes[:, :, 2:3].clamp(max=1)
        places, sizes = (boxes[:, :, :2] - self.centre) * signs, boxes[:, :, 2:4]
        stayed = is_there[:, 1:] * is_there[:, :-1]
        motion = (places.diff(dim=1) * stayed / _STEP).clamp(-_LARGEST_MOTION, _LARGEST_MOTION)
        growth = (sizes[:, -2:].diff(dim=1) * stayed[:, -1:] / _STEP).tanh()
        places, is_there = places[:, -1:], is_there[:, -1:]
        apart = places - places[..., :1]
        lean = (boxes[:, -1:, 4:] - 128) * signs / (2 * OFFSET_SCALE)
        now = torch.cat(
            [
                places / _PLACE,
                (apart / _NEAR).tanh(),
                (apart / _FAR).tanh(),
                (sizes[:, -1:] / _SIZE).tanh(),
                lean.tanh(),
            ],
            dim=1,
        )
        parts = [is_there, now * is_there, motion, growth]
        return torch.cat([*(part.flatten(1) for part in parts), flips, ground / 255], dim=1)

    def steer(self, outputs: Tensor, views: Tensor) -> Tensor:
        """A network's outputs [..., batch, actions] for the flipped view, as outputs for the env's own actions."""
        flips = views[:, -1, self._end : self._end + 2].long()
        with full_precision(outputs):
            return (outputs @ self.mixing).gather(-1, self.orders[flips[:, 0] + 2 * flips[:, 1]].expand_as(outputs))


def _mixing(joystick: list[tuple[int, int, bool]]) -> Tensor:
    """Keeps the part of the outputs that is a sum over the two axes and the button, and damps the rest.

    So what is learned about one action carries over to those that share an axis with it.
    """
    axes = np.array(joystick, np.int64).reshape(-1, 3)
    one_hots = (axes[:, :, None] == np.arange(-1, 2)).reshape(len(axes), 9).astype(float)
    sums = one_hots @ np.linalg.pinv(one_hots)
    return torch.from_numpy(sums + _JOINT_WEIGHT * (np.eye(len(axes)) - sums)).float()
