"""`marl train`."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

import marl
from marl.cli import common

if TYPE_CHECKING:
    from marl.runs.supervisor import Run


def train(
    target: common.Target,
    algo: common.Algo = None,
    selfplay: common.SelfPlay = None,
    steps: common.Steps = None,
    minutes: common.Minutes = None,
    seed: Annotated[int | None, typer.Option(help="The source of all randomness.")] = None,
    out: common.RunOut = None,
    env: common.PresetEnv = None,
    init: common.Init = None,
    config: common.ConfigFile = None,
    assignments: common.Assignments = None,
    device: common.Device = None,
    workers: common.Workers = None,
    ray: common.Ray = None,
    sample: common.Sample = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Train agents and write a run folder. Settings that you leave out are picked to suit the env."""
    report_run(
        lambda: marl.train(
            target,
            algo=algo,
            selfplay=selfplay,
            steps=steps,
            minutes=minutes,
            seed=seed,
            out=out,
            env=env,
            init=init,
            sample=sample,
            config=config,
            set=assignments or (),
            device=device,
            workers=workers,
            ray=ray,
            trust=trust,
            launched=common.LAUNCHED,
        ),
        as_json,
    )


def report_run(work: Callable[[], Run], as_json: bool) -> None:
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
    done = f"{run.step:,} env steps and {sum(run.updates.values()):,} updates in {run.seconds:,.0f} s"
    if run.finished:
        return f"{run.path} is finished: {done}."
    return f"Stopped and saved after {done}. Continue with: marl resume {shlex.quote(str(run.path))}"
