"""What the commands share: options, and how results and errors are printed."""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TextIO

import typer

from marl.errors import MarlError

if TYPE_CHECKING:
    from marl.runs.supervisor import Interrupted

LAUNCHED = time.monotonic()
OUTPUTS = ("csv", "save_episodes")
"""The options that save what was played, which a video of one more game does not take."""

_TARGET = typer.Argument(
    metavar="TARGET", help="A preset (pong), an env's name, a .toml or .py file, or module:factory."
)
Target = Annotated[str, _TARGET]
OptionalTarget = Annotated[str | None, _TARGET]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Trust = Annotated[bool, typer.Option("--trust", help="Import code that a run names, though you never named it.")]
Seed = Annotated[int, typer.Option(help="The source of all randomness.")]
Workers = Annotated[int | None, typer.Option(help="Processes that step the envs; 0 steps them in this one.")]
Ray = Annotated[
    str | None,
    typer.Option(metavar="local|ADDRESS", help="Start Ray on this machine, or join the cluster at HOST:PORT."),
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.")]
Minutes = Annotated[float | None, typer.Option(help="Wall time from launch.")]
ConfigFile = Annotated[Path | None, typer.Option(help="A TOML file of settings.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="One setting. May be repeated.")
]
MaxSteps = Annotated[str | None, typer.Option(metavar="N", help="Env steps after which an episode is stopped.")]
PLAYER_HELP = (
    "A run folder, RUN@STEP, RUN@best, a policy file, pretrained:pong, random, mcts, console or file.py:function."
)
Player = Annotated[str, typer.Argument(metavar="PLAYER", help=PLAYER_HELP)]
Env = Annotated[str | None, typer.Option(help="The env. By default, the one that the players were trained on.")]
StickyActions = Annotated[float | None, typer.Option(help="By default, 0.25 in Atari games.")]
Openings = Annotated[int, typer.Option(help="Env steps that open each game at random.")]
Video = Annotated[Path | None, typer.Option(metavar="FILE", help="Also film one game, as .mp4 or .gif.")]
Csv = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write each agent's return and info in each episode as a table.")
]
SaveEpisodes = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Add the episodes to a recording, for `marl train --data`.")
]
Data = Annotated[Path | None, typer.Option(metavar="FOLDER", help="Learn from this recording, and not by playing.")]
Algo = Annotated[str | None, typer.Option(help="One of `marl algos`, file.py:Class, or AGENT=dqn,AGENT=ppo.")]
SelfPlay = Annotated[str | None, typer.Option(help="none, latest, uniform, pfsp, league, psro or file.py:Class.")]
PresetEnv = Annotated[str | None, typer.Option(help="Run the preset on this env.")]
Steps = Annotated[str | None, typer.Option(metavar="N", help="Env steps, such as 200k or 1.5M.")]
RunOut = Annotated[Path | None, typer.Option(help="The run folder. By default, a new one in runs/.")]
Sample = Annotated[
    bool | None,
    typer.Option("--sample/--greedy", help="Draw actions, or take the best. By default, whichever plays better."),
]
Rules = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="env.kwargs.NAME, game.kind or game.sides.")
]
StopAt = Annotated[str | None, typer.Option(metavar="GOAL", help="Stop early, as with 'eval/score/random>=0.95'.")]
Callbacks = Annotated[
    list[str] | None, typer.Option("--callback", metavar="FILE.py:CLASS", help="A marl.Callback. May be repeated.")
]
Wandb = Annotated[str | None, typer.Option(metavar="PROJECT", help="Log to this Weights & Biases project too.")]
Init = Annotated[str | None, typer.Option(metavar="PLAYER", help="Start from this saved policy.")]


def report[Result](work: Callable[[], Result], describe: Callable[[Result], str], as_json: bool) -> Result:
    """Do the work and print its result. A user's mistake becomes one message and exit code 2."""
    results = _reserve_stdout()
    try:
        with redirect_stdout(sys.stderr):
            result = work()
    except MarlError as error:
        typer.echo(f"marl: {error}", err=True)
        raise typer.Exit(2) from None
    fields: Any = result
    typer.echo(json.dumps(asdict(fields), default=str) if as_json else describe(result), results)
    return result


def name_env(env: str, kwargs: dict[str, Any]) -> str:
    """An env's name with its arguments, as text."""
    from marl.env.settings import EnvSettings

    return EnvSettings(id=env, kwargs=kwargs).describe()


def with_interval(figure: Any) -> str:
    """A mean, with its 95% interval if it has one."""
    return f"{figure.mean:.4g}" + (
        "  (95% interval {:.4g} to {:.4g})".format(*figure.interval) if figure.interval else ""
    )


def describe_info(info: dict[str, dict[str, Any]], labels: dict[str, str] | None = None) -> list[str]:
    """Lines for the metrics from the env's `info`, each for every agent or player."""
    lines = []
    for name, figures in info.items():
        labelled = [((labels or {}).get(who, who), figure) for who, figure in figures.items()]
        width = max(len(label) for label, _ in labelled)
        lines += [f"{name}:", *(f"  {label:{width}}  {with_interval(figure)}" for label, figure in labelled)]
    return lines


def _reserve_stdout() -> TextIO:
    """The real standard output. From now on, whatever an env, its C code or a worker prints goes to standard error."""
    if sys.__stdout__ is None or sys.stdout is not sys.__stdout__:
        return sys.stdout
    results = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
    os.dup2(2, 1)
    return results


def exit_after(stop: Interrupted, is_told: bool) -> NoReturn:
    """Exit as the shell expects after a signal. Says where the run is saved, unless the user `is_told` already."""
    if message := stop.stuck if is_told else str(stop):
        typer.echo(f"marl: {message}", err=True)
    if stop.stuck:
        os._exit(128 + stop.signal)  # An ordinary exit would wait for the env's threads.
    raise typer.Exit(128 + stop.signal)
