"""What is picked on other machines than this one."""

import os
from pathlib import Path

import psutil
import pytest
import torch
from helpers import NIM

import marl
from marl.config import machine
from marl.config.resolve import resolve
from marl.processes import resources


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
    assert [sizes(NIM, algo="dqn", minutes=1, cores=2, cluster_cpus=n)[3] for n in (2, 6, 500)] == [1, 5, 32 // 4]
    assert sizes(NIM, cores=2, cluster_cpus=500, workers=3)[3] == 3


V1 = "30 25 0:26 {root} /sys/fs/cgroup/{name} rw,nosuid shared:9 - cgroup cgroup rw,{name}\n"
V2 = "29 23 0:25 {root} /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"


@pytest.mark.parametrize(
    ("memberships", "mounts", "files", "cores", "memory"),
    [
        ("0::/", V2.format(root="/"), {"cpu.max": "200000 100000", "memory.max": "1000"}, 2, 1000),
        ("0::/", V2.format(root="/"), {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        (
            "0::/pods/pod/box",
            V2.format(root="/"),
            {
                "pods/pod/box/cpu.max": "800 100",
                "pods/pod/cpu.max": "250 100",
                "pods/memory.max": "7",
                "else/cpu.max": "1 1",
            },
            3,
            7,
        ),
        (
            "5:cpu,cpuacct:/docker/a/job\n4:memory:/docker/a\n0::/",
            "".join(V1.format(root="/docker/a", name=name) for name in ("cpu,cpuacct", "memory")),
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "4096",
            },
            1,
            4096,
        ),
    ],
)
def test_cores_and_memory_respect_nested_cgroups(memberships, mounts, files, cores, memory, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": memberships, "proc/self/mountinfo": mounts}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text.rstrip() + "\n")
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert (resources.usable_cores(), resources.usable_memory()) == (cores, memory or psutil.virtual_memory().total)


@pytest.mark.parametrize(
    ("gpus", "built", "best"),
    [
        ([(8, 9)], ["sm_80", "sm_90"], "cuda"),
        ([(6, 1)], ["sm_75", "sm_80", "compute_120"], "cpu"),
        ([(12, 0)], ["sm_80", "sm_90"], "cpu"),
        ([(12, 0)], ["sm_90", "compute_90"], "cuda"),
        ([(6, 1), (10, 0)], ["sm_90a", "sm_100"], "cuda:1"),
        ([(9, 4)], ["gfx942"], "cuda"),
    ],
)
def test_a_gpu_that_torch_has_no_kernels_for_is_not_picked(gpus, built, best, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: gpus[torch.device(device).index or 0])
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    assert resolve(NIM)[0].device == best
    with pytest.raises(marl.MarlError, match="the device is cuda:5, but the last CUDA device"):
        marl.Trainer(NIM, device="CUDA:5")
