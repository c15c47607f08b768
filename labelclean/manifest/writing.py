"""Writing manifest.csv."""

import codecs
import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from labelclean.manifest import stamps
from labelclean.manifest.cells import Classes, disarm, protect
from labelclean.manifest.columns import COLUMNS, STAMP
from labelclean.manifest.journal import History
from labelclean.manifest.reading import positions

DIGITS = 6
CHUNK = 20_000  # rows at a time: pandas holds the GIL for a whole column, which would stall the review page


def suspicion_order(rows: pd.DataFrame) -> np.ndarray:
    """Row numbers in the manifest's order: what the machine flagged by rising clean_prob, then the rest."""
    decision = rows["machine_decision" if "machine_decision" in rows else "decision"]
    return np.lexsort((rows.clean_prob.to_numpy(dtype=float), (decision == "keep").to_numpy()))


def write_manifest(path: Path, rows: pd.DataFrame, classes: Classes, history: History, added: pd.DataFrame) -> None:
    """Write audited `rows`, followed by the columns that people have `added`, which line up with them."""
    revisions = np.array([*map(len, history.values()), 0])[positions(rows.id, pd.Series(list(history), dtype=str))]
    order = suspicion_order(rows)
    rows, added = rows[[*COLUMNS, "machine_label"]].assign(revision=revisions).take(order), added.take(order)

    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow([*COLUMNS, STAMP, *disarm(pd.Series(added.columns, dtype=str))])
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8 + header.getvalue().encode())  # without the mark, Excel assumes a code page
        for start in range(0, len(rows), CHUNK):
            table = _cells(rows.iloc[start : start + CHUNK], classes, added.iloc[start : start + CHUNK])
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _cells(rows: pd.DataFrame, classes: Classes, added: pd.DataFrame) -> pa.Table:
    rows = rows.astype({"decision": str, "refined_label": str})  # Arrow's strings work without the GIL
    cells = {name: protect(rows[name]) for name in ("id", "split", "reason", "duplicate_of", "decision")}
    cells |= {name: classes.to_cells(rows[name]) for name in ("given_label", "refined_label", "predicted_label")}
    cells |= {
        "clean_prob": _rounded(rows.clean_prob),
        # The machine's confidence says nothing about a label that a person chose.
        "confidence": _rounded(rows.confidence.where(rows.refined_label == rows.machine_label)),
        "reviewed": rows.reviewed.map({True: "yes", False: "no"}),  # TRUE would come back as WAHR or VRAI
        STAMP: stamps.of_rows(rows, rows.revision),
    }
    columns = [cells[name] for name in (*COLUMNS, STAMP)] + [disarm(added[name]) for name in added]
    return pa.table({str(number): pa.array(column, from_pandas=True) for number, column in enumerate(columns)})


def _rounded(probabilities: pd.Series) -> np.ndarray:
    """Round to DIGITS digits of the distance from 0 or 1, so that rows near either end still rank."""
    values = probabilities.to_numpy(dtype=float).clip(0, 1)
    distance = np.clip(np.minimum(values, 1 - values), 1e-16, None)
    places = np.minimum(DIGITS - 1 - np.floor(np.log10(distance)), np.where(values > 0.5, 15, 22))
    return np.round(values * 10**places) / 10**places
