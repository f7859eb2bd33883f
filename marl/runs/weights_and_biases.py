"""Sends a run's settings and logs to Weights & Biases."""

from importlib.util import find_spec
from typing import Any
from uuid import uuid4

from marl.errors import missing_extra
from marl.runs.callbacks import Callback, RunControl


class WeightsAndBiases(Callback):
    """One W&B run for a run folder, which a resume continues. W&B's own environment variables decide the rest."""

    def __init__(self, project: str) -> None:
        if not find_spec("wandb"):
            raise missing_extra("--wandb", "wandb")
        self._entity, _, self._project = project.rpartition("/")
        self.id = uuid4().hex[:12]
        self._remote: Any = None

    def on_start(self, run: RunControl) -> None:
        """Open the W&B run, with env steps as the axis of its charts."""
        import wandb

        self._remote = wandb.init(
            entity=self._entity or None,
            project=self._project,
            id=self.id,
            name=run.path.name,
            dir=run.path,
            config=run.trainer.config.model_dump(mode="json"),
            allow_val_change=True,
            resume="allow",
            reinit="create_new",  # The user's program may have a W&B run of its own.
            settings=wandb.Settings(console="off", quiet=True),
        )
        self._remote.define_metric("*", step_metric="step")
        self._remote.define_metric("eval/*", step_metric="eval/step")

    def on_log(self, run: RunControl, metrics: dict[str, Any]) -> None:
        """Send a record."""
        updates = metrics.pop("updates")
        self._remote.log(metrics | {f"updates/{name}": count for name, count in updates.items()})

    def on_end(self, run: RunControl) -> None:
        """Send what is left, and close the W&B run."""
        if self._remote:
            self._remote.finish()

    def state(self) -> dict[str, Any]:
        """The id of the W&B run."""
        return {"id": self.id}
