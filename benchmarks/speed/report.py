"""Findings as lines while they come, and at the end as a table, a JSON file and a plot."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

import msgspec
import psutil
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.speed.figures import Cost, Curve, Failed, Figure, Finding, Skipped, Spread

_COLUMNS = ("figure", "measured", "baseline", "ratio", "target", "")


def machine() -> dict[str, object]:
    models = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")
    ]
    return {
        "processor": models[0].partition(": ")[2] if models else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "load_at_start": round(os.getloadavg()[0], 2),
        "python": platform.python_version(),
        **{name: version(name) for name in ("faust-streaming", "aiokafka", "confluent-kafka", "numba")},
    }


def line(finding: Finding) -> str:
    match finding:
        case Figure():
            return " | ".join(cell for cell in _cells(finding) if cell)
        case Cost():
            return _cost_line(finding)
        case Curve():
            points = zip(finding.rates, finding.median_ms, finding.p99_ms, strict=True)
            listed = "; ".join(f"{rate:,}/s {number(median)}, {number(p99)}" for rate, median, p99 in points)
            return f"{finding.name}, median and p99 in ms: {listed}"
        case Skipped() | Failed():
            return f"{type(finding).__name__}: {finding.name}: {finding.reason}"


def print_table(findings: list[Finding]) -> None:
    table = Table(*_COLUMNS, box=box.MARKDOWN)
    for finding in findings:
        if isinstance(finding, Figure):
            table.add_row(*_cells(finding))
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 250
    console.print(table, "Brackets hold the lowest and the highest of the repeats.")
    for finding in findings:
        if isinstance(finding, Skipped | Failed):
            console.print(line(finding))


def save_json(path: Path, about: dict[str, object], findings: list[Finding]) -> None:
    def fields(finding: Finding) -> dict[str, object]:
        verdict = {"ratio": finding.ratio, "met": finding.met} if isinstance(finding, Figure) else {}
        return msgspec.to_builtins(finding) | verdict

    path.write_bytes(msgspec.json.format(msgspec.json.encode(about | {"findings": [*map(fields, findings)]})))


def plot(path: Path, curves: list[Curve]) -> None:
    from matplotlib.figure import Figure as Canvas
    from matplotlib.ticker import LogLocator

    canvas = Canvas(figsize=(9, 4), layout="constrained")
    medians, tails = canvas.subplots(1, 2, sharey=True)
    for curve in curves:
        medians.loglog(curve.rates, curve.median_ms, marker="o", label=curve.name)
        tails.loglog(curve.rates, curve.p99_ms, marker="o")
    for axes, title in ((medians, "Median"), (tails, "99th percentile")):
        axes.set(title=title, xlabel="requests a second")
        axes.grid(alpha=0.3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter("")
    medians.set_ylabel("round trip from when due, ms")
    medians.legend()
    canvas.savefig(path, dpi=110)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _with_spread(spread: Spread, unit: str) -> str:
    ends = f" ({number(spread.low)}–{number(spread.high)})" if spread.low != spread.high else ""
    return f"{number(spread.value)}{unit}{ends}"


def _cells(figure: Figure) -> list[str]:
    unit = f" {figure.unit}"
    bounds = {"≥": figure.at_least, "≤": figure.at_most}
    bound_unit = "×" if figure.baseline else unit
    return [
        figure.name,
        _with_spread(figure.measured, unit),
        f"{figure.baseline_name}: {_with_spread(figure.baseline, '')}" if figure.baseline else "",
        _with_spread(figure.ratio, "×") if figure.ratio else "",
        "".join(f"{sign} {bound:g}{bound_unit}" for sign, bound in bounds.items() if bound is not None),
        {True: "met", False: "MISSED", None: ""}[figure.met],
    ]


def _cost_line(cost: Cost) -> str:
    def used(seconds: float) -> str:
        each = f", {number(1e6 * seconds / cost.count)} µs each" if cost.count else ""
        return f"{seconds:.2f} s ({seconds / cost.seconds:.0%}{each})"

    parts = [f"{label} {used(seconds)}" for label, seconds in cost.cpu_seconds.items()]
    written = (
        f"; AOF {number(cost.aof_bytes / cost.count)} bytes each" if cost.count and cost.aof_bytes else ""
    )
    return f"cost of {cost.name} ({cost.count:,} in {cost.seconds:.1f} s): {', '.join(parts)}{written}"
