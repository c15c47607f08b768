"""The stamp: a short record, in each manifest row, of what labelclean wrote there.

`rn5d3a91c07be2-0` is the decision (r), whether it was reviewed (n), a checksum of the refined label (8 digits),
a checksum of all that and the id (4), and how many verdicts people had given on the row.
"""

import pandas as pd

from labelclean.manifest.cells import checksums

PATTERN = "[krd][yn][0-9a-f]{12}-[0-9]+"
DECISION, REVIEWED, LABEL, CHECK = 0, 1, slice(2, 10), slice(10, 14)
CELLS = slice(0, 10)


def of_cells(decision: pd.Series, reviewed: pd.Series, label: pd.Series) -> pd.Series:
    """The part of a stamp that an edit changes. A blank decision shows as a question mark."""
    codes, names = pd.factorize(label)
    sums = pd.Series(checksums(names, 8), dtype=str).take(codes).set_axis(label.index)
    letter = decision.astype(str).str[:1].replace("", "?")
    return (letter + "n").mask(reviewed, letter + "y") + sums


def of_rows(rows: pd.DataFrame, revisions: pd.Series) -> pd.Series:
    cells = of_cells(rows.decision, rows.reviewed, rows.refined_label)
    return cells + _check(cells, rows.id) + "-" + revisions.astype(str)


def fit(stamps: pd.Series, ids: pd.Series) -> pd.Series:
    """Whether each stamp is whole and on its own row. Any other would make the row look edited."""
    return stamps.str.fullmatch(PATTERN) & (stamps.str[CHECK] == _check(stamps.str[CELLS], ids))


def _check(cells: pd.Series, ids: pd.Series) -> pd.Series:
    return pd.Series(checksums((cells + ids).tolist(), 4), index=ids.index, dtype=str)
