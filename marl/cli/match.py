"""`marl match`."""

from typing import TYPE_CHECKING, Annotated

import typer

import marl
from marl.cli import arguments, common

if TYPE_CHECKING:
    from marl.matches.match import MatchResult, Tally
    from marl.matches.scoring import Return


def match(
    context: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help=common.PLAYER_HELP)],
    b: Annotated[str, typer.Argument(metavar="B", help="The other player, named in the same way.")],
    env: common.Env = None,
    games: Annotated[
        str | None, typer.Option(metavar="N", help="Games in all, shared between the seats. By default, 20.")
    ] = None,
    until_clear: Annotated[
        bool, typer.Option("--until-clear", help="Stop once the winner is clear, or after --games (2,000).")
    ] = False,
    video: common.Video = None,
    csv: common.Csv = None,
    save_episodes: common.SaveEpisodes = None,
    seed: common.Seed = 0,
    sticky_actions: common.StickyActions = None,
    openings: common.Openings = 0,
    max_steps: common.MaxSteps = None,
    workers: common.Workers = None,
    sample: common.Sample = None,
    assignments: common.Rules = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Play A against B, swapping seats. Results are from A's side."""

    def work() -> MatchResult:
        if video:  # First, since this is the more likely to be refused.
            marl.record(out=video, **arguments(context, "video", "games", "until_clear", "workers", *common.OUTPUTS))
        return marl.match(**arguments(context, "video"))

    common.report(work, describe_match, as_json)


def describe_match(result: MatchResult) -> str:
    """A match's result, in a few lines."""
    env = common.name_env(result.env, result.env_kwargs)
    if result.cross_play:
        players = [result.a, result.b]
        lines = [f"{result.a} with {result.b} in {env}"]
        lines += describe_cross_play(result.kind, players, [*result.returns.values()], result.cross_play)
    else:
        lines = [f"{result.a} against {result.b} in {env}", _line("all", result)]
        lines += [_line(f"as {agent}", tally) for agent, tally in result.by_seat.items()]
        winner = {"a": result.a, "b": result.b}.get(result.winner or "")
        lines.append(f"{winner} is the better player." if winner else "It is not clear who is better.")
    lines += common.describe_info(result.info, {"a": result.a, "b": result.b})
    lines.append(f"{result.distinct_games} of {result.games} games were distinct.")
    if result.capped:
        lines.append(describe_capped(result.capped))
    for side, name in (("a", result.a), ("b", result.b)):
        if result.forfeits[side]:
            lines.append(f"{name} forfeited {result.forfeits[side]} by stalling.")
    return "\n".join(lines)


def describe_capped(games: int) -> str:
    """A line that says how games that hit a length limit were scored."""
    return f"{games:,} were cut off by --max-steps or a frame cap: drawn in Atari, and elsewhere scored as they stood."


def describe_cross_play(kind: str, players: list[str], returns: list[Return], matrix: list[list[float]]) -> list[str]:
    """Each player's own return, and then its return with each player as its partner."""
    width = max(map(len, players))
    lines = ["Each player's own return, when they play together:"]
    lines += [f"  {player:{width}}  {common.with_interval(own)}" for player, own in zip(players, returns, strict=True)]
    lines.append("Cross-play: each row's return with each column")
    lines.append(" " * (width + 6) + "".join(f"{number + 1:10}" for number in range(len(players))))
    for number, (player, row) in enumerate(zip(players, matrix, strict=True), start=1):
        lines.append(f"  {number:2}. {player:{width}}" + "".join(f"{value:10.4g}" for value in row))
    if kind == "unsure":
        return [*lines, "It is not known whether this game is a contest. If it is, add: --set game.kind=contest"]
    return [*lines, f"The game is {kind}, so neither is ranked above another."]


def _line(label: str, tally: Tally) -> str:
    low, high = tally.interval
    return (
        f"  {label:14} won {tally.wins}, drew {tally.draws}, lost {tally.losses}; "
        f"score {tally.score:.2f} (95% interval {low:.2f} to {high:.2f}); mean margin {tally.mean_margin:+.2f}"
    )
