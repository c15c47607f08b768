"""The machine's verdicts with people's applied: read once by most commands, kept live by the review server."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from labelclean import files
from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.manifest.cells import Classes
from labelclean.manifest.columns import DECISIONS, STAMP
from labelclean.manifest.edits import find_edits
from labelclean.manifest.journal import Entry, History, Journal
from labelclean.manifest.reading import Problems, positions, read_sheet
from labelclean.manifest.writing import write_manifest
from labelclean.progress import say

if TYPE_CHECKING:
    from labelclean.runfolder import RunFolder

EDITABLE = ("decision", "refined_label", "reviewed")


class Edit(NamedTuple):
    """A verdict on one row. Undo is an Edit back to the earlier values."""

    row: int
    decision: str
    refined_label: str
    reviewed: bool = True


@dataclass
class State:
    """All that a run folder holds about decisions, at one moment."""

    rows: pd.DataFrame  # with the journal and `fresh` applied
    classes: Classes
    journal: Journal
    fresh: list[Entry]  # edits in the manifest that the journal does not have yet
    added: pd.DataFrame
    seen: files.Signature  # of the manifest, before it was read or as we last wrote it
    stamped: bool = False  # every row of the manifest has its stamp
    current: bool = False  # the manifest shows what `rows` holds


class SavedMeanwhile(Exception):
    """Someone saved the manifest between our reading and our replacing it."""


def load_audit(run: "RunFolder") -> pd.DataFrame:
    """The verdicts in source order with people's edits applied, and the machine's own beside them. Writes nothing."""
    if not run.manifest_path.exists():
        raise LabelcleanError(
            f"{run.manifest_path} is missing. Put it back, or run `labelclean review {run.path}` to write it again."
        )
    return read_state(run).rows


def read_state(run: "RunFolder") -> State:
    verdicts, classes = run.verdicts(), Classes(run.info["classes"])
    # The manifest before the journal: a journal that is newer than the manifest is ordinary, an older one is not.
    seen = files.signature(run.manifest_path)
    sheet = read_sheet(run.manifest_path, verdicts, classes) if seen else None
    journal = Journal(run.journal_path)
    rows = audited(verdicts, journal.history, classes)
    if sheet is None:
        return State(rows, classes, journal, [], verdicts[[]], seen)
    fresh = find_edits(sheet, rows, journal.history, Problems(run.manifest_path))
    _apply(rows, fresh, classes)
    saved = sheet.rows
    same = (saved.decision == rows.decision) & (saved.label == rows.refined_label) & (saved.reviewed == rows.reviewed)
    return State(rows, classes, journal, fresh, sheet.added, seen, bool((saved[STAMP] != "").all()), bool(same.all()))


def audited(verdicts: pd.DataFrame, history: History, classes: Classes) -> pd.DataFrame:
    rows = verdicts.assign(reviewed=False, machine_decision=verdicts.decision, machine_label=verdicts.refined_label)
    _apply(rows, [entries[-1] for entries in history.values()], classes)
    return rows


def _apply(rows: pd.DataFrame, entries: list[Entry], classes: Classes) -> None:
    if not entries:
        return
    edits = pd.DataFrame(entries).assign(row=lambda table: positions(table.id, rows.id)).query("row >= 0")
    at = edits.row.to_numpy()
    valid = edits.decision.isin(DECISIONS) & edits.label.isin(classes.names)
    if len(invalid := edits[edits.reviewed & ~valid]):
        id_, decision, label = invalid.iloc[0, :3]
        raise LabelcleanError(f"The recorded verdict on {id_!r}, {decision} as {label!r}, does not fit this run.")
    for column, machine, chosen in (
        ("decision", "machine_decision", "decision"),
        ("refined_label", "machine_label", "label"),
    ):
        values = rows[column].to_numpy(dtype=object, copy=True)
        values[at] = np.where(edits.reviewed, edits[chosen], rows[machine].iloc[at])
        rows[column] = pd.Series(values, dtype=str)
    rows.loc[at, "reviewed"] = edits.reviewed.to_numpy()


def replace_manifest(new: Path, manifest: Path, seen: files.Signature) -> None:
    """Move a finished file over the manifest, unless that has changed since it was `seen`."""
    if files.signature(manifest) != seen:
        raise SavedMeanwhile
    try:
        new.replace(manifest)
    except PermissionError:  # Excel, on Windows
        raise LabelcleanError(
            f"{manifest} cannot be replaced while another program has it open. Close it and try again: nothing is lost."
        ) from None
    files.sync_folder(manifest.parent)


class Audit:
    """The live audit of a run. Its methods may be called from several threads."""

    def __init__(self, run: "RunFolder") -> None:
        self.run = run
        self._mutex = threading.RLock()
        self._fault: LabelcleanError | None = None  # why the files, as last seen, could not be loaded
        self._seen: tuple[files.Signature, ...] = ()  # of the manifest, the journal and the verdicts
        self._loaded: tuple[files.Signature, ...] = ()  # the same, at the last load that succeeded
        self._behind = False  # the manifest lacks something
        self._load()
        self._reloaded = False

    @property
    def rows(self) -> pd.DataFrame:
        """As `load_audit` gives them. `record` changes this table in place; `refresh` replaces it."""
        return self._state.rows

    def refresh(self) -> bool:
        """Take in what was saved to the manifest meanwhile, and say whether `rows` is new since the last call.

        While the file has mistakes this raises their list, and `rows` stays as it was.
        """
        with self._mutex:
            self._catch_up()
            reloaded, self._reloaded = self._reloaded, False
            return reloaded

    def record(self, edits: Iterable[Edit]) -> None:
        """Store all of these verdicts, or none. They are on disk when this returns."""
        with self._mutex, self.run.lock():
            try:
                self._catch_up()
            except LabelcleanError:
                if self._seen[1:] != self._loaded[1:]:
                    raise
                # Only the manifest has a mistake. That must not cost a verdict, and `refresh` reports it.
            latest = list({edit.row: edit for edit in edits}.values())
            at = [edit.row for edit in latest]
            if not all(0 <= row < len(self.rows) for row in at):
                raise LabelcleanError(f"This run has only rows 0 to {len(self.rows) - 1}.")
            known = (self.rows[name].take(at) for name in ("id", "given_label", "machine_decision", "machine_label"))
            entries = [self._entry(*values) for values in zip(latest, *known, strict=True)]
            try:
                self._state.journal.append(entries)
            finally:
                self._seen = self._loaded = (self._seen[0], *self._signatures()[1:])
            for number, name in enumerate(EDITABLE, 1) if entries else ():
                self.rows.iloc[at, self.rows.columns.get_loc(name)] = [entry[number] for entry in entries]
            self._behind |= bool(entries)

    def flush(self) -> None:
        """Bring manifest.csv up to date with the verdicts so far. Those recorded meanwhile wait for the next flush."""
        with self.run.lock():
            while True:
                with self._mutex:
                    self._catch_up()
                    if not self._behind:
                        return
                with suppress(SavedMeanwhile):
                    return self._write()

    def _entry(self, edit: Edit, id_: str, given: str, *machine: str) -> Entry:
        decision, label, names = edit.decision, edit.refined_label, self._state.classes.cell
        if decision not in DECISIONS:
            raise LabelcleanError(f"{decision!r} is not a decision.{did_you_mean(decision, DECISIONS)}")
        if label not in names or (decision == "relabel" and not label):
            raise LabelcleanError(f"{label!r} is not a class.{did_you_mean(label, names)}")
        if decision == "keep" or (decision == "relabel" and label == given):
            decision, label = "keep", given
        return Entry(id_, decision, label, bool(edit.reviewed) or (decision, label) != machine)

    def _signatures(self) -> tuple[files.Signature, ...]:
        return tuple(map(files.signature, (self.run.manifest_path, self.run.journal_path, self.run.verdicts_path)))

    def _catch_up(self) -> None:
        """Verdicts must wait for this: one stored ahead of an earlier edit in the file would be overruled by it."""
        if (now := self._signatures()) != self._seen:
            try:
                self._load()
                self._fault = None
            except LabelcleanError as fault:
                self._seen, self._fault = now, fault
        if self._fault:
            raise LabelcleanError(str(self._fault))

    def _load(self) -> None:
        with self.run.lock():
            state = read_state(self.run)
            state.journal.append(state.fresh)
            # Arrow's strings would be copied whole for each verdict.
            state.rows = state.rows.astype({"decision": object, "refined_label": object})
            self._state, self._reloaded = state, True
            self._seen = self._loaded = (state.seen, *self._signatures()[1:])
            self._behind = not state.current
            if not state.stamped:  # without stamps, the file must never lag behind the journal
                if state.seen is None:
                    say(f"{self.run.manifest_path} was missing. Writing it again, with the verdicts on record.")
                with suppress(SavedMeanwhile):
                    self._write()

    def _write(self) -> None:
        """Write a snapshot, so that verdicts go on meanwhile. Their rows lag in the file, which stamps make safe."""
        with self._mutex:
            state = self._state
            rows = state.rows.assign(**{name: state.rows[name].copy() for name in EDITABLE})
            history = state.journal.history.copy()
        with self.run.staging() as folder:
            new = folder / self.run.manifest_path.name
            write_manifest(new, rows, state.classes, history, state.added)
            files.sync_file(new)
            ours = files.signature(new)
            with self._mutex:
                if self._state is not state:
                    raise SavedMeanwhile
                replace_manifest(new, self.run.manifest_path, state.seen)
                now = files.signature(self.run.manifest_path)
                if ours and now and now[:3] == ours[:3]:  # a rename changes only the last part
                    state.seen, self._seen = now, (now, *self._seen[1:])
                self._behind = state.journal.history != history
