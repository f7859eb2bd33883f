"""Multi-agent training for PettingZoo."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marl.errors import MarlError
    from marl.matches.evaluation import evaluate
    from marl.matches.match import match
    from marl.policies.entrants import load
    from marl.replay.bootstrap import BootstrapBuffer
    from marl.training.check import check
    from marl.training.run import resume, train
    from marl.training.trainer import Trainer

__all__ = ["BootstrapBuffer", "MarlError", "Trainer", "check", "evaluate", "load", "match", "resume", "train"]

# Imported on first use, because torch takes seconds and `marl --help` needs none of this.
_MODULES = {
    "BootstrapBuffer": "replay.bootstrap",
    "MarlError": "errors",
    "Trainer": "training.trainer",
    "check": "training.check",
    "evaluate": "matches.evaluation",
    "load": "policies.entrants",
    "match": "matches.match",
    "resume": "training.run",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'marl' has no attribute '{name}'")
    return getattr(import_module(f"marl.{_MODULES[name]}"), name)
