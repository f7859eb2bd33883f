"""`marl match`."""

from typing import TYPE_CHECKING, Annotated

import typer

import marl
from marl.cli import common

if TYPE_CHECKING:
    from marl.matches.match import MatchResult, Tally

_PLAYER = "A run folder, RUN@STEP, RUN#policy, a policy file, random, console or file.py:function."


def match(
    a: Annotated[str, typer.Argument(metavar="A", help=_PLAYER)],
    b: Annotated[str, typer.Argument(metavar="B", help="The same.")],
    env: Annotated[str | None, typer.Option(help="The env. By default, that of the first trained player.")] = None,
    games: Annotated[int, typer.Option(help="Games in all, shared between the seats.")] = 20,
    seed: common.Seed = 0,
    sticky_actions: Annotated[float | None, typer.Option(help="By default, 0.25 in Atari games.")] = None,
    openings: Annotated[int, typer.Option(help="Env steps that open each game at random.")] = 0,
    max_steps: common.MaxSteps = None,
    workers: common.Workers = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Play A against B, swapping seats. Results are from A's side."""
    common.report(
        lambda: marl.match(
            a,
            b,
            env=env,
            games=games,
            seed=seed,
            sticky_actions=sticky_actions,
            openings=openings,
            max_steps=max_steps,
            workers=workers,
            trust=trust,
        ),
        _describe,
        as_json,
    )


def _describe(result: "MatchResult") -> str:
    lines = [f"{result.a} against {result.b} in {result.env}", _line("all", result)]
    lines += [_line(f"as {agent}", tally) for agent, tally in result.by_seat.items()]
    lines.append(f"{result.distinct_games} of {result.games} games were distinct.")
    if result.capped:
        lines.append(f"{result.capped} reached the frame cap and count as draws.")
    for side, name in (("a", result.a), ("b", result.b)):
        if result.forfeits[side]:
            lines.append(f"{name} forfeited {result.forfeits[side]} by refusing to serve.")
    return "\n".join(lines)


def _line(label: str, tally: "Tally") -> str:
    low, high = tally.interval
    return (
        f"  {label:14} won {tally.wins}, drew {tally.draws}, lost {tally.losses}; "
        f"score {tally.score:.2f} (95% interval {low:.2f} to {high:.2f}); mean margin {tally.mean_margin:+.2f}"
    )
