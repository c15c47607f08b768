"""What an export holds: the rows that the audit keeps, checked against the source as it is now."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from labelclean import images, sources
from labelclean.errors import LabelcleanError, some
from labelclean.manifest import load_audit
from labelclean.progress import progress
from labelclean.runfolder import RunFolder

BATCH_ROWS = 1000
BATCH_BYTES = 16 << 20
SEARCHED = 10_000  # how many new files are read, at most, to say where a missing image went

Inspect = Callable[[str, bytes], None]  # given each exported image's id and bytes


@dataclass
class Batch:
    rows: pd.DataFrame
    images: list[bytes]


@dataclass
class Plan:
    source: sources.Source
    classes: list[str]
    audit: pd.DataFrame  # every row of the run
    splits: dict[str, pd.DataFrame]  # the rows to export, with `row` (in the source), `label` and `given` (class ids)
    notes: list[str]

    def __len__(self) -> int:
        return sum(map(len, self.splits.values()))

    def batches(self, inspect: Inspect | None = None) -> Iterator[tuple[str, Batch]]:
        """Split by split, a bounded number of images at a time, each proven to be the one that was judged."""
        with progress("Exporting", len(self)) as advance:
            for split, rows in self.splits.items():
                start, size = 0, 0
                held: list[bytes] = []
                read = self.source.read(rows["row"].tolist())
                for image_id, digest, data in zip(rows["id"], rows["digest"], read, strict=True):
                    if data is None or images.digest(data) != digest:
                        raise _not_as_judged(image_id, "cannot be read any more" if data is None else "has changed")
                    if inspect:
                        inspect(image_id, data)
                    held.append(data)
                    size += len(data)
                    if len(held) == BATCH_ROWS or size >= BATCH_BYTES or start + len(held) == len(rows):
                        yield split, Batch(rows.iloc[start : start + len(held)], held)
                        advance(len(held))
                        start, size, held = start + len(held), 0, []


def make_plan(run: RunFolder, moved_to: str | Path | None = None) -> Plan:
    audit = load_audit(run)
    source = sources.reopen(run.info["source"], run.path, moved_to)
    classes = list(run.info["classes"])
    kept = audit.loc[audit["decision"] != "drop", ["id", "split", "given_label", "refined_label", "reason", "digest"]]
    if kept.empty:
        raise LabelcleanError("Every row of the manifest is dropped, so there is nothing to export.")
    broken = kept["id"][kept["reason"].isin(["unreadable", "too_large"]) | (kept["digest"] == "")]
    if len(broken):
        raise LabelcleanError(
            f"The manifest keeps images that could not be read, and that would stop any loader: {some(broken)}. "
            "Set their decision to drop, or mend the files and run labelclean again."
        )

    source_ids, class_ids = pd.Index(source.ids), pd.Index(classes)
    kept = kept.assign(
        row=source_ids.get_indexer(kept["id"]),
        label=class_ids.get_indexer(kept["refined_label"]),
        given=class_ids.get_indexer(kept["given_label"]),
    )
    added = np.flatnonzero(pd.Index(audit["id"]).get_indexer(source_ids) < 0).tolist()
    if len(gone := kept[kept["row"] < 0]):
        raise _gone(gone, source, added)

    names = _loadable_split_names(audit["split"].unique().tolist())
    splits = {names[split]: rows for split, rows in kept.groupby("split", sort=False)}
    notes = [f"The split {old!r} is called {new!r}, as datasets requires." for old, new in names.items() if old != new]
    notes += [f"Nothing is left of the split {old!r}." for old, new in names.items() if new not in splits]
    if added:
        new_ids = [source.ids[row] for row in added]
        notes.append(f"Images added to the source since the run were never judged, and are left out: {some(new_ids)}.")
    return Plan(source, classes, audit, splits, notes)


def numbered(name: str, mark: str = "_") -> Iterator[str]:
    """`name`, `name_2`, `name_3` and so on, for finding one that is free."""
    yield name
    yield from (f"{name}{mark}{number}" for number in range(2, 1 << 62))


def _loadable_split_names(splits: list[str]) -> dict[str, str]:
    """Names that `datasets` accepts and that are safe in a path. It keeps `all` for itself."""
    wanted = {split: re.sub(r"\W", "_", split)[:50].lstrip("_") or "split" for split in splits}
    names, taken = {}, {"all"}
    for split in sorted(splits, key=lambda split: wanted[split] != split):
        names[split] = next(name for name in numbered(wanted[split]) if name.casefold() not in taken)
        taken.add(names[split].casefold())
    return names


def _gone(gone: pd.DataFrame, source: sources.Source, added: list[int]) -> LabelcleanError:
    by_digest = dict(zip(gone["digest"], gone["id"], strict=True))
    for row, data in zip(added, source.read(added[:SEARCHED]), strict=False):
        if data is not None and (old := by_digest.get(images.digest(data))):
            return _not_as_judged(old, f"has moved to {source.ids[row]!r}")
    return LabelcleanError(
        f"Gone from the source since the run: {some(gone['id'])}. Put them back, or set their decision to drop. "
        "If the whole dataset has moved, give its new place with --source. Nothing was exported."
    )


def _not_as_judged(image_id: str, what: str) -> LabelcleanError:
    return LabelcleanError(
        f"The image {image_id!r} {what} since the run. Put it back as it was, set its decision to drop, "
        "or run labelclean again. Nothing was exported."
    )
