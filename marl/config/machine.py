"""Fits a run to the machine: who gets the cores, and how many env copies and samples keep them busy."""

from dataclasses import dataclass
from math import inf, log

from marl.compute.hardware import has_native_bf16, is_cuda
from marl.config.draft import Draft
from marl.config.settings import Config, RunSettings
from marl.env.spec import GameSpec
from marl.learners.base import Learner
from marl.learners.registry import load_algorithm
from marl.processes.resources import usable_cores
from marl.settings import parse

_BASE_CORES, _LARGEST_FACTOR = 4, 8
_FEWEST_STEPS, _FEWEST_MINUTES = 500_000, 1.0
_COPIES_PER_ROLLOUT_WORKER = 4
_SCHEDULE = ("batch_size", "update_every", "target_every")
_SLOW_STEP_SECONDS = 0.008
_SLOW_WORKERS_PER_CORE = 4  # A slow env may be waiting rather than computing, and extra workers cost it little if not.
_WORKER_STARTS_PER_MINUTE = 6  # Each takes a core about a second, so together they take a tenth of the budget.


def slow_step_seconds(game: GameSpec, frame_skip: int) -> float:
    """How long an env step takes if that outweighs learning, and otherwise 0.

    It is rounded to 16 ms, 64 ms and so on, so that noise in the timing seldom changes what is picked.
    """
    seconds = game.step_seconds * frame_skip
    return 4.0 ** round(log(1000 * seconds, 4)) / 1000 if seconds > _SLOW_STEP_SECONDS else 0.0


@dataclass(frozen=True)
class Machine:
    """The hardware that one run may use."""

    cores: int
    device: str
    cluster_cpus: int | None = None
    """The CPUs of the Ray cluster, if the run uses one."""

    def share_cores(self, algorithm: type[Learner], is_heavy: bool, workers: int | None) -> dict[str, int]:
        """The workers and threads: half of the cores each, unless they take turns, or updates are heavy or on a GPU."""
        cores = self.cores
        if is_cuda(self.device):
            return {"workers": cores - 1, "threads": 1}
        if algorithm.is_synchronous and not is_heavy:
            return {"workers": cores if cores > 1 else 0, "threads": cores}
        if workers is None:
            workers = cores // (4 if is_heavy else 2)
        if algorithm.is_synchronous or (self.cluster_cpus or 0) > cores:  # Workers then take no core from updates.
            return {"workers": workers, "threads": max(cores if is_heavy else cores // 2, 1)}
        return {"workers": workers, "threads": max(cores - workers, 1)}

    def workers_for_slow_env(self, minutes: float = 0) -> int:
        """The most workers that pay for a slow env: a few for each core, or fewer if the run is over in seconds."""
        started_in_time = int(self.cores * _WORKER_STARTS_PER_MINUTE * minutes) if minutes else inf
        workers = int(min(_SLOW_WORKERS_PER_CORE * self.cores, started_in_time))
        return workers if workers > 1 else 0  # A single worker would step the copies no faster.

    def fit(self, draft: Draft, game: GameSpec, grows: bool) -> None:
        """Scale picked and preset sizes to the machine if the run `grows`, and workers to a cluster or a slow env.

        Copies, batches and the steps between updates grow alike, so the replay ratio stays the same.
        """
        config = Config.of(draft.table)
        linked = ["env.copies", *(f"learner.{key}" for key in (*_SCHEDULE, "updates"))]
        is_slow = slow_step_seconds(game, config.pipeline.frame_skip) > 0
        grows = grows and not (is_slow and config.minutes)  # Minutes buy too few steps of a slow env.
        factor = self._factor(config) if grows and "user" not in map(draft.sources.get, linked) else 1
        copies = factor * config.env.copies
        if factor > 1:
            sizes = {key: factor * size for key, size in config.learner.model_dump(include={*_SCHEDULE}).items()}
            draft.override("picked", {"learner": sizes, "env": {"copies": copies}})
        if self.cluster_cpus and draft.sources["workers"] != "user":
            most = copies if is_slow else copies // _COPIES_PER_ROLLOUT_WORKER
            spare = self.cluster_cpus - self.cores + config.workers
            draft.override("picked", {"workers": max(min(spare, most), 1)})
        elif is_slow and not draft.is_given("workers"):
            draft.override("picked", {"workers": min(copies, self.workers_for_slow_env(config.minutes))})

    def _factor(self, config: Config) -> int:
        """The power of two that sizes grow by. A small budget keeps its sizes, or it would have too few updates."""
        room = self.cores * (2 if is_cuda(self.device) else 1) // _BASE_CORES
        by_budget = config.steps // _FEWEST_STEPS if config.steps else room * (config.minutes >= _FEWEST_MINUTES)
        return 1 << (max(min(room, by_budget, _LARGEST_FACTOR), 1).bit_length() - 1)


def moved(config: Config, device: str, workers: int | None, on_ray: bool, game: GameSpec | None = None) -> Config:
    """The config for resuming a run on this machine. On another kind of device, the cores are shared out anew."""
    machine = Machine(usable_cores(), parse(RunSettings, {"device": device}).device)
    table = config.model_dump(mode="json")
    table["device"] = machine.device
    if is_cuda(machine.device) != is_cuda(config.device):
        table |= machine.share_cores(load_algorithm(config.learner.algo), False, workers)
    if machine.device != config.device and not has_native_bf16(machine.device):
        for own in (table, *table["policies"].values()):
            own["learner"]["precision"] = "fp32"
    if workers is None:  # The run may have had a whole cluster's workers.
        is_slow = game and slow_step_seconds(game, config.pipeline.frame_skip)
        most = machine.workers_for_slow_env() if is_slow else machine.cores
        workers = table["workers"] if on_ray else min(table["workers"], most)
    return Config.of(table | {"workers": workers})
