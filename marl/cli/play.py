"""`marl play`."""

from typing import TYPE_CHECKING, Annotated

import typer

import marl
from marl.cli import arguments, common

if TYPE_CHECKING:
    from marl.arena.play import Played


def play(
    context: typer.Context,
    player: common.Player,
    env: common.Env = None,
    agent: Annotated[str | None, typer.Option("--as", help="The agent that you play. By default, the first.")] = None,
    seed: Annotated[int | None, typer.Option(help="By default, each game is different.")] = None,
    max_steps: common.MaxSteps = None,
    sample: common.Sample = None,
    assignments: common.Rules = None,
    save_episodes: common.SaveEpisodes = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Play against a player: with the arrow keys and space in Atari games, and by typing moves in others."""
    common.report(lambda: marl.play(**arguments(context)), _describe, as_json)


def _describe(played: Played) -> str:
    scores = (f"{agent}{' (you)' * (agent == played.agent)} {score:g}" for agent, score in played.scores.items())
    return f"{'The game is over' if played.finished else 'You left'}: {', '.join(scores)}."
