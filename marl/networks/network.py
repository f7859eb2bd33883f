"""The Q-network, which is also the base class of all other networks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from marl.arrays import Array
from marl.compute.hardware import full_precision, to_device
from marl.errors import MarlError
from marl.networks.dense import Dense, dense_stack
from marl.networks.encoders import Encoders
from marl.networks.head import HeadSettings, ValueHead, best_legal, vote
from marl.networks.memory import LastActions, Memory
from marl.networks.prior import Prior
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import ObservationSpec


class Network(nn.Module):
    """Encoders, a dense torso and a head. For another design, subclass it and override `build` and `forward`."""

    Head: ClassVar[type[HeadSettings]] = HeadSettings
    is_stochastic: ClassVar[bool] = False
    """Whether the network's outputs are a distribution over actions, and not Q-values."""
    state_size: int = 0
    """How many numbers it carries from one of a seat's turns to the next. See `advance`."""
    _anchor: Tensor

    def __init__(self, view: ObservationSpec, settings: NetworkSettings, head: HeadSettings, seed: int = 0) -> None:
        super().__init__()
        self.view, self.settings, self.head_settings = view, settings, head
        self.register_buffer("_anchor", torch.empty(0), persistent=False)  # Tells the device faster than a parameter.
        self.last_actions: LastActions | None = None
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.build()
        if settings.memory and not self.last_actions:
            raise MarlError(f"{type(self).__name__} cannot have network.memory, as it does not use `build_encoders`.")
        self.is_new = True
        """Whether the weights are freshly initialized: neither calibrated nor loaded."""
        self._noisy_layers = [layer for layer in self.modules() if isinstance(layer, Dense) and layer.is_noisy]
        self.eval().to(memory_format=torch.channels_last)

    def build(self) -> None:
        """Create the layers. Torch's generator is seeded for this."""
        view, settings, head = self.view, self.settings, self.head_settings
        self.encoders = self.build_encoders(members=head.heads if head.sharing == "nothing" else 0)
        widths = [self.encoders.width, *settings.layers]
        self.torso = dense_stack(widths, settings.layer_norm, 0 if head.sharing == "torso" else head.heads, head.noisy)
        self.head = ValueHead(widths[-1], view.codec.mask_shape, head)
        outputs = view.action_count * max(head.atoms, 1)
        self.prior = Prior(view, settings, outputs, head.heads, head.prior_scale) if head.prior_scale else None

    def build_encoders(self, members: int = 0) -> Encoders:
        """The encoders of all inputs, which hold the memory if the settings ask for one."""
        view, settings = self.view, self.settings
        if not settings.memory:
            return Encoders(view, settings, members)
        if members:
            raise MarlError("an ensemble has one network.memory, so learner.sharing must be 'encoder' or 'torso'.")
        self.state_size = settings.memory_size + len(view.codec.sizes)
        self.last_actions = LastActions(np.arange(settings.memory_size, self.state_size), view.codec.is_continuous)
        return Memory(view, settings)

    def forward(self, observations: Sequence[Array | Tensor]) -> Tensor:
        """The head's outputs for the inputs that the observation spec presents."""
        inputs, head = [self.tensor(batch) for batch in observations], self.head_settings
        features = self.encoders(inputs)
        if head.sharing == "encoder":
            features = _average_gradient(features, head.heads)
        features = self.torso(features)
        if head.sharing == "torso":
            features = _average_gradient(features, head.heads)
        outputs = self.encoders.steer(self.head(features), inputs, head.atoms > 0)
        if self.prior:
            with full_precision(outputs):  # Its rounding would be noise in every value.
                outputs = outputs + self.prior(inputs).reshape(outputs.shape)
        return outputs

    def calibrate(self, observations: Sequence[Array | Tensor]) -> None:
        """Fit the scaling of inputs to a batch. Do this before the first update of new weights."""
        for encoders in self.modules():
            if isinstance(encoders, Encoders):
                encoders.calibrate([self.tensor(batch) for batch in observations])
        self.is_new = False

    def advance(self, observations: Sequence[Tensor], state: Tensor) -> Tensor:
        """The seats' state after these observations, which `forward` gets as its last input. It starts as zeros."""
        return self.encoders.advance(observations, state) if isinstance(self.encoders, Memory) else state

    def note_actions(self, state: Tensor, actions: Tensor, legal: Tensor) -> Tensor:
        """The state that a turn leaves for the next, given the actions that were taken in it and their masks."""
        return self.last_actions(state, actions, legal) if self.last_actions else state

    def values(self, outputs: Tensor) -> Tensor:
        """The value of each action, for each head if there are several."""
        return self.head.values(outputs) if self.head_settings.atoms else outputs

    def scores(self, observations: Sequence[Array | Tensor], legal: Array | Tensor) -> Tensor:
        """A score for each action, in the shape of `legal`. The policy chooses the legal action with the highest."""
        values = self.values(self(observations))
        if not self.head_settings.heads:
            return values
        return vote(values, self.tensor(legal)) if self.head_settings.playing == "vote" else values.mean(dim=0)

    def choose(self, observations: Sequence[Array | Tensor], legal: Array | Tensor) -> Tensor:
        """The policy's best legal actions."""
        return best_legal(self.scores(observations, legal), self.tensor(legal))

    def estimates(self, observations: Sequence[Array | Tensor]) -> Tensor:
        """The value of each action, as the mean over any heads, in rewards after scaling."""
        values = self.values(self(observations))
        return values.mean(dim=0) if self.head_settings.heads else values

    def keep_to_agents(self, agents: Sequence[int]) -> None:
        """Read the indicator of an agent outside `agents`, which training never showed, as that of the first."""
        for encoders in self.modules():
            if isinstance(encoders, Encoders):
                encoders.keep_to_agents(agents)

    def mix(self, values: Tensor, observations: Sequence[Tensor], legal: Tensor) -> Tensor:
        """The value of a whole action, from the values of its parts, in networks that have a rule for that."""
        return values

    def member(self, place: int) -> Network | None:
        """The network that plays for one member of a decentralized team; None for any other network."""
        return None

    @contextmanager
    def exploring(self, noise: torch.Generator) -> Iterator[None]:
        """Within the block, noisy layers draw from `noise`. Outside it, they use their mean weights."""
        for layer in self._noisy_layers:
            layer.noise = noise
        try:
            yield
        finally:
            for layer in self._noisy_layers:
                layer.noise = None

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Training mode, which only users' own layers, such as dropout or batch normalization, take notice of."""
        if not self.is_built_in:
            self.train()
        yield
        if not self.is_built_in:
            self.eval()

    @property
    def is_built_in(self) -> bool:
        """Whether none of the network's layers are the user's own."""
        return not self.settings.encoder and type(self).__module__.startswith("marl.")

    def is_capturable(self) -> bool:
        """Whether a pass runs none of the user's code, which a captured graph would skip."""
        hooks = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
        return self.is_built_in and not any(getattr(layer, name) for layer in self.modules() for name in hooks)

    @property
    def is_exploring(self) -> bool:
        """Whether the noisy layers are drawing noise now."""
        return bool(self._noisy_layers and self._noisy_layers[0].noise)

    def round_torso(self) -> None:
        """Keep the torso's weights in bf16, in a frozen network that only runs under autocast, to save the casts."""
        for name, layer in self.named_modules():
            if isinstance(layer, Dense) and "torso" in name.split("."):
                layer.bfloat16()

    def take_weights(self, weights: Mapping[str, Any]) -> None:
        """Copy `weights` in, or say why they do not fit."""
        try:
            self.load_state_dict(weights)
            self.is_new = False
        except RuntimeError as error:
            reason = str(error).splitlines()[1].strip()
            raise MarlError(
                f"the saved weights do not fit the network, learner and pipeline settings: {reason}"
            ) from None

    def check_finite(self, name: str) -> None:
        """Refuse weights that are not finite, so that they never replace good ones on disk."""
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise MarlError(
                f"the weights of the policy '{name}' have become NaN or infinite. "
                "Look for NaN in the observations with `marl check`, or lower learner.learning_rate."
            )

    def tensor(self, array: Array | Tensor) -> Tensor:
        """`array` on this network's device."""
        return to_device(array if isinstance(array, np.ndarray) else torch.as_tensor(array), self.device)

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return self._anchor.device


def _average_gradient(shared: Tensor, heads: int) -> Tensor:
    """Heads' gradients add up in what they share, so it takes 1/K of them (Osband et al. 2016)."""
    return torch.lerp(shared.detach(), shared, 1 / heads) if heads > 1 and shared.requires_grad else shared
