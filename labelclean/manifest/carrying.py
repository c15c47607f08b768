"""Carrying people's verdicts and columns over to a new run in the same folder."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from labelclean.errors import LabelcleanError
from labelclean.manifest.audit import State
from labelclean.manifest.journal import History, extend
from labelclean.manifest.reading import positions


def carry(old: State, new: pd.DataFrame, classes: Collection[str], folder: Path) -> tuple[History, pd.DataFrame]:
    """The history and the added columns for `new`, which has each row's id, digest and given_label."""
    history = {id_: list(entries) for id_, entries in old.journal.history.items()}
    extend(history, old.fresh)
    target = _follow(old.rows, new)
    noted = (old.added != "").any(axis=1).to_numpy(dtype=bool)
    touched = old.rows.id.isin(list(history)).to_numpy() | (noted & (target < 0))

    rows = old.rows.loc[touched, ["id", "given_label", "decision", "refined_label", "reviewed"]]
    now = new[["id", "given_label"]].reindex(target[touched]).set_axis(rows.index)
    rows = rows.assign(new_id=now.id, new_given=now.given_label, noted=noted[touched])
    rows = rows.assign(found=target[touched] >= 0, replaced=positions(rows.id, new.id) >= 0)
    carried: History = {}
    lost = []
    names = {"", *classes}
    for row in rows.astype(object).itertuples():
        if not row.found:
            # A person who drops an image and then deletes it has lost nothing.
            if (row.reviewed or row.noted) and (row.replaced or row.decision != "drop" or not row.reviewed):
                lost.append(f"{row.id!r} has changed" if row.replaced else f"{row.id!r} is gone")
            continue
        entries = [entry._replace(id=row.new_id) for entry in history[row.id]]
        if row.reviewed and row.decision == "drop":
            if row.refined_label not in names:
                entries.append(entries[-1]._replace(label=row.new_given, stamp="", cells=""))
        elif row.reviewed and row.new_given != row.given_label:
            if row.new_given == row.refined_label:
                entries.append(entries[-1]._replace(decision="keep", stamp="", cells=""))
            else:
                lost.append(f"{row.id!r} was judged to be {row.refined_label!r} and is now given as {row.new_given!r}")
        elif row.reviewed and row.refined_label not in names:
            lost.append(f"{row.id!r} was judged to be {row.refined_label!r}, which is no longer a class")
        carried[row.new_id] = entries
    if lost:
        raise LabelcleanError(
            f"{folder} holds edits or notes on {len(lost):,} of its images that no longer fit the data: "
            f"{'; '.join(lost[:3])}{'; ...' if len(lost) > 3 else ''}. Nothing was changed. "
            "Choose another folder with --output, or restore the data."
        )
    added = old.added[target >= 0].set_axis(target[target >= 0]).reindex(new.index, fill_value="")
    return carried, added


def _follow(old: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """Each old row's number among the new, or -1. An id alone may now be another image's: rows shift, files move."""
    target = positions(old.id + "\0" + old.digest, new.id + "\0" + new.digest)
    if (target < 0).any():
        left = old.digest[(target < 0) & (old.digest != "")].drop_duplicates(keep=False)
        arrived = new.digest.drop(index=target[target >= 0]).drop_duplicates(keep=False)
        target[left.index] = np.append(arrived.index, -1)[positions(left, arrived)]
    return target
