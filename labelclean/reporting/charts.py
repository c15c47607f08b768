"""The report's charts as plain numbers. Lengths are shares of the plot, which the template draws."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelclean.manifest import DECISIONS
from labelclean.summary import Summary

BINS = 20
MAP_CLASSES = 20
CURVES = {"loss": "Loss", "clean_share": "Share selected as clean", "agreement": "Agreement"}


class Bin(NamedTuple):
    low: float
    high: float
    counts: dict[str, int]  # by decision
    height: float


class Histogram(NamedTuple):
    bins: list[Bin]
    ticks: dict[int, float]  # count -> height


class Confusion(NamedTuple):
    classes: list[str]
    counts: list[list[int]]  # [given][refined]
    largest: int
    share: float  # of all relabellings between classes, those on the map


class Curve(NamedTuple):
    title: str
    points: list[tuple[float, float]]
    first_epoch: int
    last_epoch: int
    top: float
    last: float


def histogram(rows: pd.DataFrame) -> Histogram:
    """clean_prob of the judged rows. Heights are square roots, or the clean rows would flatten all the others."""
    judged = rows[rows.clean_prob.notna() & (rows.predicted_label != "")]
    edges, chances = np.linspace(0, 1, BINS + 1), judged.clean_prob.clip(0, 1)
    counts = np.array([np.histogram(chances[judged.decision == word], edges)[0] for word in DECISIONS]).T
    tallest = max(int(counts.sum(axis=1).max()), 1)
    bins = [
        Bin(low, high, dict(zip(DECISIONS, column.tolist(), strict=True)), math.sqrt(column.sum() / tallest))
        for low, high, column in zip(edges[:-1], edges[1:], counts, strict=True)
    ]
    ticks = (_round_down(tallest * share**2) for share in (0.25, 0.6, 1))
    return Histogram(bins, {tick: math.sqrt(tick / tallest) for tick in ticks})


def confusion(summary: Summary) -> Confusion | None:
    """Given against refined labels, for as many of the most confused classes as stay readable."""
    if not summary.pairs:
        return None
    chosen: set[str] = set()
    for pair in summary.pairs:
        if len(widened := chosen | {pair.given, pair.refined}) <= MAP_CLASSES:
            chosen = widened
    names = [entry.name for entry in summary.classes if entry.name in chosen or len(summary.classes) <= MAP_CLASSES]
    moves = Counter({(pair.given, pair.refined): pair.rows for pair in summary.pairs})
    counts = [[moves[given, refined] for refined in names] for given in names]
    return Confusion(names, counts, summary.pairs[0].rows, sum(map(sum, counts)) / moves.total())


def curves(history: list[dict[str, Any]]) -> list[Curve]:
    """One curve for each measure that has values. Warm-up epochs lack some."""
    found = []
    for name, title in CURVES.items():
        values = [(entry["epoch"], entry[name]) for entry in history if pd.notna(entry.get(name))]
        if values:
            first, last = history[0]["epoch"], history[-1]["epoch"]
            top = (max(value for _, value in values) or 1) if name == "loss" else 1
            points = [((epoch - first) / max(last - first, 1), value / top) for epoch, value in values]
            found.append(Curve(title, points, first, last, top, values[-1][1]))
    return found


def _round_down(count: float) -> int:
    """To one significant digit, and at least 1."""
    digits = str(max(int(count), 1))
    return int(digits[0].ljust(len(digits), "0"))
