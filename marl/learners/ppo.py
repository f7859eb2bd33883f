"""PPO (Schulman et al. 2017) and MAPPO (Yu et al. 2022)."""

from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveInt, field_validator
from torch import Tensor

from marl.arrays import Array, derive_seed
from marl.compute.hardware import use_threads
from marl.learners import transforms
from marl.learners.base import Context, Learner, LearnerSettings, Workload
from marl.learners.losses import advantages, clipped_losses, td_losses
from marl.learners.memory import InputReader
from marl.learners.optimizer import LossOutput, Optimizer
from marl.learners.transforms import WholeBatch
from marl.networks import distributions
from marl.networks.actor import ActorCritic, ActorSettings, TeamActorCritic
from marl.policies.policy import Turn, for_acting
from marl.replay.rollout import Rollout, in_batches
from marl.replay.steps import StepIndices
from marl.settings import Share
from marl.store import code


class PPOSettings(LearnerSettings):
    """Clipped policy gradients on fresh rollouts."""

    rollout_steps: PositiveInt = 128
    """Env steps of each copy in a rollout."""
    epochs: PositiveInt = 4
    """Passes over a rollout."""
    trace_decay: Share = 0.95
    """Lambda of generalized advantage estimation."""
    clip: float = Field(0.2, gt=0)
    """How far the ratio of an action's new and old probability may move from 1 and still gain."""
    entropy_bonus: float = Field(0.01, ge=0)
    """The weight of the entropy of discrete choices in the loss."""
    value_weight: float = Field(1.0, ge=0)
    """The weight of the critic's loss, which is measured in standard deviations of the returns."""
    shared_torso: bool = False
    """Let the critic share the actor's dense layers too, and not only its encoders. It has no effect in `mappo`."""
    sequence_length: PositiveInt = 16
    """With `network.memory`, the consecutive turns that gradients flow back through."""
    transforms: list[str] = []
    """Functions, as `file.py:function`, that see each whole batch before its advantages are computed."""

    @field_validator("transforms", mode="before")
    @classmethod
    def _allow_just_one(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given


class PPO(Learner):
    """Clipped policy gradients on fresh rollouts, for discrete, composite and continuous actions."""

    Settings = PPOSettings
    Network: ClassVar[type[ActorCritic | TeamActorCritic]] = ActorCritic
    forms, takes_continuous, is_synchronous = ("branches", "joint"), True, True
    network_settings = {"normalize": True}
    network: ActorCritic | TeamActorCritic

    def __init__(self, settings: PPOSettings, context: Context) -> None:
        self.settings, self.buffer = settings, context.buffer
        head = ActorSettings(shared_torso=settings.shared_torso)
        self.network = self.Network(context.view, context.network, head, context.seed).to(context.device)
        self.optimizer = Optimizer(self.network, settings, context)
        self.rng = np.random.default_rng(derive_seed(context.seed, "draws"))
        self.transforms = [(reference, code.load(reference)) for reference in settings.transforms]
        self._codec = codec = context.view.codec
        self._is_continuous = self.network.tensor(codec.is_continuous) if codec.is_continuous.any() else None
        self._is_choice = self.network.tensor(~codec.is_continuous)
        self._deciders = self.network.tensor(np.eye(codec.deciders[-1] + 1, dtype=np.float32)[codec.deciders])
        """[parts, members]. Each member of a decentralized team has its own ratio of probabilities."""
        self._old_log_probs = context.add_column("log_probs", (self._deciders.shape[1],))
        self.reader = InputReader(self.network, context, settings.sequence_length, self.is_built_in)
        self._fresh: list[StepIndices] = []
        self._steps_left = settings.rollout_steps + 1  # A step's decisions come in after its `learn`.
        self._step = self.optimizer.update_function(self._loss, self.is_built_in)
        network, captures = self.network, self.is_built_in and context.captures
        self._outputs = for_acting(lambda *seen: self._by_part(network(seen)), network, captures)
        self._log_probs = for_acting(lambda *tensors: self._assess(*tensors)[0], network, captures)
        self._sees_pictures = any(shown.kind == "picture" for shown in context.view.inputs)

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """Shorter rollouts for a small budget, so that there are still enough of them."""
        return super().suggest(workload) | {
            "rollout_steps": int(np.clip(workload.steps // 6000, 16, 64)),
            "max_gradient_norm": 1.0,
            "optimizer_epsilon": 1e-5,
            "shared_torso": workload.has_pictures,
        }

    @classmethod
    def history(cls, settings: PPOSettings, copies: int) -> int:
        """A rollout, in which every step may end an episode and so add two observations."""
        return 2 * (settings.rollout_steps + 2)

    @property
    def updates(self) -> int:
        """Gradient steps so far."""
        return self.optimizer.updates

    @property
    def steps_to_update(self) -> int:
        """The calls of `learn` until the rollout is full."""
        return self._steps_left

    def act(self, turn: Turn) -> Array:
        """Sample from the policy, and record each action's log-probability."""
        legal, tensor = self._by_part(turn.masks), self.network.tensor
        with ExitStack() as undo:
            if not self._sees_pictures:  # Idle threads spin for a while, on the cores that the envs need next.
                use_threads(1, undo)
            self.reader.record(turn)
            outputs = self._outputs(*map(tensor, turn.inputs(self.network)))
            actions = distributions.sample(outputs.cpu().numpy(), legal, self._codec.is_continuous, self.rng)
            log_probs = self._log_probs(outputs, tensor(legal), tensor(actions))
        self._old_log_probs[turn.indices] = log_probs.cpu().numpy()
        return actions.reshape(-1, *self._codec.shape)

    def observe(self, decisions: StepIndices) -> None:
        """Add decisions to the rollout."""
        self._fresh.append(decisions)

    def learn(self) -> None:
        """Once the rollout is full: join it, transform it, compute its advantages once, and optimize."""
        self._steps_left -= 1
        if not self._steps_left:
            self._steps_left, pieces, self._fresh = self.settings.rollout_steps, self._fresh, []
            if pieces:
                rollout = Rollout(pieces)
                if self.network.is_new:
                    self._calibrate(rollout.decisions)
                batch = transforms.apply(self.transforms, self._whole_batch(rollout))
                self._optimize(rollout.decisions, *self.estimate(batch))

    def estimate(self, batch: WholeBatch) -> tuple[Array, Array]:
        """The advantages, and the critic's targets."""
        estimates = advantages(
            batch.rewards, batch.discounts, batch.values, batch.next_values, batch.continues, self.settings.trace_decay
        )
        return estimates, estimates + batch.values

    def metrics(self) -> dict[str, float]:
        """The mean loss, value, entropy and approximate KL divergence from the policy that acted."""
        return self.optimizer.metrics()

    def state(self) -> dict[str, Any]:
        """The weights, the optimizer, the generator and the rollout being collected."""
        return {
            **self.optimizer.state(),
            "rng": self.rng.bit_generator.state,
            "fresh": [*map(vars, self._fresh)],
            "steps_left": self._steps_left,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Restore what `state` saved."""
        self.optimizer.restore(state)
        self.rng.bit_generator.state = state["rng"]
        if not self.buffer.is_empty:
            self._fresh, self._steps_left = [StepIndices(**piece) for piece in state["fresh"]], state["steps_left"]

    def _whole_batch(self, rollout: Rollout) -> WholeBatch:
        decisions, continues = rollout.decisions, rollout.continues
        ahead = self.buffer.look_ahead(decisions, 1, self.settings.discount)
        values = self._values(decisions)
        next_values = np.append(values[1:], np.float32(0)) * continues
        if (is_cut := ~continues & (ahead.discounts > 0)).any():  # By a truncation, or by the end of the rollout.
            next_values[is_cut] = self._values(ahead.later[is_cut])
        copies, agents = np.divmod(decisions.seats, len(self.buffer.views))
        columns = ahead.rewards, ahead.discounts, values, next_values, continues, self.buffer.actions(decisions)
        return WholeBatch(*columns, copies, agents, self.buffer, decisions)

    def _values(self, indices: StepIndices) -> Array:
        with torch.no_grad(), self.optimizer.autocast():
            pieces = in_batches(np.arange(len(indices)), self.settings.batch_size)
            values = [self.network.policy_and_value(self.reader.inputs(indices[rows]))[1] for rows in pieces]
        return torch.cat(values).cpu().numpy()

    def _optimize(self, decisions: StepIndices, advantages: Array, targets: Array) -> None:
        network, advantages = self.network, (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        old_log_probs = self._old_log_probs[decisions]
        legal, actions = self._by_part(self.buffer.masks(decisions)), self.buffer.actions(decisions)
        columns = legal, actions.reshape(legal.shape[:2]), old_log_probs, advantages, targets
        network.critic.rescale(network.tensor(targets))
        for _ in range(self.settings.epochs):
            for rows in in_batches(self.reader.shuffled(len(decisions), self.rng), self.settings.batch_size):
                seen = [*map(network.tensor, self.reader.inputs(decisions[rows]))]
                self._step(seen, *(network.tensor(column[rows]) for column in columns))
        if network.settings.normalize:  # Only now, so that the ratios above compare like with like.
            self._calibrate(decisions)

    def _calibrate(self, decisions: StepIndices) -> None:
        sample = self.rng.integers(len(decisions), size=self.settings.batch_size)
        self.network.calibrate(self.buffer.observations(decisions[sample]))

    def _loss(
        self,
        seen: list[Tensor],
        legal: Tensor,
        actions: Tensor,
        old_log_probs: Tensor,
        advantages: Tensor,
        targets: Tensor,
    ) -> LossOutput:
        settings, std = self.settings, self.network.critic.scale.std
        with self.optimizer.autocast(), self.network.learning():
            outputs, values = self.network.policy_and_value(seen)
        log_probs, entropies = self._assess(self._by_part(outputs), legal, actions)
        in_play = (legal.any(dim=-1).float() @ self._deciders).clamp(max=1)
        shares = in_play / in_play.sum()
        surrogate = clipped_losses(log_probs - old_log_probs, advantages[:, None].expand_as(log_probs), settings.clip)
        entropy = (entropies * shares).sum()
        value_loss = td_losses(values / std, targets / std, huber=False).mean()
        loss = (surrogate * shares).sum() - settings.entropy_bonus * entropy + settings.value_weight * value_loss
        approx_kl = ((log_probs.detach() - old_log_probs).square() * shares).sum() / 2
        return LossOutput(loss, {"value": values.detach().mean(), "entropy": entropy, "kl": approx_kl})

    def _assess(self, outputs: Tensor, legal: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """For each member, the log-probability of its action and the entropy of its discrete choices."""
        log_probs, entropies = distributions.log_probabilities(outputs, legal, actions, self._is_continuous)
        return log_probs @ self._deciders, (entropies * self._is_choice) @ self._deciders

    def _by_part(self, table: Any) -> Any:
        return table.reshape(len(table), len(self._codec.sizes), -1)


class MAPPO(PPO):
    """PPO for a team: each member acts on its own observation, and one critic sees the team's state."""

    Network, teams = TeamActorCritic, "decentralized"
    reads_state = True

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """Over a short horizon, it leans on the critic, and makes more of each rollout."""
        usual = super().suggest(workload)
        if workload.discount > 0.95:
            return usual
        return usual | {
            "trace_decay": 0.5,
            "entropy_bonus": 0.03,
            "learning_rate": 1e-3,
            "rollout_steps": min(usual["rollout_steps"], 32),
            "epochs": 8,
            "batch_size": 2 * usual["batch_size"],
        }
