"""An evaluation's results, for programs and for people."""

from typing import NamedTuple

from msgspec import Struct

from stream_app.evaluation.metrics import ESTABLISHED, ESTABLISHED_FROM, NEW, Figures

# Every measure, in the order that it is shown.
LABELS = {
    "hit_rate": "hit rate",
    "ndcg": "NDCG",
    "precision": "precision",
    "recall": "recall",
    "mae": "MAE",
    "predicted": "predicted",
    "filled": "filled",
    "neighbours": "neighbours",
    "visitor_share": "as a visitor's",
    "coverage": "coverage",
    "lists": "lists",
    "users": "users",
    "marks": "marks",
}
PARTS = {
    NEW: f"new users (under {ESTABLISHED_FROM} events)",
    ESTABLISHED: "established users",
    "first": "first list",
    "hidden": "poor items hidden",
    "revised": "poor items marked",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


class Report(Struct):
    algorithms: dict[str, Figures]
    protocol: str
    n: int
    scale: str
    notes: list[str]

    def parts(self) -> dict[str, dict[str, Figures]]:
        """Each algorithm's figures under a title: the whole first, then each part that the protocol has."""
        parts = {"all users": self.algorithms}
        for key, title in PARTS.items():
            if part := {name: figures[key] for name, figures in self.algorithms.items() if key in figures}:
                parts[title] = part
        return parts

    def tables(self) -> list[Table]:
        tables = []
        for title, part in self.parts().items():
            measures = [measure for measure in LABELS if any(measure in each for each in part.values())]
            rows = [
                [name, *(_cell(each.get(measure)) for measure in measures)] for name, each in part.items()
            ]
            if measures not in ([], ["lists"]):
                header = ["algorithm", *(LABELS[measure] for measure in measures)]
                tables.append(Table(f"{self.protocol}, top {self.n}: {title}", header, rows))
        return tables


def _cell(figure: float | None) -> str:
    if figure is None:
        return "-"
    return f"{figure:,}" if isinstance(figure, int) else f"{figure:.4f}"
