"""The one interface over every kind of dataset."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

UNLABELLED = -1
ORIGINAL = "original_"  # before a label column's name: the column in which an export keeps the given labels
SOURCE_ID = "source_id"  # the column in which an export keeps the manifest's ids
IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])  # as `datasets` stores an image


@dataclass(frozen=True)
class Choices:
    """What the user said about a source. Whatever is None is found from the data."""

    image_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    splits: Sequence[str] | None = None
    config: str | None = None
    revision: str | None = None
    image_root: str | None = None


@dataclass
class Columns:
    """How a source names and types its columns, so that an export can do the same."""

    image: str = "image"
    label: str = "label"
    label_type: pa.DataType | None = None  # None: class ids with a list of names; else the labels themselves
    others: pa.Schema = field(default_factory=lambda: pa.schema([]))
    features: dict[str, Any] = field(default_factory=dict)  # Hugging Face features of `others`, where known


@dataclass
class Source(ABC):
    """Rows in a stable order, each with an id, a split, a label and the bytes of an image."""

    name: str  # for titles and cards: never a local path
    spec: dict[str, Any]  # JSON that opens the same source again
    ids: list[str]
    splits: list[str]
    labels: NDArray[np.int32]  # indexes into `classes`, or UNLABELLED
    classes: list[str]
    skipped: dict[str, int] = field(default_factory=dict)  # files that are not rows, counted by cause
    warnings: list[str] = field(default_factory=list)
    columns: Columns = field(default_factory=Columns)
    folders: list[Path] = field(default_factory=list)  # where the dataset lies: nothing may be written there

    def __len__(self) -> int:
        return len(self.ids)

    @abstractmethod
    def read(self, rows: Iterable[int]) -> Iterator[bytes | None]:
        """The original bytes of these rows, in the order asked; None where they cannot be read."""

    def file_names(self, rows: Sequence[int]) -> list[str]:
        """What each image's file is or was called, without folders."""
        return [self.ids[row].rpartition("/")[2] for row in rows]

    def other_columns(self, rows: Sequence[int]) -> pa.Table:
        """These rows of `columns.others`."""
        return self.columns.others.empty_table()
