"""`marl match`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import marl
from marl.cli import common

if TYPE_CHECKING:
    from marl.matches.match import MatchResult, Tally


def match(
    a: Annotated[str, typer.Argument(metavar="A", help=common.PLAYER_HELP)],
    b: Annotated[str, typer.Argument(metavar="B", help="The same.")],
    env: common.Env = None,
    games: Annotated[
        str | None, typer.Option(metavar="N", help="Games in all, shared between the seats. By default, 20.")
    ] = None,
    until_clear: Annotated[
        bool, typer.Option("--until-clear", help="Stop once the winner is clear, or after --games (2,000).")
    ] = False,
    video: common.Video = None,
    seed: common.Seed = 0,
    sticky_actions: common.StickyActions = None,
    openings: common.Openings = 0,
    max_steps: common.MaxSteps = None,
    workers: common.Workers = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Play A against B, swapping seats. Results are from A's side."""

    def work() -> MatchResult:
        shared: dict[str, Any] = {
            "env": env,
            "seed": seed,
            "sticky_actions": sticky_actions,
            "max_steps": max_steps,
            "openings": openings,
        }
        if video:  # First, since this is the more likely to be refused.
            marl.record(a, b, out=video, trust=trust, **shared)
        return marl.match(a, b, games=games, until_clear=until_clear, workers=workers, trust=trust, **shared)

    common.report(work, describe_match, as_json)


def describe_match(result: MatchResult) -> str:
    """The result in a few lines."""
    lines = [f"{result.a} against {result.b} in {result.env}", _line("all", result)]
    lines += [_line(f"as {agent}", tally) for agent, tally in result.by_seat.items()]
    winner = {"a": result.a, "b": result.b}.get(result.winner or "")
    lines.append(f"{winner} is the better player." if winner else "It is not clear who is better.")
    lines.append(f"{result.distinct_games} of {result.games} games were distinct.")
    if result.capped:
        lines.append(f"{result.capped} reached the frame cap and count as draws.")
    for side, name in (("a", result.a), ("b", result.b)):
        if result.forfeits[side]:
            lines.append(f"{name} forfeited {result.forfeits[side]} by refusing to serve.")
    return "\n".join(lines)


def _line(label: str, tally: Tally) -> str:
    low, high = tally.interval
    return (
        f"  {label:14} won {tally.wins}, drew {tally.draws}, lost {tally.losses}; "
        f"score {tally.score:.2f} (95% interval {low:.2f} to {high:.2f}); mean margin {tally.mean_margin:+.2f}"
    )
