"""What a person meant by the cells that they changed."""

from typing import Any

import numpy as np
import pandas as pd

from labelclean.manifest import stamps
from labelclean.manifest.cells import Unclear
from labelclean.manifest.columns import STAMP
from labelclean.manifest.journal import Entry, History
from labelclean.manifest.reading import Problems, Sheet

ROUNDING = 0.006  # a spreadsheet saves numbers as it shows them, often with two decimals


def interpret(decision: str, label: str, given: str, *, new_decision: bool, new_label: bool) -> tuple[str, str]:
    """The decision and label that a row means, given which of the two cells the person changed."""
    if new_decision and decision == "drop":
        return "drop", label
    if new_decision and decision == "keep":
        if new_label and label not in ("", given):
            raise Unclear(f"keep means the given label {given!r}, but refined_label is now {label!r}. Type relabel.")
        return "keep", given
    if new_label:
        if not label and (given or decision != "relabel" or new_decision):  # an unlabelled row may be so again
            raise Unclear("refined_label is empty. Type a class, or keep or drop as the decision.")
        return "keep" if label == given else "relabel", label
    if not decision:
        raise Unclear("the decision is empty. Type keep, relabel or drop.")
    if new_decision and label in ("", given):
        raise Unclear("relabel needs a new class under refined_label.")
    return decision, label


def find_edits(sheet: Sheet, rows: pd.DataFrame, history: History, problems: Problems) -> list[Entry]:
    """The journal entries for what the sheet says and `history` does not. `rows` has that history applied."""
    saved = sheet.rows
    cells = stamps.of_cells(saved.decision, saved.reviewed, saved.label)
    written = saved[STAMP].str[stamps.CELLS]
    if (unstamped := written == "").any():
        now = rows[unstamped]
        written = written.mask(unstamped, stamps.of_cells(now.decision, now.reviewed, now.refined_label))
    from_sheets = [id_ for id_, entries in history.items() if any(entry.stamp for entry in entries)]
    to_check = ((cells != written) | saved.reviewed | rows.id.isin(from_sheets)).to_numpy(dtype=bool)

    table = saved.assign(cells=cells, written=written)[to_check]
    machine = rows.loc[to_check, ["id", "given_label", "machine_decision", "machine_label"]]
    table = table.join(machine).assign(outdated=_outdated(table, rows.clean_prob[to_check]))
    entries, faults = [], {}
    for row in table.astype(object).itertuples():
        try:
            if entry := _entry(row, history.get(row.id, [])):
                entries.append(entry)
        except Unclear as fault:
            faults[row.line] = str(fault)
    problems.add(faults, faults.__getitem__)
    problems.check()
    return entries


def _outdated(saved: pd.DataFrame, clean_prob: pd.Series) -> np.ndarray:
    """Rows whose clean_prob is not the current one: the only sign of age that a row without a stamp has."""
    if "clean_prob" not in saved:
        return np.zeros(len(saved), dtype=bool)
    shown = pd.to_numeric(saved.clean_prob.str.strip().str.replace(",", "."), errors="coerce")
    return ~np.isclose(shown.to_numpy(float, na_value=np.nan), clean_prob.to_numpy(float), 0, ROUNDING, equal_nan=True)


def _entry(row: Any, past: list[Entry]) -> Entry | None:
    from_this_copy = [entry for entry in past if row.stamp and entry.stamp == row.stamp]
    if from_this_copy and from_this_copy[-1].cells == row.cells:
        return None  # taken already, and perhaps overruled since in the review page

    decision, label = interpret(
        row.decision,
        row.label,
        row.given_label,
        new_decision=row.cells[stamps.DECISION] != row.written[stamps.DECISION],
        new_label=row.cells[stamps.LABEL] != row.written[stamps.LABEL],
    )
    entry = Entry(row.id, decision, label, row.reviewed, row.stamp, row.cells)
    if row.cells == row.written:
        if from_this_copy:  # the person took their edit back, so what was there before it holds again
            before = next((other for other in reversed(past) if other.stamp != row.stamp), entry)
            return before._replace(stamp=row.stamp, cells=row.cells)
        # A verdict that the journal has never seen came with a manifest from another run folder.
        return entry if row.reviewed and not any(other[:4] == entry[:4] for other in past) else None

    if not row.stamp:
        if row.outdated:
            raise Unclear(
                "this row has no stamp and an old clean_prob, so an edit cannot be told from an earlier verdict "
                "of the machine. Move the file aside, run `labelclean review` for a new one, and edit that."
            )
        if past and past[-1].reviewed and not row.reviewed:
            if past[-1][1:3] == (decision, label):
                return None
            raise Unclear(
                f"a person's verdict on this image is {past[-1].decision} as {past[-1].label!r}, and without a stamp "
                "this row may be older. Type that verdict, or yes under reviewed to overrule it."
            )
    cleared = row.written[stamps.REVIEWED] == "y" and not row.reviewed
    return entry._replace(reviewed=not (cleared and (decision, label) == (row.machine_decision, row.machine_label)))
