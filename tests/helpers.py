"""Ways to set up the pieces under test."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

import marl
from marl.env.settings import EnvSettings
from marl.pipeline.settings import PipelineSettings
from marl.probing.inspection import inspect_env
from marl.probing.teams import form_teams
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices
from marl.rollouts.runner import EnvRunner, FixedMatchmaker
from marl.store import code
from marl.vector.spec import VectorSpec
from marl.vector.vector_env import VectorEnv

ROOT = Path(__file__).parent.parent
NIM, RENDEZVOUS, DEEP_SEA, TWO_STEP, TWO_LOOPS, KUHN = (
    str(ROOT / "envs" / f"{name}.py")
    for name in ("nim", "rendezvous", "deep_sea", "two_step", "two_loops", "kuhn_poker")
)
PONG_POINTS = ROOT / "tests/pong-points.toml"
QUICK = {"workers": 0, "threads": 1, "device": "cpu", "evaluation": {"games": 0}}


def train(target, **settings):
    return marl.train(target, quiet=True, **QUICK | settings)


def trainer(target, **settings):
    return marl.Trainer(target, **QUICK | settings)


def cli(*arguments, expect=0, **options):
    """Run the command in a new process."""
    done = subprocess.run(
        [sys.executable, "-m", "marl", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == expect, done.stderr
    return done


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def weights(player):
    networks = marl.load(player).networks.values()
    return torch.cat([tensor.flatten().float() for network in networks for tensor in network.state_dict().values()])


def logged(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def spec_for(
    target,
    pipeline=None,
    *,
    copies=1,
    seed=0,
    env=None,
    teams=None,
    sees="observations",
    decentralized=False,
    **options,
):
    pipeline = PipelineSettings(**pipeline or {})
    settings = EnvSettings(id=code.approve(target) if callable(target) else target, **env or {})
    game = form_teams(inspect_env(settings, pipeline.wrappers), teams, sees, decentralized)
    return VectorSpec(game, pipeline, game.views(pipeline), copies, seed, **options)


class Constant:
    def __init__(self, action=0):
        self.action = action

    def act(self, turn):
        return np.full((len(turn.indices), *turn.codec.shape), self.action)


def play(vector_spec, steps, policies=None, workers=0):
    """The streams, each agent's decisions and the episodes after some steps. By default, everyone plays action 0."""
    matchmaker = FixedMatchmaker(policies or [Constant() for _ in vector_spec.views])
    buffer, pieces = TrajectoryBuffer.of(vector_spec, 2 * steps), {policy: [] for policy in matchmaker.policies}
    with closing(VectorEnv(vector_spec, workers)) as vector:
        runner = EnvRunner(vector, buffer, matchmaker)
        for _ in range(steps):
            runner.start_step()
            for policy, decisions in runner.finish_step().items():
                pieces[policy].append(decisions)
    decisions = [StepIndices.join(pieces[policy]) if pieces[policy] else None for policy in matchmaker.policies]
    return buffer, dict(zip(vector_spec.game.agents, decisions, strict=True)), matchmaker.episodes


def transitions(buffer, decisions, steps=1, discount=0.5):
    """(first number seen, reward, discount, first number seen later) for each decision."""
    ahead = buffer.look_ahead(decisions, steps, discount)
    seen, later = (buffer.observations(indices)[0][:, -1, 0].tolist() for indices in (decisions, ahead.later))
    return list(zip(seen, ahead.rewards.tolist(), ahead.discounts.tolist(), later, strict=True))
