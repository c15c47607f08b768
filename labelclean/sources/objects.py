"""A `Dataset` or `DatasetDict` from Python, and the copy in the run folder that later commands read."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from labelclean.errors import LabelcleanError
from labelclean.sources.base import Choices
from labelclean.sources.embedded import READ_ROWS, Reach, TableSource, embed, open_tables
from labelclean.sources.rows import ArrowRows, DatasetRows, Rows
from labelclean.sources.splits import TRAIN

OWN_FILES = Reach(anywhere=True)


def open_object(data: Any, choices: Choices, keep_in: Path | None) -> TableSource:
    from datasets import Dataset

    datasets = dict(data) if isinstance(data, Mapping) else {TRAIN: data}
    if not datasets or not all(isinstance(dataset, Dataset) for dataset in datasets.values()):
        raise LabelcleanError(
            f"A source is a path, a Hub id, a Dataset or a DatasetDict, not this {type(data).__name__}. "
            "A streamed dataset must be loaded without streaming=True."
        )
    name = Path(next(iter(datasets.values())).info.dataset_name or "dataset").name
    by_split: dict[str, list[Rows]] = {str(split): [DatasetRows(dataset)] for split, dataset in datasets.items()}
    source = open_tables(name, by_split, choices, OWN_FILES)  # before the copy, so that a mistake is told at once
    if keep_in is None:
        source.spec = {"kind": "object"}
        return source
    spec = {"kind": "stored", "name": name, "folder": _store(source.parts, keep_in), "parts": list(by_split)}
    return open_stored(spec, keep_in, choices)


def open_stored(spec: dict[str, Any], run: Path, choices: Choices) -> TableSource:
    if not re.fullmatch("dataset-[0-9a-f]+", spec["folder"]):
        raise LabelcleanError(f"{run} refers to a dataset in {spec['folder']!r}, which is not its own copy.")
    folder = run / spec["folder"]
    by_split: dict[str, list[Rows]] = {
        str(split): [ArrowRows(folder / f"{number}.arrow")] for number, split in enumerate(spec["parts"])
    }
    source = open_tables(str(spec["name"]), by_split, choices, Reach())
    source.spec, source.folders = dict(spec), [folder]
    return source


def _store(parts: list[Rows], run: Path) -> str:
    """Copy the rows, with their images embedded, to a folder named for its content. An earlier run's copy stays."""
    run.mkdir(parents=True, exist_ok=True)
    digest = xxhash.xxh3_64()
    partial = Path(tempfile.mkdtemp(prefix=".dataset-", dir=run))
    try:
        for number, part in enumerate(parts):
            digest.update(f"{number}{part.features}".encode())
            with pa.ipc.new_stream(str(partial / f"{number}.arrow"), part.schema) as writer:
                for start in range(0, part.length, READ_ROWS):
                    for piece in part.take(np.arange(start, min(start + READ_ROWS, part.length)), part.schema.names):
                        table = pa.table(
                            [embed(column, OWN_FILES.read) for column in piece.columns], schema=part.schema
                        )
                        for batch in table.combine_chunks().to_batches():
                            digest.update(batch.serialize())
                            writer.write_batch(batch)
        folder = run / f"dataset-{digest.hexdigest()}"
        if not folder.exists():
            partial.chmod(run.stat().st_mode)  # a temporary folder is private to its maker
            partial.rename(folder)
        return folder.name
    finally:
        shutil.rmtree(partial, ignore_errors=True)
