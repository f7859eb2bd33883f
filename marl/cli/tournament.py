"""`marl tournament`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import marl
from marl.cli import arguments, common
from marl.cli.match import describe_capped, describe_cross_play

if TYPE_CHECKING:
    from marl.arena.results import Results


def tournament(
    context: typer.Context,
    players: Annotated[
        list[str], typer.Argument(metavar="PLAYER...", help="A run folder stands for all its snapshots.")
    ],
    env: common.Env = None,
    games: Annotated[str, typer.Option(metavar="N", help="Games for each pair.")] = "10",
    out: Annotated[Path | None, typer.Option(help="The folder for games and results. Name it again to resume.")] = None,
    seed: common.Seed = 0,
    sticky_actions: common.StickyActions = None,
    openings: common.Openings = 0,
    max_steps: common.MaxSteps = None,
    workers: Annotated[int | None, typer.Option(help="Processes that play games.")] = None,
    ray: common.Ray = None,
    sample: common.Sample = None,
    assignments: common.Rules = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Play a round robin, and give the payoffs, ratings, Nash mixture and cycles."""

    def work() -> Results:
        from marl.processes.resources import usable_cores
        from marl.processes.worker import reusing_workers

        # The workers import torch while this process does.
        worker_count = 0 if ray else min(usable_cores() if workers is None else workers, usable_cores()) - 1
        with reusing_workers(worker_count, preload="marl.matches.round_robin"):
            return marl.tournament(players, **arguments(context, "players"))

    common.report(work, _describe, as_json)


def _describe(results: Results) -> str:
    lines = [common.name_env(results.env, results.env_kwargs)]
    if results.cross_play:
        lines += describe_cross_play(results.kind, results.players, [*results.returns.values()], results.cross_play)
    else:
        lines += _ranking(results)
    hint = " For more variety, add --openings 2." if results.distinct_games < results.games / 2 else ""
    lines.append(f"{results.distinct_games:,} of {results.games:,} games were distinct.{hint}")
    lines += [describe_capped(results.capped)] if results.capped else []
    table = "returns.csv" if results.cross_play else "ratings.csv"
    return "\n".join([*lines, f"results.json, payoffs.csv and {table} are in {results.path}."])


def _ranking(results: Results) -> list[str]:
    order = [results.players.index(rating.player) for rating in results.ratings]
    width, ranks = max(map(len, ["player", *results.players])), range(1, len(order) + 1)
    lines = [f"    {'player':{width}}    Elo    95% interval  score  Nash  " + "".join(f"{rank:4}" for rank in ranks)]
    for rank, row, rating in zip(ranks, order, results.ratings, strict=True):
        low, high = rating.interval
        figures = f"{rating.elo:+6.0f}  {low:+5.0f} to {high:+5.0f}  {rating.score:5.0%}  {rating.nash:4.0%}"
        payoffs = "".join("   -" if other == row else f"{100 * results.payoffs[row][other]:4.0f}" for other in order)
        lines.append(f"{rank:2}. {rating.player:{width}} {figures}  {payoffs}")
    lines.append("On the right is each row's score against each other rank, in percent.")
    lines += [f"A ring: {' beats '.join([*ring, ring[0]])}." for ring in results.cycles] or ["No cycles were found."]
    return lines
