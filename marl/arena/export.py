"""Exports a policy as an ONNX model."""

import logging
import os
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from marl.arena.standalone.graph import OPSET, dtype_of
from marl.arena.standalone.model import StandaloneModel
from marl.errors import MarlError, choose
from marl.matches.players import load
from marl.networks.playing import SMALLEST_NOISE, Playing
from marl.pipeline.observation_spec import AgentObservationSpec
from marl.store.files import write_atomically


@dataclass(frozen=True)
class Export:
    """An exported ONNX file and its inputs."""

    path: Path
    seat: str
    """The agent or team whose policy was exported."""
    inputs: dict[str, str]
    """The dtype and shape of each input, in order."""
    samples: bool
    """Whether the model samples its actions, rather than taking the greedy ones."""
    outputs: dict[str, str]
    """The dtype and shape of each output, in order."""


class _ExportedPolicy(nn.Module):
    def __init__(self, playing: Playing) -> None:
        super().__init__()
        self.playing = playing

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        network, (*seen, legal) = self.playing.network, inputs
        if network.state_size:
            seen[-1] = network.advance(seen[:-1], seen[-1])
        noise = torch.rand_like(legal.float()).clamp(SMALLEST_NOISE, 1 - SMALLEST_NOISE)
        (actions, probabilities), tree = self.playing(seen, legal, noise), network.view.codec.tree
        states = [network.note_actions(seen[-1], actions, legal)] if network.state_size else []
        return actions + tree.starts[0] if tree.kind == "number" else actions, probabilities, *states


def export(
    player: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    agent: str | None = None,
    sample: bool | None = None,
    pipeline: bool = True,
    trust: bool = False,
) -> Export:
    """Write the policy of an agent or team (by default the first) as ONNX. By default it goes to `policy.onnx`.

    The model takes one raw observation, its mask and any state, and gives the env's own action, the `probabilities`
    and the next state. Its metadata describes them, as JSON under the key `marl`. It draws its action if the policy
    samples, unless `sample` says otherwise.

    Without `pipeline`, the model is the network alone, which takes batches of the arrays in `Player.inputs()`. Its
    `action` is the action itself for a Discrete space, and otherwise the joint index or the parts.
    """
    path, lineup = Path(out or "policy.onnx").expanduser(), load(player, trust=trust).sampling(sample)
    if not out and path.exists():
        raise MarlError(f"{path} already exists. Name the file with --out.")
    if lineup.mixture:
        raise MarlError(
            f"{player} is a mixture. Name one of its policies, as in {player}#{next(iter(lineup.networks))}."
        )
    trained = [name for name in lineup.agents if lineup.seating[lineup.seat_of(name)] and name not in lineup.fixed]
    name = choose("agent or team", agent, [*lineup.agents, *lineup.teams]) if agent else trained[0]
    network = lineup.network_of(seat := lineup.seat_of(name), whole_team=True)
    if name in lineup.agents and seat in lineup.teams and network.member(0):
        seat, network = name, lineup.network_of(name)

    view, playing = network.view, Playing(network, lineup.samples, lineup.epsilon)
    advice = "Pass --no-pipeline (pipeline=False) for the network alone, which takes `inputs()` of marl's player"
    if not pipeline:
        model = _network_model(playing, is_batched=True)
    elif not isinstance(view, AgentObservationSpec):
        alone = f", or export a member, as in --agent {lineup.teams[seat][0]}" if network.member(0) else ""
        raise MarlError(f"a model with the pipeline inside plays one agent, and '{seat}' is a team. {advice}{alone}.")
    elif view.pipeline.repeat_limit:
        raise MarlError(f"a model cannot hold pipeline.repeat_limit, without which this policy may stall. {advice}.")
    else:
        builder, about = StandaloneModel(view, lineup.agents.index(seat)), {"agent": seat, "samples": lineup.samples}
        model = builder.build(_network_model(playing, is_batched=False), network.state_size, about)
    write_atomically(path, model.SerializeToString())
    inputs, outputs = ({own.name: _describe(own) for own in side} for side in (model.graph.input, model.graph.output))
    return Export(path, seat, inputs, lineup.samples, outputs)


def _network_model(playing: Playing, is_batched: bool) -> onnx.ModelProto:
    """The model that takes `Player.inputs()`: in batches of any size, or else of one."""
    view, state_size, size = playing.network.view, playing.network.state_size, 1 + is_batched
    frames = np.zeros((size, view.pipeline.frame_stack, view.frame_bytes), np.uint8)
    states = [np.zeros((size, state_size), np.float32)] if state_size else []
    arrays = [*view.present(frames, np.zeros(size, int)), *states, np.ones((size, *view.codec.mask_shape), bool)]
    names = [f"{shown.kind}_{number}" for number, shown in enumerate(view.inputs)] + ["state"] * len(states) + ["mask"]
    repeats, batch = [shown.repeats for shown in view.inputs] + [1] * (len(states) + 1), torch.export.Dim("batch")
    shapes = tuple({0: batch if count == 1 else count * batch} for count in repeats)
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), ExitStack() as undo:
        undo.callback((log := logging.getLogger("torch.onnx")).setLevel, log.level)
        log.setLevel(logging.ERROR)
        program = torch.onnx.export(
            _ExportedPolicy(playing).eval(),
            tuple(torch.from_numpy(array.copy()) for array in arrays),
            input_names=names,
            output_names=["action", "probabilities", *["next_state"] * len(states)],
            dynamic_shapes=(shapes,) if is_batched else None,
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces, with the paths of this machine.
    return program.model_proto


def _describe(tensor: onnx.ValueInfoProto) -> str:
    lengths = (own.dim_param or str(own.dim_value) for own in tensor.type.tensor_type.shape.dim)
    return f"{dtype_of(tensor)} [{', '.join(lengths)}]"
