"""`marl.train` and `marl.resume`, which run a trainer and keep its run folder."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from marl.compute.hardware import is_cuda
from marl.config.layers import Target, option_layer
from marl.config.machine import moved
from marl.config.resolve import resolve
from marl.config.settings import Config, RunSettings
from marl.config.setup import teamed_game
from marl.env.settings import EnvSettings
from marl.errors import MarlError
from marl.policies.player_spec import PlayerSpec
from marl.processes.ray_cluster import connected
from marl.processes.signals import StopRequest
from marl.runs.callbacks import Callback, load_callback
from marl.runs.evaluator import Evaluator
from marl.runs.supervisor import Run, Supervisor
from marl.runs.weights_and_biases import WeightsAndBiases
from marl.settings import parse
from marl.store import code
from marl.store.files import sole_writer
from marl.store.run_folder import RunFolder, is_free, taken
from marl.training.checkpoints import Saved, readable_policy
from marl.training.trainer import Trainer


def train(
    target: Target | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    set: Iterable[str] | Mapping[str, Any] = (),  # noqa: A002 - the name of the flag
    ray: str | None = None,
    trust: bool = False,
    quiet: bool = False,
    launched: float | None = None,
    **settings: Any,
) -> Run:
    """Train on `target` and write a run folder.

    Args:
        target: A preset, an env's name, a `.toml` file, `file.py`, `module:factory`, or a function that makes an env.
        out: The run folder, which must not hold anything yet. By default, a new one in `runs/`.
        config: A TOML file of settings.
        set: Settings by dotted key, as `{"learner.discount": 0.9}` or `["learner.discount=0.9"]`.
        ray: Play on rollout workers: `local` starts Ray on this machine, and `HOST:PORT` or `auto` joins a cluster.
        trust: Import any code that a run's config or policy names.
        quiet: Print nothing.
        launched: The `time.monotonic()` from which `minutes` counts. By default, this call.
        **settings: `algo`, `selfplay`, `steps`, `minutes`, `seed`, `env`, `init`, `device`, `workers`, `threads`,
            `sample`, `data`, `stop_at`, `callbacks` and `wandb`, as their flags; or a whole section, as in
            `learner={"discount": 0.9}`.
    """
    launched = launched or time.monotonic()
    path = Path(out).expanduser() if out else None
    if path and not is_free(path):
        raise taken(path)
    with code.trusting(trust), connected(ray) as cluster_cpus:
        resolved, game = resolve(target, config=config, set=set, cluster_cpus=cluster_cpus, **settings)
        text = resolved.to_toml()  # Settings that cannot be saved are refused before a folder is made.
        callbacks = _callbacks_of(resolved)
        with (
            Trainer.of(resolved, game, launched, None, bool(cluster_cpus)) as trainer,
            closing(Evaluator(trainer)) as evaluator,
            StopRequest() as stop,
        ):
            folder = RunFolder.create(path, name_of(target or resolved.data.path), text)
            with sole_writer(folder.path, "trained"):
                return Supervisor(trainer, folder, evaluator, stop, callbacks).run(quiet)


def resume(
    run: str | os.PathLike[str],
    *,
    steps: int | str | None = None,
    minutes: float | None = None,
    device: str | None = None,
    workers: int | None = None,
    stop_at: str | None = None,
    callbacks: Any = None,
    ray: str | None = None,
    trust: bool = False,
    quiet: bool = False,
    launched: float | None = None,
) -> Run:
    """Continue a run from its checkpoint, for the rest of its budget or for a new one.

    Args:
        run: The run folder.
        steps: The new budget in env steps, counting those already made.
        minutes: Minutes to train from now.
        device: `cpu`, `cuda` or `cuda:N`, in place of the run's own.
        workers: Env processes, in place of the run's own.
        stop_at: A goal in place of the run's own; empty for none. A run that has met its goal then goes on.
        callbacks: Callbacks in place of the run's own. Each takes up the saved state of one with its class's name.
        ray: `local`, `HOST:PORT` or `auto`, to play on Ray's rollout workers. A run does not remember this.
        trust: Import any code that the run names.
        quiet: Print nothing.
        launched: The `time.monotonic()` from which `minutes` counts. By default, this call.
    """
    launched = launched or time.monotonic()
    folder = RunFolder.open(Path(run))
    with code.trusting(trust), sole_writer(folder.path, "trained"):
        then = Config.of(folder.settings() | _changes(stop_at=stop_at, callbacks=callbacks))
        config = moved(then, device or then.device, workers, on_ray=ray is not None)
        saved = Saved.latest(folder)
        has_new_budget = steps is not None or minutes is not None
        stopped_by = saved.state.get("stopped_by", "") if saved else ""
        has_new_goal = stopped_by and not (stop_at is None and callbacks is None)
        if saved and not (has_new_budget or has_new_goal) and is_complete(saved, config):
            step, seconds, updates = (saved.state[key] for key in ("step", "seconds", "updates"))
            figures = {key: own[key] for own in folder.records() for key in own if key.startswith("eval/")}
            return Run(folder.path, step, seconds, updates, True, figures, [], stopped_by, bool(config.data.path))
        if saved:
            saved.keep_what_is_whole(
                is_repeatable=not (has_new_budget or config.minutes or ray or is_cuda(config.device))
            )
        state: dict[str, Any] = saved.state if saved else {"step": 0, "seconds": 0.0}
        if has_new_budget:
            asked = parse(RunSettings, {"steps": steps or 0, "minutes": minutes or 0})
            if asked.steps <= state["step"] and (asked.steps or not asked.minutes):
                raise MarlError(
                    f"{run} has made {state['step']:,} steps. Give --steps above that, or --minutes above 0."
                )
            total_minutes = asked.minutes and asked.minutes + state["seconds"] / 60
            config = config.model_copy(update={"steps": asked.steps, "minutes": total_minutes})
        game, loaded = teamed_game(config), _callbacks_of(config)
        workers = moved(then, config.device, workers, ray is not None, game).workers  # A slow env keeps more of them.
        config = config.model_copy(update={"workers": workers})
        if policy := readable_policy(folder):  # An env that has changed is refused before anything else is read.
            for seat in (seat for seat in game.seats if policy.seating.get(seat, seat)):
                PlayerSpec(os.fspath(run), policy).network(game, seat)
        with (
            connected(ray) as cluster_cpus,
            Trainer.of(config, game, launched, saved, bool(cluster_cpus)) as trainer,
            closing(Evaluator(trainer)) as evaluator,
            StopRequest() as stop,
        ):
            folder.rewrite(config.to_toml())
            folder.rewind(trainer.clock.step)
            return Supervisor(trainer, folder, evaluator, stop, loaded, saved).run(quiet)


def _changes(**settings: Any) -> dict[str, Any]:
    """Those of some settings outside any section that were given, as a config holds them."""
    return {key: value for key, value in option_layer(settings, ()).items() if key in settings}


def _callbacks_of(config: Config) -> list[Callback]:
    return [*map(load_callback, config.callbacks), *([WeightsAndBiases(config.wandb)] if config.wandb else [])]


def is_complete(saved: Saved, config: Config) -> bool:
    """Whether the run has spent the budget that it has now, and its policy file is whole and of its last step."""
    if not (saved.state["finished"] and saved.state["budget"] in (None, [config.steps, config.minutes])):
        return False
    policy = readable_policy(saved.folder)
    return bool(policy and policy.step >= saved.state["step"])


def name_of(target: Target) -> str:
    """What a new folder for `target` is called."""
    if isinstance(target, EnvSettings):
        return f"{name_of(target.id)}-response"
    name = getattr(target, "__name__", "env") if callable(target) else os.fspath(target)
    return re.sub(r"[^\w-]+", "-", Path(name.partition(":")[0]).stem).strip("-") or "run"
