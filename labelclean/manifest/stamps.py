"""The stamp: a short record, in each manifest row, of what labelclean wrote there.

`rn5d3a91c07be2-0` is the decision (r), whether it was reviewed (n), checksums of the refined label (8 digits) and
of the id (4), and how many verdicts people had given on the row.
"""

import pandas as pd

from labelclean.manifest.cells import checksums

PATTERN = "[krd][yn][0-9a-f]{12}-[0-9]+"
DECISION, REVIEWED, LABEL, ID = 0, 1, slice(2, 10), slice(10, 14)
CELLS = slice(0, 10)


def of_cells(decision: pd.Series, reviewed: pd.Series, label: pd.Series) -> pd.Series:
    """The part of a stamp that an edit changes. A blank decision shows as a question mark."""
    codes, names = pd.factorize(label)
    sums = pd.Series(checksums(names, 8), dtype=str).take(codes).set_axis(label.index)
    letter = decision.astype(str).str[:1].replace("", "?")
    return (letter + "n").mask(reviewed, letter + "y") + sums


def of_ids(ids: pd.Series) -> pd.Series:
    return pd.Series(checksums(ids.tolist(), 4), index=ids.index, dtype=str)


def of_rows(rows: pd.DataFrame, revisions: pd.Series) -> pd.Series:
    return of_cells(rows.decision, rows.reviewed, rows.refined_label) + of_ids(rows.id) + "-" + revisions.astype(str)
