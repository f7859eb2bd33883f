"""DQN (Mnih et al. 2015), with each of its usual extensions as a setting."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor

from marl.arrays import Array
from marl.compute.cpu_graph import mapped
from marl.learners.base import Context, Workload
from marl.learners.losses import (
    categorical_losses,
    lambda_returns,
    mean_of_branches,
    pick,
    project,
    td_losses,
    weighted_loss,
)
from marl.learners.optimizer import LossOutput
from marl.learners.q_learner import QLearner, QSettings
from marl.networks.head import best_legal
from marl.networks.memory import unrolling_once
from marl.networks.network import Network
from marl.policies.policy import Turn
from marl.replay.batch import Batch
from marl.replay.prioritized import PrioritizedReplay
from marl.replay.sequences import Windows
from marl.replay.steps import StepIndices
from marl.replay.uniform import UniformReplay
from marl.settings import Count, PositiveCount, Share
from marl.spaces.codec import Form

_USUAL_REPLAY_BYTES = 2 * 2**30
_MOST_BATCHES_IN_A_DRAW, _MOST_BYTES_IN_A_DRAW = 8, 2**17


class DQNSettings(QSettings):
    """Q-learning from replay, toward a target network."""

    replay_steps: PositiveCount = 200_000
    """Env steps that replay holds, for all seats. An episode's last observation takes the room of one."""
    learning_starts: Count = 1000
    """Env steps before the schedule of updates, and epsilon's fall, begin."""
    update_every: PositiveCount = 32
    """Env steps between rounds of updates."""
    updates: PositiveInt = 1
    """Updates of each policy in a round."""
    target_every: PositiveCount = 3200
    """Env steps between copies to the target network."""
    double: bool = True
    """Let the online network choose the action that the target network values."""
    n_step: PositiveInt = 3
    """An agent's own turns whose rewards are summed before bootstrapping."""
    trace_decay: Share = 0.0
    """Above 0, targets are lambda-returns with this lambda, over `sequence_length` turns, and `n_step` is unused."""
    cut_returns: bool = True
    """End an n-step or lambda-return before a random action (Watkins 1989), so that exploring does not bias it."""
    burn_in: NonNegativeInt = 4
    """With `network.memory`, the turns before each sequence that are unrolled with no loss of their own."""
    prioritized: bool = False
    """Replay decisions in proportion to their last error, to the power `priority_exponent`."""
    priority_exponent: Share = 0.5
    """Alpha of prioritized replay."""
    importance_exponent: Share = 0.4
    """Beta of prioritized replay at first. It rises linearly to 1 over the budget."""
    action_gap: float = Field(0.0, ge=0, lt=1)
    """Advantage learning (Bellemare et al. 2016): take this share of an action's shortfall from the best off its
    target, so that the best action stands out from the network's noise. It helps in Pong and with memory, and not in
    Boxing."""
    atoms: NonNegativeInt = 0
    """Learn each value as a distribution on this many atoms (C51); 0 for plain values."""
    support: tuple[float, float] = (-10.0, 10.0)
    """The lowest and highest atom, in rewards after `pipeline.reward_scale`."""
    widen_support: bool = True
    """Double the support at a target copy if targets have fallen outside it, so that large returns are not cut off."""
    branch_fit: Literal["mean", "each"] = "mean"
    """With branches, what is fitted to their one target: the mean of their values (Seyde et al. 2023), or each
    (Tavakoli et al. 2018), to which the other branches' choices are noise. With `atoms` it is always each."""
    noisy: bool = False
    """Give the dense layers learned noise, which explores."""
    noisy_share: Share = 0.5
    """The share of env copies that act with that noise. The rest play as the saved policy will, so that faults which
    noise would cover up, such as never serving, are met and unlearned."""

    @classmethod
    def schedulable(cls) -> list[str]:
        """The settings that take a schedule. `trace_decay` decides here how replay is read, so it takes none."""
        return [key for key in super().schedulable() if key != "trace_decay"]

    @model_validator(mode="after")
    def _check_atoms(self) -> Self:
        if self.atoms == 1 or self.support[0] >= self.support[1]:
            raise ValueError("learner.atoms should be 0 or at least 2, and learner.support should be [lowest, highest]")
        if self.atoms and self.trace_decay:
            raise ValueError("lambda-returns (learner.trace_decay) need learner.atoms = 0")
        return self


class DQN(QLearner):
    """Q-learning from replay, with double, dueling, n-step, priorities, C51 and noisy nets as settings."""

    Settings = DQNSettings
    forms: ClassVar[tuple[Form, ...]] = ("joint", "branches")
    uses_replay = True
    settings: DQNSettings

    def __init__(self, settings: DQNSettings, context: Context) -> None:
        super().__init__(settings, context, exploration_starts=settings.learning_starts)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        if settings.precision == "bf16" and self.is_built_in and self.network.is_built_in and not settings.noisy:
            self.target.round_torso()
        self.replay: UniformReplay | PrioritizedReplay = (
            PrioritizedReplay(self.buffer, self.rng, settings.priority_exponent)
            if settings.prioritized
            else UniformReplay(self.buffer, self.rng)
        )
        self._last_round = self._last_copy = settings.learning_starts
        self._update_every, self._target_every = (
            round(steps / context.share) for steps in (settings.update_every, settings.target_every)
        )
        self._is_branched = bool(context.view.codec.shape) and self.teams != "decentralized"
        needs_sequences = settings.trace_decay or self.reader.has_memory
        self._window = min(settings.sequence_length, settings.batch_size) if needs_sequences else 1
        self._outgrew_support = torch.tensor(False, device=context.device)
        self._new_errors: list[tuple[StepIndices, Tensor]] = []
        self._drawn: list[list[Any]] = []
        """Batches that wait their turn, each after its weights."""
        self._decisions: StepIndices
        """The decisions of the last draw, which is one batch wherever its errors are needed."""
        self._step = self.optimizer.update_function(
            lambda weights, *columns: self.loss(Batch(*columns), weights), self.is_built_in
        )

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """A schedule for the budget. A small one is spent more thoroughly, so that there are still enough updates."""
        steps = workload.steps
        every = max(min(int(workload.batch_size / (workload.reuse * workload.acting_seats)), steps // 2000), 2)
        return super().suggest(workload) | {
            "replay_steps": max(min(steps // 4, 500_000, _USUAL_REPLAY_BYTES // workload.step_bytes), 20_000),
            "learning_starts": int(np.clip(steps // 100, 100, 5000)),
            "update_every": every,
            "target_every": max(min(64 * every, steps // 100), every),
            "n_step": int(np.clip(workload.own_turns // 20, 2 if workload.is_contest else 3, 5)),
            "prioritized": workload.own_turns > 100,  # In long episodes, few steps have anything to teach.
            "double": workload.discount > 0.85,  # Over a short horizon, overestimates cannot build up.
            "support": (-workload.largest_value, workload.largest_value),
        }

    @classmethod
    def history(cls, settings: DQNSettings, copies: int) -> int:
        """Each copy's share of the replay."""
        return -(-settings.replay_steps // copies)

    def choose_with_noise(self, turn: Turn) -> Array:
        """The best legal actions. In the first `noisy_share` of the copies, noisy layers are switched on."""
        if not self.settings.noisy:
            return self.choose(turn)
        is_noisy = turn.indices.seats // len(self.buffer.views) < self.settings.noisy_share * self.copies
        if is_noisy.all():
            return super().choose_with_noise(turn)
        chosen = np.empty((len(is_noisy), *turn.codec.shape), np.int64)
        chosen[~is_noisy] = self.choose(turn[~is_noisy])
        if is_noisy.any():
            chosen[is_noisy] = super().choose_with_noise(turn[is_noisy])
        return chosen

    def record_exploratory(self, indices: StepIndices) -> None:
        """Record which actions were exploratory, so that n-step returns can stop there."""
        if self.settings.cut_returns:
            self.buffer.record_exploratory(indices)

    def observe(self, decisions: StepIndices) -> None:
        """Add decisions to the replay, and make up the rounds of this step that found it empty."""
        super().observe(decisions)
        self.replay.add(decisions)
        self.learn()

    def learn(self) -> None:
        """Play the rounds that are due. They follow the env-step clock exactly, however many copies step at once."""
        settings = self.settings
        while (due := self._last_round + self._update_every) <= self.clock.step:
            can_learn = bool(self.replay)
            if not can_learn and due > self.clock.step - self.copies:
                break
            self._last_round = due
            if due // self._target_every > self._last_copy // self._target_every:
                self._copy_to_target()
                self._last_copy = due
            for _ in range(settings.updates if can_learn else 0):
                self.update()
        self._set_priorities()

    def update(self) -> None:
        """One gradient step on a batch from replay."""
        if not self._drawn:
            self._draw()
        errors = self._step(*self._drawn.pop())
        if errors is not None:
            self._new_errors.append((self._decisions, errors))

    def loss(self, batch: Batch, weights: Tensor | None) -> LossOutput:
        """The loss of a batch."""
        settings = self.settings
        with (
            self.optimizer.autocast(),
            self.network.exploring(self.noise),
            self.target.exploring(self.noise),
            unrolling_once(self.network) if self.reader.has_memory else nullcontext(),
        ):
            with self.network.learning():
                outputs = self.network(batch.observations)
                taken = pick(outputs, batch.actions, atoms=settings.atoms > 0)
                taken = self.network.mix(taken, batch.observations, batch.legal)
            with torch.no_grad():
                if settings.action_gap:
                    batch = replace(batch, rewards=batch.rewards - settings.action_gap * self._gaps(outputs, batch))
                targets = self.targets(batch)
        fits_each = self._is_branched and (settings.branch_fit == "each" or settings.atoms > 0)
        if fits_each:
            targets = targets.unsqueeze(-2 if settings.atoms else -1).expand_as(taken)
        elif self._is_branched:
            taken = mean_of_branches(taken, batch.legal)
        losses = categorical_losses(taken, targets) if settings.atoms else td_losses(taken, targets, settings.huber)
        values = self.network.values(taken.detach())
        errors = None
        if settings.prioritized:
            errors = losses.detach() if settings.atoms else (values - targets).abs()
            errors = mean_of_branches(errors, batch.legal) if fits_each else errors
            errors = errors.reshape(-1, len(batch.actions)).mean(dim=0)
        if fits_each:
            losses, values = (mean_of_branches(each, batch.legal) for each in (losses, values))
        return LossOutput(weighted_loss(losses, weights), self.figures(values), errors)

    def targets(self, batch: Batch) -> Tensor:
        """What the outputs for the actions taken should be."""
        outputs = self.target(batch.next_observations)
        chooser = self.network(batch.next_observations) if self.settings.double else outputs  # van Hasselt et al. 2016
        atoms = self.settings.atoms > 0
        best = pick(outputs, best_legal(self.network.values(chooser), batch.next_legal), atoms=atoms)
        best = self.target.mix(best.softmax(dim=-1) if atoms else best, batch.next_observations, batch.next_legal)
        if self._is_branched:
            best = mean_of_branches(best, batch.next_legal, atoms=atoms)
        if atoms:
            support = self.network.head.support
            means = batch.rewards + batch.discounts * (best * support).sum(dim=-1)
            self._outgrew_support |= ((means < support[0]) | (means > support[-1])).any()
            return project(best, batch.rewards, batch.discounts, support)
        if batch.continues is not None:
            decay = self.settings.trace_decay
            return lambda_returns(batch.rewards, batch.discounts, best, batch.continues, decay, self._window)
        return torch.addcmul(batch.rewards, batch.discounts, best)

    def weights(self, decisions: StepIndices) -> Tensor | None:
        """How much each decision's loss counts; None for all alike."""
        if not isinstance(self.replay, PrioritizedReplay):
            return None
        first = self.settings.importance_exponent
        exponent = first + (1 - first) * self.clock.progress
        return self.network.tensor(self.replay.weights(decisions, exponent, self._window))

    def figures(self, values: Tensor) -> dict[str, Tensor]:
        """What to log about the values of the actions taken."""
        return {"value": values.mean()}

    def start_from(self, network: Network) -> None:
        """Begin with these weights, in the target network too."""
        super().start_from(network)
        self.target.take_weights(network.state_dict())

    def forget(self) -> None:
        """Empty the replay."""
        self.replay.forget()
        self._drawn.clear()

    def state(self) -> dict[str, Any]:
        """A Q-learner's state, the target network, the replay's index, and where the schedule stands."""
        schedule = [self._last_round, self._last_copy, bool(self._outgrew_support)]
        return super().state() | {
            "target": self.target.state_dict(),
            "replay": self.replay.state(),
            "schedule": schedule,
            "drawn": mapped(Tensor.clone, self._drawn),  # Sequences appear twice in a batch, and a file has no links.
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Restore what `state` saved. If the buffer is empty, updates wait for it to refill."""
        super().restore(state)
        self.target.take_weights(state["target"])
        if not self.buffer.is_empty:
            self.replay.restore(state["replay"])
            self._last_round, self._last_copy, outgrew_support = state["schedule"]
            self._outgrew_support.fill_(outgrew_support)
            self._drawn = mapped(self.network.tensor, state["drawn"])
        else:
            self._last_round = self._last_copy = self.clock.step + self.settings.learning_starts

    def _draw(self) -> None:
        """Reading a small batch is nearly all overhead, so several are read at once, unless priorities change."""
        settings, view, count = self.settings, self.network.view, 1
        if self.is_built_in and not settings.prioritized:
            batch_bytes = 2 * settings.batch_size * view.frame_bytes * view.pipeline.frame_stack
            count = max(min(_MOST_BYTES_IN_A_DRAW // batch_bytes, _MOST_BATCHES_IN_A_DRAW), 1)
        weights: Tensor | None
        if settings.trace_decay or self.reader.has_memory:
            batches, weights = self._draw_sequences(count)
        else:
            self._decisions = self.replay.sample(count * settings.batch_size)
            batches, weights = self._read(settings.n_step).split(count), self.weights(self._decisions)
        if self.network.is_new:
            self.network.calibrate(batches[0].observations)
            self.target.calibrate(batches[0].observations)
        shares = [weights] * count
        if weights is not None and count > 1:
            shares = [own.contiguous() for own in weights.chunk(count, dim=-1)]
        self._drawn = [[share, *vars(batch).values()] for share, batch in zip(shares, batches, strict=True)]

    def _draw_sequences(self, count: int) -> tuple[list[Batch], Tensor]:
        """Batches of consecutive transitions, and their weights."""
        settings, tensor, length = self.settings, self.network.tensor, self._window
        windows = Windows.sample(self.replay, count * (settings.batch_size // length), length, self.rng)
        self._decisions = decisions = windows.decisions
        whole = self._read(steps := 1 if settings.trace_decay else settings.n_step)
        if settings.trace_decay:
            whole = replace(whole, continues=tensor(windows.continues & ~self.buffer.exploratory(decisions.after(1))))
        batches = whole.split(count)
        if self.reader.has_memory:
            batches = self.reader.with_sequences(batches, windows, steps, settings.burn_in)
        weights = self.weights(decisions)
        return batches, tensor(windows.weights) if weights is None else weights * tensor(windows.weights)

    def _read(self, steps: int) -> Batch:
        """The transitions of the last draw."""
        batch = Batch.read(self.buffer, self._decisions, steps, self.settings.discount, self.network.device)
        return replace(batch, rewards=self.centered(batch.rewards, batch.discounts))

    def _gaps(self, outputs: Tensor, batch: Batch) -> Tensor:
        """How far the value of each action taken is below that of the best legal one."""
        values = self.network.values(outputs)
        best, taken = (
            self.network.mix(pick(values, actions), batch.observations, batch.legal)
            for actions in (best_legal(values, batch.legal), batch.actions)
        )
        return mean_of_branches(best - taken, batch.legal) if self._is_branched else best - taken

    def _copy_to_target(self) -> None:
        if self.settings.atoms and self.settings.widen_support and self._outgrew_support:
            prior = getattr(self.network, "prior", None)
            self.network.head.widen_support(prior and prior.last)
            self._outgrew_support.zero_()
        self.target.take_weights(self.network.state_dict())

    def _set_priorities(self) -> None:
        """Errors wait on the device until a step's updates are done, so that it is read once and not in each."""
        if self._new_errors and isinstance(self.replay, PrioritizedReplay):
            decisions, errors = zip(*self._new_errors, strict=True)
            self.replay.update(StepIndices.join(decisions), torch.cat(errors).cpu().numpy())
            self._new_errors.clear()
