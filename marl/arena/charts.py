"""The charts of a report, as SVG."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from marl.arrays import Array
from marl.matches.scoring import mean_interval

_POINTS = 100


@dataclass(frozen=True)
class Curve:
    """A metric over env steps, with the half-widths of its confidence intervals if it has any."""

    steps: Array
    values: Array
    half_width: Array | None = None

    def downsampled(self) -> Curve:
        """This curve with neighbouring points averaged, so that at most `_POINTS` remain."""
        parts = np.array_split(np.arange(len(self.steps)), min(len(self.steps), _POINTS))
        return Curve(*(np.array([column[part].mean() for part in parts]) for column in (self.steps, self.values)))


def chart(title: str, groups: Mapping[str, Sequence[Curve]]) -> bytes:
    """An SVG with a line for each group. Several seeds are drawn faintly, under their mean and its 95% interval."""
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(5.6, 3.4), layout="constrained")
        axes, lines = figure.subplots(), []
        for number, curves in enumerate(groups.values()):
            colour, curve = f"C{number}", curves[0] if len(curves) == 1 else _mean(curves)
            for seed in curves if len(curves) > 1 else ():
                axes.plot(seed.steps, seed.values, color=colour, alpha=0.35, linewidth=0.8)
            lines += axes.plot(curve.steps, curve.values, color=colour, marker="." if len(curve.steps) < 30 else "")
            if curve.half_width is not None:
                low, high = curve.values - curve.half_width, curve.values + curve.half_width
                axes.fill_between(curve.steps, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.set(title=title, xlabel="env steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.2)
        axes.legend(lines, [label if len(label) < 50 else f"{label[:47]}..." for label in groups], frameon=False)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def _mean(curves: Sequence[Curve]) -> Curve:
    """The mean of some curves, over the steps that all of them cover."""
    first, last = max(curve.steps[0] for curve in curves), min(curve.steps[-1] for curve in curves)
    steps = np.linspace(first, max(first, last), _POINTS)
    values = np.array([np.interp(steps, curve.steps, curve.values) for curve in curves])
    highs = np.array([(mean_interval(column.tolist()) or (0, 0))[1] for column in values.T])
    return Curve(steps, values.mean(axis=0), highs - values.mean(axis=0))
