"""Bootstrapped DQN (Osband et al. 2016), with randomized priors (Osband et al. 2018)."""

from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from marl.arrays import Array
from marl.learners.base import Context, Workload
from marl.learners.dqn import DQN, DQNSettings
from marl.networks.head import best_legal, vote
from marl.policies.policy import Turn
from marl.replay.bootstrap import HeadMasks
from marl.replay.steps import StepIndices


class BootstrapSettings(DQNSettings):
    """An ensemble of value functions, whose disagreement drives exploration."""

    heads: PositiveInt = 10
    """Members of the ensemble."""
    sharing: Literal["torso", "encoder", "nothing"] = "torso"
    """What the members share: everything but the last layer, only the encoder, or nothing."""
    mask_probability: float = Field(0.5, gt=0, le=1)
    """The chance that a head trains on a decision, drawn once when it is stored."""
    prior_scale: float = Field(1.0, ge=0)
    """The scale of the frozen random function that is added to each head; 0 for none."""
    acting: Literal["sample", "vote", "mean", "ucb"] = "sample"
    """In training: one head for each seat and episode, the majority, the mean value, or the mean plus a bonus."""
    ucb_bonus: float = Field(1.0, ge=0)
    """With `ucb`, how many of the heads' standard deviations are added to their mean."""
    playing: Literal["vote", "mean"] = "vote"
    """How the saved policy combines its heads."""


class Bootstrap(DQN):
    """An ensemble of DQNs with randomized priors, which explores deeply by following one member for an episode."""

    Settings = BootstrapSettings
    settings: BootstrapSettings

    def __init__(self, settings: BootstrapSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.head_masks = HeadMasks(
            partial(context.add_column, "head_masks"), settings.mask_probability, settings.heads, self.rng
        )
        self.seat_heads = context.seat_state("head", dtype=np.int64)
        """The head that each seat follows in its current episode."""

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """For a puzzle: no dithering, strong priors, and optimism that spreads fast.

        Elsewhere the priors are small, since the network has to undo them wherever it goes.
        """
        usual = super().suggest(workload)
        if not workload.is_puzzle:
            return usual | {"prior_scale": 0.02}
        every = min(usual["update_every"], 8)
        return usual | {
            **dict.fromkeys(["epsilon_start", "epsilon_end", "epsilon_high"], 0.0),
            **dict.fromkeys(["double", "dueling"], False),
            "prioritized": True,
            "importance_exponent": 0.0,
            "heads": 20,
            "mask_probability": 1.0,
            "n_step": 1,
            "learning_starts": 100,
            "update_every": every,
            "target_every": 2 * every,
        }

    def choose(self, turn: Turn) -> Array:
        """The best legal actions by the `acting` rule."""
        seats, rule = turn.indices.seats, self.settings.acting
        beginning = seats[self.buffer.is_first(turn.indices)]
        self.seat_heads[beginning] = self.rng.integers(self.settings.heads, size=len(beginning))
        with torch.inference_mode():
            values, legal = (
                self.network.values(self.network(turn.inputs(self.network))),
                self.network.tensor(turn.masks),
            )
            if rule == "sample":
                scores = values[self.network.tensor(self.seat_heads[seats]), torch.arange(len(seats))]
            elif rule == "vote":
                scores = vote(values, legal)
            else:
                bonus = self.settings.ucb_bonus if rule == "ucb" else 0.0
                scores = values.mean(dim=0) + bonus * values.std(dim=0, correction=0)
            return best_legal(scores, legal).cpu().numpy()

    def observe(self, decisions: StepIndices) -> None:
        """Draw the decisions' masks, and add them to the replay."""
        self.head_masks.draw(decisions)
        super().observe(decisions)

    def weights(self, decisions: StepIndices) -> Tensor:
        """[heads, batch]: the masks, times any importance weights."""
        masks = self.network.tensor(self.head_masks[decisions]).T
        importance = super().weights(decisions)
        return masks if importance is None else masks * importance

    def figures(self, values: Tensor) -> dict[str, Tensor]:
        """The mean value, and the heads' disagreement: the standard deviation of their values."""
        return super().figures(values) | {"disagreement": values.std(dim=0, correction=0).mean()}
