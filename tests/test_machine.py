"""What is picked on other machines than this one."""

import pytest
from helpers import NIM

from marl.training import machine
from marl.training.resolve import resolve


def sizes(target="pong", **settings):
    config, _ = resolve(target, **{"device": "cpu"} | settings)
    return config.env.copies, config.learner.batch_size, config.learner.update_every, config.workers, config.threads


def test_copies_and_batches_grow_with_the_machine_and_the_replay_ratio_stays():
    copies, batch, every, *cores = sizes(cores=2)
    assert cores == [1, 1]
    assert sizes(cores=16) == (4 * copies, 4 * batch, 4 * every, 8, 8)
    assert sizes(cores=16, device="cuda") == (8 * copies, 8 * batch, 8 * every, 15, 1)


@pytest.mark.parametrize(
    "settings", [{"target": "nature-dqn"}, {"learner": {"batch_size": 64}}, {"env": {"copies": 3}}, {"steps": "100k"}]
)
def test_papers_own_settings_and_small_budgets_keep_their_sizes(settings):
    assert sizes(cores=64, **settings)[:3] == sizes(cores=2, **settings)[:3]


def test_a_run_that_leaves_its_gpu_gets_threads_and_a_precision_for_this_processor(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 8)
    monkeypatch.setattr(machine, "has_native_bf16", lambda device: False)
    config, _ = resolve(NIM, cores=16, device="cuda", learner={"precision": "bf16"})
    here = machine.moved(config, "CPU", None, on_ray=False)
    assert (here.device, here.workers, here.threads, here.learner.precision) == ("cpu", 4, 4, "fp32")


def test_rollout_workers_take_the_clusters_spare_cpus():
    assert [sizes(NIM, minutes=1, cores=2, cluster_cpus=cpus)[3] for cpus in (2, 6, 500)] == [1, 5, 32 // 4]
    assert sizes(NIM, cores=2, cluster_cpus=500, workers=3)[3] == 3
