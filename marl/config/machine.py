"""Fits a run to the machine: who gets the cores, and how many env copies and samples keep them busy."""

from dataclasses import dataclass
from typing import Any

from marl.compute.hardware import has_native_bf16, is_cuda
from marl.config.settings import Config, RunSettings
from marl.learners.base import Learner
from marl.learners.registry import load_algorithm
from marl.processes.resources import usable_cores
from marl.settings import parse

_CORES_FOR_THE_WRITTEN_SIZES, _LARGEST_FACTOR = 4, 8
_FEWEST_STEPS, _FEWEST_MINUTES = 500_000, 1.0
_FEWEST_COPIES_OF_A_ROLLOUT_WORKER = 4
_SCHEDULE = ("batch_size", "update_every", "target_every")


@dataclass(frozen=True)
class Machine:
    """What a run has to itself."""

    cores: int
    device: str
    cluster_cpus: int | None = None
    """Ray's, if the run plays there."""

    def share_cores(self, algorithm: type[Learner], is_heavy: bool, workers: int | None) -> dict[str, int]:
        """Envs and updates get half each, unless they take turns, updates are far more work, or a GPU makes them."""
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

    def fit(self, config: Config, own: dict[str, Any], grows: bool) -> Config:
        """`config` on this machine's scale, if it `grows`. What is in the user's `own` settings stays.

        Copies, batches and the steps between updates grow alike, so each sample is still trained on as often.
        """
        factor = self._factor(config) if grows else 1
        update: dict[str, Any] = {}
        if factor > 1 and "copies" not in own.get("env", {}) and not own["learner"].keys() & {*_SCHEDULE, "updates"}:
            sizes = {key: factor * size for key, size in config.learner.model_dump(include={*_SCHEDULE}).items()}
            update["learner"] = config.learner.model_copy(update=sizes)
            update["env"] = config.env.model_copy(update={"copies": factor * config.env.copies})
        if self.cluster_cpus and "workers" not in own:
            spare = max(self.cluster_cpus - self.cores + config.workers, 1)
            most = update.get("env", config.env).copies // _FEWEST_COPIES_OF_A_ROLLOUT_WORKER
            update["workers"] = max(min(spare, most), 1)
        return config.model_copy(update=update)

    def _factor(self, config: Config) -> int:
        """A power of two. A small budget keeps the written sizes, or it would have too few updates."""
        room = self.cores * (2 if is_cuda(self.device) else 1) // _CORES_FOR_THE_WRITTEN_SIZES
        by_budget = config.steps // _FEWEST_STEPS if config.steps else room * (config.minutes >= _FEWEST_MINUTES)
        return 1 << (max(min(room, by_budget, _LARGEST_FACTOR), 1).bit_length() - 1)


def moved(config: Config, device: str, workers: int | None, on_ray: bool) -> Config:
    """The config for going on with a run here. On another device, it shares out the cores anew."""
    machine = Machine(usable_cores(), parse(RunSettings, {"device": device}).device)
    table = config.model_dump(mode="json")
    table["device"] = machine.device
    if is_cuda(machine.device) != is_cuda(config.device):
        table |= machine.share_cores(load_algorithm(config.learner.algo), False, workers)
    if machine.device != config.device and not has_native_bf16(machine.device):
        table["learner"]["precision"] = "fp32"
    if workers is None:  # It may have had a cluster's.
        workers = table["workers"] if on_ray else min(table["workers"], machine.cores)
    return Config.of(table | {"workers": workers})
