"""What heads and priorities add to one update of 32 on the Nature network, on one thread.

Targets: ten heads that share the 512-unit layer cost at most 1.25 times one, and priorities cost at most 10% of an
update with a million items stored.
"""

import numpy as np
from common import machine
from gymnasium import spaces
from timing import rates

import marl
from marl.env.games import ACTING
from marl.pipeline.observation_spec import AgentObservationSpec
from marl.pipeline.settings import PipelineSettings
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.prioritized import PrioritizedReplay
from marl.spaces.seat_spaces import AgentSpaces
from marl.vector.vector_env import StepBatch

ITEMS, SEATS, BATCH = 1_000_000, 1000, 32


def updates(algo, precision, **learner):
    learner |= {"optimizer": "adam", "precision": precision, "replay_steps": 1000, "learning_starts": 1000}
    trainer = marl.Trainer("nature-dqn", algo=algo, threads=1, device="cpu", learner=learner)
    for _ in range(200):
        trainer.step()
    return lambda: trainer.learners["shared"].update() or 1


def priority_work():
    """All that priorities do around one update: add 4 items, draw a batch, weigh it, and set its priorities."""
    view = AgentObservationSpec(AgentSpaces.of(spaces.Discrete(1), spaces.Discrete(1)), PipelineSettings(), 1)
    buffer, rng = TrajectoryBuffer([view], np.arange(SEATS), ITEMS // SEATS), np.random.default_rng(0)
    replay, zeros = PrioritizedReplay(buffer, rng, 0.5), np.zeros((SEATS, 4), np.uint8)
    report = StepBatch(np.arange(SEATS), np.full(SEATS, ACTING), zeros[:, 0], zeros[:, 0], zeros[:, :1] + 1, zeros)
    for _ in range(ITEMS // SEATS + 1):
        replay.add(newest := buffer.record(report))

    def work():
        for item in range(4):
            replay.add(newest[item : item + 1])
        assert replay
        decisions = replay.sample(BATCH)
        replay.weights(decisions, 0.4)
        replay.update(decisions, rng.random(BATCH))
        return 1

    return work


print(machine())
for precision in ("bf16", "fp32"):
    contenders = {
        "plain DQN": updates("dqn", precision),
        "1 head with a prior": updates("bootstrap", precision, heads=1),
        "10 heads with priors, sharing the 512 units": updates("bootstrap", precision, sharing="torso"),
        "10 heads with priors, each with its own 512 units": updates("bootstrap", precision, sharing="encoder"),
        "priorities alone, with a million items": priority_work(),
    }
    measured = rates(*contenders.values(), rounds=5, seconds=0.5)
    for name, rate in zip(contenders, measured, strict=True):
        print(f"{precision}, {name}: {1000 / rate:.2f} ms, {measured[0] / rate:.2f} of a plain update")
