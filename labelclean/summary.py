"""The figures of a run, worked out once for the closing summary, the report and the dataset card."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from labelclean.manifest.columns import DECISIONS

BY_HAND = "reviewer"  # stands for the reason where a person overruled the machine
NOT_LABEL_ERRORS = ("duplicate", "leak", "unreadable", "too_large")


class ClassSummary(NamedTuple):
    name: str
    rows: int  # that were given this label
    kept: int
    relabelled: int
    dropped: int
    gained: int  # rows relabelled to it
    noise: float  # the share of its rows that were relabelled, or dropped for their label


class Pair(NamedTuple):
    given: str
    refined: str
    rows: int


@dataclass(frozen=True)
class Summary:
    rows: int
    kept: int
    relabelled: int
    dropped: int
    unlabelled: int
    reviewed: int
    overruled: int  # reviewed rows where the person disagreed with the machine
    flagged: int  # rows that the machine would not keep
    flagged_reviewed: int
    estimated_noise: float | None
    reasons: dict[str, int]  # most frequent first
    drop_reasons: dict[str, int]
    splits: dict[str, dict[str, int]]  # split -> decision -> rows
    classes: list[ClassSummary]  # in the order of class ids
    pairs: list[Pair]  # every relabelling from one class to another, most frequent first


def summarise(rows: pd.DataFrame, info: dict[str, Any]) -> Summary:
    """Count the rows of `load_audit`, or plain verdicts."""
    decision, given, refined = rows.decision, rows.given_label, rows.refined_label
    kept, relabelled, dropped = (decision == word for word in DECISIONS)
    machine = rows.get("machine_decision", decision)
    reviewed = rows.get("reviewed", pd.Series(False, rows.index))
    overruled = (decision != machine) | (relabelled & (refined != rows.get("machine_label", refined)))
    reason = rows.reason.mask(overruled, BY_HAND)

    wrong = relabelled | (dropped & ~reason.isin(NOT_LABEL_ERRORS))
    columns = (given, given[kept], given[relabelled], given[dropped], refined[relabelled], given[wrong])
    counts = [column.value_counts().reindex(info["classes"], fill_value=0).tolist() for column in columns]
    classes = [
        ClassSummary(name, total, stay, leave, drop, gain, errors / max(total, 1))
        for name, total, stay, leave, drop, gain, errors in zip(info["classes"], *counts, strict=True)
    ]
    moves = rows[relabelled & (given != "")].groupby(["given_label", "refined_label"]).size()
    ranked = moves.sort_values(ascending=False, kind="stable")
    pairs = [Pair(old, new, int(count)) for (old, new), count in ranked.items()]
    splits = {split: dict.fromkeys(DECISIONS, 0) for split in rows.split.unique()}
    for (split, word), count in rows.groupby(["split", "decision"]).size().items():
        splits[split][word] = int(count)

    return Summary(
        rows=len(rows),
        kept=int(kept.sum()),
        relabelled=int(relabelled.sum()),
        dropped=int(dropped.sum()),
        unlabelled=int((given == "").sum()),
        reviewed=int(reviewed.sum()),
        overruled=int(overruled.sum()),
        flagged=int((machine != "keep").sum()),
        flagged_reviewed=int(((machine != "keep") & reviewed).sum()),
        estimated_noise=info.get("estimated_noise"),
        reasons=reason.value_counts().to_dict(),
        drop_reasons=reason[dropped].value_counts().to_dict(),
        splits=splits,
        classes=classes,
        pairs=pairs,
    )
