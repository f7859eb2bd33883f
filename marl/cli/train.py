"""`marl train` and `marl resume`."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

import marl
from marl.cli import arguments, common
from marl.errors import own_name

if TYPE_CHECKING:
    from marl.runs.supervisor import Run


class TakesSettings(TyperCommand):
    """A command that answers a flag of other libraries, such as `--lr`, with the setting that it stands for."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the command line."""
        flags = {flag for parameter in self.params for flag in parameter.opts}
        for flag in (word.partition("=")[0] for word in args if word.startswith("--")):
            if flag not in flags and (key := own_name("setting", flag)):
                ctx.fail(f"No such option: {flag}. Did you mean --set {key}=...?")
        return super().parse_args(ctx, args)


def with_train_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of `marl train`. It gets `as_json`, and the rest as `marl.train` names them."""

    def read_flags(
        context: typer.Context,
        target: common.OptionalTarget = None,
        algo: common.Algo = None,
        selfplay: common.SelfPlay = None,
        steps: common.Steps = None,
        minutes: common.Minutes = None,
        seed: Annotated[int | None, typer.Option(help="The source of all randomness.")] = None,
        out: common.RunOut = None,
        env: common.PresetEnv = None,
        init: common.Init = None,
        data: common.Data = None,
        config: common.ConfigFile = None,
        assignments: common.Assignments = None,
        device: common.Device = None,
        workers: common.Workers = None,
        ray: common.Ray = None,
        sample: common.Sample = None,
        stop_at: common.StopAt = None,
        callbacks: common.Callbacks = None,
        wandb: common.Wandb = None,
        trust: common.Trust = False,
        as_json: common.Json = False,
    ) -> None:
        command(as_json=as_json, **arguments(context))

    read_flags.__name__, read_flags.__doc__ = command.__name__, command.__doc__
    return read_flags


@with_train_flags
def train(as_json: bool, **flags: Any) -> None:
    """Train agents and write a run folder. Settings that you leave out are picked to suit the env."""
    _report_run(lambda: marl.train(launched=common.LAUNCHED, **flags), as_json)


def resume(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    steps: Annotated[str | None, typer.Option(metavar="N", help="The new budget, counting steps already made.")] = None,
    minutes: common.Minutes = None,
    device: common.Device = None,
    workers: common.Workers = None,
    stop_at: common.StopAt = None,
    callbacks: common.Callbacks = None,
    ray: common.Ray = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Continue a run, for the rest of its budget or for a new one."""
    _report_run(
        lambda: marl.resume(
            run,
            steps=steps,
            minutes=minutes,
            device=device,
            workers=workers,
            stop_at=stop_at,
            callbacks=callbacks or None,
            ray=ray,
            trust=trust,
            launched=common.LAUNCHED,
        ),
        as_json,
    )


def _report_run(work: Callable[[], Run], as_json: bool) -> None:
    """Train and print the result. After a signal, exit as the shell expects."""
    from marl.runs.supervisor import Interrupted

    stop: Interrupted | None = None

    def until_interrupted() -> Run:
        nonlocal stop
        try:
            return work()
        except Interrupted as error:
            stop = error
            return stop.run

    common.report(until_interrupted, _describe, as_json)
    if stop:
        common.exit_after(stop, is_told=True)


def _describe(run: Run) -> str:
    played = "" if run.is_offline else f"{run.step:,} env steps and "
    done = f"{played}{sum(run.updates.values()):,} updates in {run.seconds:,.0f} s"
    if run.finished:
        return f"{run.path} is finished: {done}." + f" It was ended by {run.stopped_by}." * bool(run.stopped_by)
    return f"Stopped and saved after {done}. Continue with: marl resume {shlex.quote(str(run.path))}"
