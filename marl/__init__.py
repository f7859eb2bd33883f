"""Multi-agent training for PettingZoo."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marl.arena.exploit import exploit as exploit
    from marl.arena.exploit import exploitability as exploitability
    from marl.arena.export import export as export
    from marl.arena.play import play as play
    from marl.arena.report import report as report
    from marl.arena.sweeps.sweep import sweep as sweep
    from marl.arena.tournament import tournament as tournament
    from marl.arena.video import record as record
    from marl.checks.check import check as check
    from marl.env.flatten import flatten_actions as flatten_actions
    from marl.errors import MarlError as MarlError
    from marl.matches.evaluation import evaluate as evaluate
    from marl.matches.match import match as match
    from marl.matches.players import load as load
    from marl.recordings.files import Recording as Recording
    from marl.recordings.wrappers import save_episodes as save_episodes
    from marl.replay.bootstrap import BootstrapBuffer as BootstrapBuffer
    from marl.runs.callbacks import Callback as Callback
    from marl.runs.run import resume as resume
    from marl.runs.run import train as train
    from marl.selfplay.schedules import Schedule as Schedule
    from marl.training.trainer import Trainer as Trainer

# Imported on first use, because torch takes seconds and `marl --help` needs none of this.
_MODULES = {
    "BootstrapBuffer": "replay.bootstrap",
    "Callback": "runs.callbacks",
    "MarlError": "errors",
    "Recording": "recordings.files",
    "Schedule": "selfplay.schedules",
    "Trainer": "training.trainer",
    "check": "checks.check",
    "evaluate": "matches.evaluation",
    "exploit": "arena.exploit",
    "exploitability": "arena.exploit",
    "export": "arena.export",
    "flatten_actions": "env.flatten",
    "load": "matches.players",
    "match": "matches.match",
    "play": "arena.play",
    "record": "arena.video",
    "report": "arena.report",
    "resume": "runs.run",
    "save_episodes": "recordings.wrappers",
    "sweep": "arena.sweeps.sweep",
    "tournament": "arena.tournament",
    "train": "runs.run",
}
__all__ = [*_MODULES]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("marl-suite")
    if name not in _MODULES:
        raise AttributeError(f"module 'marl' has no attribute '{name}'")
    with _host_unchanged():
        return getattr(import_module(f"marl.{_MODULES[name]}"), name)


@contextmanager
def _host_unchanged() -> Iterator[None]:
    """Undo what libraries do on import: rich draws from the global generator, and OpenCV sets a search path."""
    import random  # Not before `python -m marl` has taken the current folder off the path.

    state, libraries = random.getstate(), os.environ.get("LD_LIBRARY_PATH")
    yield
    random.setstate(state)
    if libraries is None:
        os.environ.pop("LD_LIBRARY_PATH", None)
    else:
        os.environ["LD_LIBRARY_PATH"] = libraries
