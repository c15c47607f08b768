"""Turn a run and its audit into a corrected dataset."""

import atexit
import shutil
import tempfile
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.exporting.imagefolder import write_folders
from labelclean.exporting.layout import Layout
from labelclean.exporting.parquet import write_shards
from labelclean.exporting.plan import make_plan
from labelclean.exporting.record import write_readme
from labelclean.exporting.staging import check_destination, staged
from labelclean.runfolder import RunFolder
from labelclean.sources.folder import FileSource

if TYPE_CHECKING:
    from datasets import DatasetDict

__all__ = ["Export", "export", "to_dataset_dict"]

FORMATS = ("imagefolder", "parquet")


@dataclass
class Export:
    """What `export` wrote."""

    path: Path
    format: str
    splits: dict[str, int]  # images in each
    relabelled: int
    dropped: int
    notes: list[str]  # what to know before loading it


def export(
    run: str | Path, destination: str | Path, *, format: str | None = None, source: str | Path | None = None
) -> Export:
    """Write the audited dataset to a new or empty folder, whole or not at all.

    `format` is imagefolder or parquet; by default, files stay files and tables stay tables.
    `source` is where the dataset is now, if it has moved since the run.
    """
    if format is not None and format not in FORMATS:
        raise LabelcleanError(
            f"There is no format {format!r}: use {' or '.join(FORMATS)}.{did_you_mean(format, FORMATS)}"
        )
    destination = Path(destination).expanduser()
    plan = make_plan(RunFolder.open(Path(run)), source)
    check_destination(destination, plan.source.folders)
    format = format or ("imagefolder" if isinstance(plan.source, FileSource) else "parquet")
    with staged(destination) as folder:
        written = write_shards(plan, folder) if format == "parquet" else write_folders(plan, folder)
        write_readme(plan, written, folder)
    relabelled, dropped = (int((plan.audit["decision"] == decision).sum()) for decision in ("relabel", "drop"))
    sizes = {split: len(rows) for split, rows in plan.splits.items()}
    return Export(destination, format, sizes, relabelled, dropped, plan.notes + written.notes)


def to_dataset_dict(run: str | Path, *, source: str | Path | None = None) -> "DatasetDict":
    """The rows and columns of a Parquet export, mapped from temporary files that last until Python exits."""
    from datasets import Dataset, DatasetDict

    plan = make_plan(RunFolder.open(Path(run)), source)
    layout = Layout(plan)
    folder = Path(tempfile.mkdtemp(prefix="labelclean-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for split, batches in groupby(plan.batches(), itemgetter(0)):
        with pa.ipc.new_stream(str(folder / f"{split}.arrow"), layout.schema) as writer:
            for _, batch in batches:
                writer.write_table(layout.embedded(batch))
    return DatasetDict({split: Dataset.from_file(str(folder / f"{split}.arrow")) for split in plan.splits})
