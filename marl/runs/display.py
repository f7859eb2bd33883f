"""Progress on stderr: a live bar on a terminal, plain lines elsewhere."""

import re
from collections import deque
from datetime import timedelta
from statistics import fmean
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from marl.matches.players import short_names

_SECONDS_BETWEEN_LINES = 10
_TOPIC_WIDTH, _LINE_WIDTH = 9, 120


def topics_text(topics: dict[str, str]) -> str:
    """Topics and their text as plain lines. A long list goes on in the next line, and a path is never broken."""
    lines = []
    for topic, row, text in ((key, *line) for key in topics for line in enumerate(topics[key].split("\n"))):
        first, *rest = re.split(r"(?<=[,;]) ", text) if topic != "run" else [text]
        lines.append(f"{'' if row else topic:{_TOPIC_WIDTH - 1}} {first}")
        for item in rest:
            if len(lines[-1]) + len(item) >= _LINE_WIDTH:
                lines.append(" " * (_TOPIC_WIDTH - 1))
            lines[-1] += f" {item}"
    return "\n".join(lines)


def topics_table(topics: dict[str, str]) -> Table:
    """A two-column table of topics and their text, which is never read as markup."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for topic, text in topics.items():
        table.add_row(Text(topic), Text(text))
    return table


class Display:
    """Shows a run's setup, and then its speed, time left and evaluation results."""

    def __init__(self, topics: dict[str, str], quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
        self._live = Live(console=self._console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
        self._latest: dict[str, Any] = {}
        self._returns: deque[float] = deque(maxlen=5)  # One record may hold a single episode.
        self._last_line = -float("inf")
        if self._console.is_interactive:
            self._console.print(topics_table(topics))
            self._live.start()
        else:
            self._console.print(topics_text(topics), soft_wrap=True)

    def show(self, metrics: dict[str, Any], progress: float) -> None:
        """Update the display from one record of metrics."""
        if "eval/step" in metrics:
            self._latest = {key: value for key, value in metrics.items() if key.startswith("eval/")}
        if returns := [value for key, value in metrics.items() if key.startswith("return/")]:
            self._returns.append(fmean(returns))
        seconds = metrics["seconds"]
        left = timedelta(seconds=round(seconds * (1 - progress) / progress)) if progress else "?"
        pace = f"{progress:4.0%}  step {metrics['step']:,}  {metrics['steps_per_second']:,.0f} steps/s  {left} left"
        pace += f"  stage {metrics['curriculum/stage']}" if "curriculum/stage" in metrics else ""
        strength, evaluated = self._strength(), int(self._latest.get("eval/step", metrics["step"]))
        if "eval/exploitability" in self._latest:
            strength += f"  exploitability {self._latest['eval/exploitability']:.3f}"
        remarks = {
            f"at step {evaluated:,}": evaluated < metrics["step"],
            "games cut short": self._latest.get("eval/capped"),
        }
        strength += "".join(f"  [{remark}]" for remark, holds in remarks.items() if holds)
        if self._console.is_interactive:
            self._live.update(Group(ProgressBar(1, progress, width=60), "", Text(pace), Text(strength)), refresh=True)
        elif seconds - self._last_line >= _SECONDS_BETWEEN_LINES or progress >= 1:
            self._last_line = seconds
            self._console.print(f"{pace}  {strength}".rstrip(), soft_wrap=True)

    def close(self) -> None:
        """Leave the last state on the screen."""
        self._live.stop()

    def _strength(self) -> str:
        latest = self._latest
        opponents = [key.removeprefix("eval/score/") for key in latest if key.startswith("eval/score/")]
        if opponents:
            return "  ".join(
                f"vs {label} {latest[f'eval/score/{name}']:.0%} ({latest[f'eval/margin/{name}']:+.1f})"
                for name, label in short_names(opponents).items()
            )
        usual = fmean(self._returns) if self._returns else None
        figures = {"return": usual, "evaluated return": latest.get("eval/return")}
        if "eval/reward_per_step" in latest:
            figures = {"evaluated reward for each step": latest["eval/reward_per_step"]}
        return "  ".join(f"{name} {value:.4g}" for name, value in figures.items() if value is not None)
