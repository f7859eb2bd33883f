"""A learner whose network counts its seat's turns, and plays that count."""

import numpy as np
import torch

from marl.learners.q_learner import QLearner, QSettings
from marl.networks.network import Network


class CountingNetwork(Network):
    state_size = 1

    def advance(self, observations, state):
        return state + 1

    def forward(self, observations):
        return -(torch.arange(self.view.action_count) - observations[-1]).abs()


class Counting(QLearner):
    Settings, Network = QSettings, CountingNetwork

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.counts, self.decisions = context.add_column("count", dtype=np.int16), []

    @classmethod
    def history(cls, settings, copies):
        return 200

    def act(self, turn):
        self.counts[turn.indices] = turn.inputs(self.network)[-1][:, 0]
        return self.choose(turn)

    def observe(self, decisions):
        self.decisions.append(decisions)

    def learn(self):
        pass
