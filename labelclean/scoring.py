"""Score a run against known true labels."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from labelclean.errors import LabelcleanError
from labelclean.manifest import DECISIONS, load_audit
from labelclean.manifest.cells import Classes, protect
from labelclean.runfolder import RunFolder
from labelclean.sources.splits import TRAIN
from labelclean.tables import read_table

TRUTH_COLUMNS = ("id", "given", "true")
VERDICT_COLUMNS = ("id", "given_label", "refined_label", "decision", "clean_prob", "predicted_label")
FOREIGN = "(none)"  # the true label of an image that belongs to no class
BINS = 10

# All are of the labelled training rows but the last. A row is flagged if its decision is anything but keep.
MEANINGS = {
    "noise": "of the given labels are wrong",
    "flagged": "of the rows are relabelled or dropped",
    "dropped": "of the rows are dropped",
    "precision": "of the flagged rows had a wrong label",
    "recall": "of the wrong labels are flagged",
    "f1": "is the harmonic mean of precision and recall",
    "ap": "is the average precision of the ranking by clean_prob",
    "ece": "is the calibration error of clean_prob",
    "relabels_right": "of the new labels are the true one",
    "wrong_after": "of the refined labels are wrong, dropped rows included, foreign images aside",
    "wrong_exported": "of the labels in an export are wrong",
    "worst_class_kept": "of the right labels are kept in the class that fares worst",
    "foreign_dropped": "of the images of no class are dropped",
    "test_accuracy": "of the predicted labels outside the training split are right",
}


def score(truth: str | Path, run: str | Path) -> dict[str, float]:
    """The figures of `MEANINGS`, in percent, for a run folder with its audit, or for another tool's CSV of verdicts."""
    run = Path(run)
    if run.name == "manifest.csv" and RunFolder(run.parent).finished:
        run = run.parent
    verdicts = _read_verdicts(run) if run.is_file() else load_audit(RunFolder.open(run))
    return figures(_join(_read(Path(truth), TRUTH_COLUMNS), verdicts, Path(truth)))


def figures(rows: pd.DataFrame) -> dict[str, float]:
    """Score rows that have `VERDICT_COLUMNS`, `split` and `true`. A figure that is a share of nothing is left out."""
    train = rows[(rows.split == TRAIN) & (rows.given_label != "")]
    test = rows[(rows.split != TRAIN) & (rows.true != "")]
    if train.empty:
        raise LabelcleanError(f"There is nothing to score: no labelled row is in a split named {TRAIN}.")
    wrong, foreign = train.given_label != train.true, train.true == FOREIGN
    flagged, dropped = train.decision != "keep", train.decision == "drop"
    still_wrong = train.refined_label != train.true
    band = np.minimum(train.clean_prob * BINS, BINS - 1).astype(int)
    found = {
        "noise": wrong.mean(),
        "flagged": flagged.mean(),
        "dropped": dropped.mean(),
        "ece": np.abs(np.bincount(band, train.clean_prob - ~wrong)).sum() / len(train),
        "relabels_right": 1 - still_wrong[train.decision == "relabel"].mean(),
        "wrong_after": still_wrong[~foreign].mean(),
        "wrong_exported": still_wrong[~dropped].mean(),
        "worst_class_kept": 1 - flagged[~wrong].groupby(train.true[~wrong]).mean().max(),
        "foreign_dropped": dropped[foreign].mean(),
        "test_accuracy": (test.predicted_label == test.true).mean(),
    }
    if wrong.any():
        caught = (wrong & flagged).sum()
        found["precision"] = caught / max(flagged.sum(), 1)
        found["recall"] = caught / wrong.sum()
        found["f1"] = 2 * caught / (wrong.sum() + flagged.sum())
        found["ap"] = average_precision_score(wrong, -train.clean_prob)
    return {name: round(100 * float(found[name]), 2) for name in MEANINGS if pd.notna(found.get(name))}


def _read(path: Path, columns: Collection[str]) -> pd.DataFrame:
    table = read_table(path, columns)
    if missing := [name for name in columns if name not in table]:
        raise LabelcleanError(f"{path} has no column {missing[0]!r}. It needs {', '.join(columns)}.")
    _refuse(path, table.id, table.id.duplicated(), "is listed twice. Keep one row for each image.")
    return table


def _read_verdicts(path: Path) -> pd.DataFrame:
    table = _read(path, VERDICT_COLUMNS)
    _refuse(path, table.decision, ~table.decision.isin(DECISIONS), f"is not one of {', '.join(DECISIONS)}.")
    clean_prob = pd.to_numeric(table.clean_prob, errors="coerce")
    _refuse(path, table.clean_prob, ~clean_prob.between(0, 1) & (table.given_label != ""), "is not a probability.")
    if "split" not in table:
        in_training = table.id.str.startswith(f"{TRAIN}/")
        table = table.assign(split=np.where(in_training, TRAIN, "") if in_training.any() else TRAIN)
    return table.assign(clean_prob=clean_prob)


def _join(truth: pd.DataFrame, verdicts: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The verdicts with a column `true`. Names in the truth may be bare, or marked as text like a manifest's."""
    labels = {
        name for column in ("given_label", "refined_label", "predicted_label") for name in verdicts[column].unique()
    }
    names = {cell: name for name, cell in Classes(labels).cell.items()} | {name: name for name in labels}
    given, true = (truth[column].map(names).fillna(truth[column]) for column in ("given", "true"))
    place = pd.Index(verdicts.id).get_indexer(truth.id)
    place = np.where(place < 0, pd.Index(protect(verdicts.id)).get_indexer(truth.id), place)

    cure = "Score a run of the images that this file describes."
    _refuse(path, truth.id, place < 0, f"is not in the run. {cure}")
    if len(unknown := verdicts.id.drop(verdicts.index[place])):
        raise LabelcleanError(f"{path} lacks {len(unknown):,} of the run's images, such as {unknown.iloc[0]!r}. {cure}")
    rows = verdicts.iloc[place].set_index(truth.index)
    _refuse(path, truth.given, given != rows.given_label, f"is not the label that the run was given. {cure}")
    _refuse(path, truth.id, (true == "") & (given != ""), f"has no true label. Name its class, or write {FOREIGN}.")
    return rows.assign(true=true)


def _refuse(path: Path, cells: pd.Series, bad: "pd.Series | np.ndarray", problem: str) -> None:
    if bad.any():
        raise LabelcleanError(f"{path}, line {cells[bad].index[0]}: {cells[bad].iloc[0]!r} {problem}")
