"""A report as an image: a panel for each measure, and in it bars for each algorithm."""

from pathlib import Path

import numpy as np

from stream_app.errors import StreamAppError
from stream_app.evaluation.report import LABELS, Report

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")
_COLOURS = ("#1f4e79", "#e69f00", "#56b4e9", "#009e73")
_PANELS_ACROSS = 4


def check_plot(path: Path) -> None:
    """Raise now what `plot` would raise only after the evaluation."""
    if path.suffix.lower() not in _SUFFIXES:
        raise StreamAppError(
            f"the plot's name must end in one of {', '.join(_SUFFIXES)}, and {path} does not"
        )
    if not path.parent.is_dir():
        raise StreamAppError(f"cannot write the plot: there is no folder {path.parent}")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise StreamAppError("--plot needs matplotlib: pip install matplotlib") from None


def plot(report: Report, path: Path) -> None:
    check_plot(path)
    from matplotlib.figure import Figure

    names, parts = list(report.algorithms), report.parts()
    colours = dict(zip(parts, _COLOURS, strict=False))
    panels = _panels(report)
    across = min(len(panels), _PANELS_ACROSS) or 1
    down = -(-len(panels) // across) or 1
    figure = Figure(figsize=(max(7, 3.6 * across), 1 + down * (1 + 0.45 * len(names))), layout="constrained")
    figure.suptitle(f"{report.protocol.capitalize()}, top {report.n}", fontweight="bold")
    legend = {}
    for number, (measure, series) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, number + 1, title=LABELS[measure])
        height = 0.8 / len(series)
        for place, (title, values) in enumerate(series.items()):
            middles = np.arange(len(names)) - 0.4 + (place + 0.5) * height
            bars = axes.barh(middles, values, height, color=colours[title])
            axes.bar_label(bars, fmt="%.3f", padding=2, fontsize=7)
            legend[title] = bars.patches[0]
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.margins(x=0.15)
        axes.set_xlim(left=0)
        axes.locator_params("x", nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3, frameon=False)
    try:
        figure.savefig(path, dpi=150)
    except OSError as error:
        raise StreamAppError(f"cannot write the plot {path}: {error.strerror}") from None


def _panels(report: Report) -> dict[str, dict[str, list[float]]]:
    """For each measure and each part that has it, the algorithms' values. Counts are not drawn."""
    panels: dict[str, dict[str, list[float]]] = {}
    for measure in LABELS:
        for title, part in report.parts().items():
            if any(isinstance(figures.get(measure), float) for figures in part.values()):
                values = [figures.get(measure, np.nan) for figures in part.values()]
                panels.setdefault(measure, {})[title] = values
    return panels
