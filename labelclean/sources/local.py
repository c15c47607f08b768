"""Tell which kind of dataset a local file or folder is, and open it."""

import os
from collections import Counter
from pathlib import Path

from labelclean.errors import LabelcleanError
from labelclean.sources import hub, label_files
from labelclean.sources.base import Choices, Source
from labelclean.sources.embedded import Reach, image_columns, open_tables
from labelclean.sources.folder import FileSource, open_class_folders
from labelclean.sources.listed import metadata_files, open_label_file, open_metadata
from labelclean.sources.rows import ChunkCache, ParquetRows, Rows
from labelclean.sources.shards import is_saved_dataset, parquet_splits, saved_splits
from labelclean.sources.splits import TRAIN
from labelclean.sources.walk import Listing, as_text, is_run_folder, no_such_path, walk


def open_local(path: Path, choices: Choices, run: Path | None) -> Source:
    if not path.exists():
        error = no_such_path(path)
        if len(path.parts) <= 2 and not path.is_absolute() and not path.suffix and "Did you mean" not in str(error):
            raise LabelcleanError(f"{error} A Hub dataset is given as owner/name, or {hub.PREFIXES[0]}owner/name.")
        raise error
    if choices.revision:
        raise LabelcleanError(f"{path} is on this machine, and only a Hub dataset has a --revision.")
    # A file may be a link into a cache, as the Hub's are: its images lie beside the link.
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    source = _open_folder(path, choices, run) if path.is_dir() else _open_file(path, choices, run)
    if isinstance(source, FileSource):
        source.keep_splits(choices.splits)
    source.spec = {"kind": "local", "path": os.fspath(path)}
    return source


def _open_file(path: Path, choices: Choices, run: Path | None) -> Source:
    if path.suffix.lower() not in label_files.SUFFIXES or not path.is_file():
        raise LabelcleanError(
            f"{path} is not a dataset. Give a folder (unpack an archive first), a Parquet file, or labels as "
            "CSV, JSON lines or a .txt list."
        )
    if path.suffix.lower() == ".parquet":
        rows = ParquetRows(path, ChunkCache())
        if image_columns(rows.schema, rows.features):
            return open_tables(as_text(path.stem), {TRAIN: [rows]}, choices, _reach(path.parent, choices))
    return open_label_file(path, choices, run)


def _open_folder(root: Path, choices: Choices, run: Path | None) -> Source:
    if run and run.resolve() == root:
        raise LabelcleanError(f"{root} is the source, which is only ever read. Choose another folder with --output.")
    if is_run_folder({entry.name for entry in root.iterdir()}):
        raise LabelcleanError(f"{root} is a run folder. Give the dataset itself.")
    source: Source | None
    if is_saved_dataset(root):
        source = open_tables(as_text(root.name), saved_splits(root), choices, _reach(root, choices))
    else:
        listing = walk(root, run)
        source = _open_parquet(root, listing, choices)
        if source is None and metadata_files(listing) and listing.images:
            source = open_metadata(root, listing, choices)
        elif source is None:
            if choices.image_column or choices.label_column or choices.split_column:
                raise LabelcleanError(f"{root} has no metadata file, and so no columns. Give the table as the source.")
            source = open_class_folders(root, listing)
    source.folders = [root]
    return source


def _open_parquet(root: Path, listing: Listing, choices: Choices) -> Source | None:
    """The folder's Parquet files, if they hold images and it is no image folder (a card may have a few figures)."""
    cache = ChunkCache()
    files = [file for file in listing.others if file.lower().endswith(".parquet")]
    if not files or metadata_files(listing) or len({path.rpartition("/")[0] for path in listing.images}) > 1:
        return None
    parts = {file: ParquetRows(root / file, cache) for file in files}
    files = [file for file, rows in parts.items() if image_columns(rows.schema, rows.features)]
    if not files:
        return None
    names = parquet_splits(root, files, choices.config)
    by_split: dict[str, list[Rows]] = {as_text(split): [parts[file] for file in names[split]] for split in names}
    source = open_tables(as_text(root.name), by_split, choices, _reach(root, choices))
    unread = len(listing.images) + len(listing.others) - len({file for files in names.values() for file in files})
    source.skipped = dict(Counter(source.skipped) + listing.skipped + Counter({"not a shard of the dataset": unread}))
    source.warnings += listing.warnings
    return source


def _reach(home: Path, choices: Choices) -> Reach:
    return Reach(home, [home, *([Path(choices.image_root)] if choices.image_root else [])])
