"""Randomized prior functions (Osband et al. 2018)."""

from collections.abc import Sequence

from torch import Tensor, nn

from marl.networks.dense import Dense, dense_stack
from marl.networks.encoders import Encoders
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import ObservationSpec

_WIDTH = 64
_CHANNELS, _PATCHES_ACROSS = 8, 10


class Prior(nn.Module):
    """A frozen random function for each head, whose outputs have a std of about `scale`.

    A prior only has to differ between heads and between observations, so it is far smaller than the network.
    """

    def __init__(
        self, view: ObservationSpec, settings: NetworkSettings, outputs: int, heads: int, scale: float
    ) -> None:
        super().__init__()
        patch = min(view.main_input.extent) // _PATCHES_ACROSS
        filters = [(_CHANNELS, patch, patch)] if patch > 1 else []
        shared = settings.model_dump(include={"standardize", "rescale", "keypoints"})
        self.encoders = Encoders(view, NetworkSettings(filters=filters, **shared))
        self.hidden = dense_stack([self.encoders.width, _WIDTH], layer_norm=True)
        self.last = Dense(_WIDTH, outputs, heads)
        self.hidden.get_submodule("0").get_parameter("bias").data.zero_()  # It would drown a one-hot input.
        self.last.shrink(scale * 6**0.5)  # ReLU leaves a mean square of 1/2, and the weights have a variance of 1/3n.
        self.requires_grad_(False)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.last(self.hidden(self.encoders(inputs)))
