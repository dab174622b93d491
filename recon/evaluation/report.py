"""Scores, and their forms as JSON and CSV."""

import csv
import io
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

Scores = dict[str, float]


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    unit: str = ""
    style: str = ".2f"  # As `format` takes it.


@dataclass(frozen=True)
class Report:
    dataset: str
    metrics: tuple[Metric, ...]
    items: dict[str, Scores]  # By scene or frame. They may hold more than the metrics.
    means: Scores
    parts: dict[str, Scores] = field(default_factory=dict)  # Further means, such as by stage.
    published: dict[str, Scores] = field(default_factory=dict)  # By method; not measured here.
    complete: bool | None = None  # Whether the items are exactly the benchmark's, if it has any.
    notes: tuple[str, ...] = ()

    def to_json(self) -> str:
        content = {
            **self.means,
            "dataset": self.dataset,
            "units": {metric.key: metric.unit for metric in self.metrics if metric.unit},
            "complete": self.complete,
            "notes": self.notes,
            "parts": _rows(self.parts),
            "published": _rows(self.published),
            "items": _rows(self.items),
        }
        return json.dumps(content, indent=2)

    def to_csv(self) -> str:
        """The items, then their mean."""
        rows = _rows(self.items) + _rows({f"mean of {len(self.items)}": self.means} | self.parts)
        for row in rows:
            # A spreadsheet would run a name that looks like a formula.
            if str(row["name"]).startswith(tuple("=+-@\t\r")):
                row["name"] = f"'{row['name']}"
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()


def mean_scores(rows: Iterable[Scores], metrics: Iterable[Metric]) -> Scores:
    """Every row counts the same, whatever its number of points or pixels."""
    rows = list(rows)
    return {metric.key: fmean(row[metric.key] for row in rows) for metric in metrics}


def subset_notes(scored: Iterable[str], official: Iterable[str], kind: str) -> tuple[str, ...]:
    """What to say of a mean over other scenes than the benchmark's, which are its `kind`."""
    scored, official = list(scored), list(official)
    others = [name for name in scored if name not in official]
    if not others and len(scored) == len(official):
        return ()
    also = f", and over {', '.join(others)}" if others else ""
    return (
        f"The mean is over {len(scored) - len(others)} of the {len(official)} {kind}{also}. "
        "It cannot be compared with published means.",
    )


def _rows(named: dict[str, Scores]) -> list[dict[str, str | float]]:
    return [{"name": name, **scores} for name, scores in named.items()]
