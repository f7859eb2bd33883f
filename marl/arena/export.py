"""Exports a policy as an ONNX model."""

import logging
import os
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from marl.arrays import Array
from marl.errors import MarlError, choose
from marl.matches.players import load
from marl.networks.playing import SMALLEST_NOISE, Playing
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
    trust: bool = False,
) -> Export:
    """Write the policy of an agent or team (by default the first) as ONNX. By default it goes to `policy.onnx`.

    The model takes batches of the arrays in `Player.inputs()`, and gives `action`: the action itself for a Discrete
    space, and otherwise the joint index or the parts, as in `marl.flatten_actions`. It draws that action if the
    policy samples, unless `sample` says otherwise. The second output is the action `probabilities`.
    A policy with memory takes a `state` too, which is zeros at first and then the last turn's third output.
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

    view = network.view
    frames = np.zeros((2, view.pipeline.frame_stack, view.frame_bytes), np.uint8)
    states = [np.zeros((2, network.state_size), np.float32)] if network.state_size else []
    arrays = [*view.present(frames, np.zeros(2, int)), *states, np.ones((2, *view.codec.mask_shape), bool)]
    names = [f"{shown.kind}_{number}" for number, shown in enumerate(view.inputs)] + ["state"] * len(states) + ["mask"]
    repeats = [shown.repeats for shown in view.inputs] + [1] * (len(states) + 1)
    write_atomically(path, _to_onnx(Playing(network, lineup.samples, lineup.epsilon), arrays, names, repeats))
    shapes = {
        name: f"{array.dtype} [{'batch' if count == 1 else f'batch * {count}'}, {', '.join(map(str, array.shape[1:]))}]"
        for name, array, count in zip(names, arrays, repeats, strict=True)
    }
    return Export(path, seat, shapes, lineup.samples)


def _to_onnx(playing: Playing, arrays: list[Array], names: list[str], repeats: list[int]) -> bytes:
    batch = torch.export.Dim("batch")
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), ExitStack() as undo:
        undo.callback((log := logging.getLogger("torch.onnx")).setLevel, log.level)
        log.setLevel(logging.ERROR)
        program = torch.onnx.export(
            _ExportedPolicy(playing).eval(),
            tuple(torch.from_numpy(array.copy()) for array in arrays),
            input_names=names,
            output_names=["action", "probabilities", *(["next_state"] if "state" in names else [])],
            dynamic_shapes=(tuple({0: batch if count == 1 else count * batch} for count in repeats),),
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces, with the paths of this machine.
    return program.model_proto.SerializeToString()
