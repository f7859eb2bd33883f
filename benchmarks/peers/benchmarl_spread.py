"""BenchMARL's MAPPO on simple_spread, with its own default sizes, and without evaluation or logs."""

import sys
import tempfile
from unittest.mock import MagicMock

import torchrl  # noqa: F401

sys.modules["torchvision"] = MagicMock(__spec__=MagicMock())  # BenchMARL imports it only to write videos.

from benchmarl.algorithms import MappoConfig  # noqa: E402
from benchmarl.environments import PettingZooTask  # noqa: E402
from benchmarl.experiment import Experiment, ExperimentConfig  # noqa: E402
from benchmarl.models.mlp import MlpConfig  # noqa: E402
from shared import measure  # noqa: E402

config, task = ExperimentConfig.get_from_yaml(), PettingZooTask.SIMPLE_SPREAD.get_from_yaml()
config.prefer_continuous_actions = config.evaluation = config.render = config.create_json = False
config.loggers, config.max_n_frames, config.max_n_iters = [], None, 1000
task.config["max_cycles"] = 25

with tempfile.TemporaryDirectory() as config.save_folder:
    experiment = Experiment(task, MappoConfig.get_from_yaml(), MlpConfig.get_from_yaml(), seed=0, config=config)
    experiment.close = lambda: None  # So that it can be run one batch at a time.

    def advance():
        config.max_n_iters = experiment.n_iters_performed + 1
        experiment.run()
        return experiment.total_frames, experiment.total_frames * config.on_policy_n_minibatch_iters

    measure(advance)
