"""Datasets that are tables with a column of images: Parquet, saved and Hub datasets, and Python objects."""

import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from labelclean import images
from labelclean.errors import LabelcleanError
from labelclean.sources import labels
from labelclean.sources.base import IMAGE_TYPE, Choices, Columns, Source
from labelclean.sources.rows import Rows, runs, starts_of
from labelclean.sources.splits import NOT_ASKED_FOR, chosen_splits, split_names
from labelclean.sources.walk import read_file
from labelclean.tables import fold

READ_ROWS = 64
IMAGE_NAMES = ("image", "img", "jpg", "png")


@dataclass(frozen=True)
class Reach:
    """Where the files may lie that rows name instead of holding their bytes. Relative paths start at `home`."""

    home: Path | None = None
    folders: Sequence[Path] = ()
    anywhere: bool = False  # for an object that the user's own program made

    def allows(self, path: str) -> bool:
        place = self._place(path)
        return self.anywhere or any(place.is_relative_to(folder) for folder in self.folders)

    def read(self, path: str) -> bytes | None:
        zipped = re.fullmatch("zip://(.+)::(.+)", path)  # how `datasets` names a file in an archive
        if not self.allows(zipped[2] if zipped else path):
            return None
        if not zipped:
            return read_file(self._place(path))
        try:
            archive = _archive(self._place(zipped[2]))
            return archive.read(zipped[1]) if archive.getinfo(zipped[1]).file_size <= images.MAX_FILE_BYTES else None
        except (OSError, KeyError, zipfile.BadZipFile):
            return None

    def _place(self, path: str) -> Path:
        return Path(os.path.normpath((self.home or Path.cwd()) / path))


_archive = lru_cache(maxsize=8)(zipfile.ZipFile)


@dataclass(kw_only=True, repr=False)
class TableSource(Source):
    parts: list[Rows]
    positions: NDArray[np.int64]  # of each row, in the parts laid end to end
    reach: Reach

    def read(self, rows: Iterable[int]) -> Iterator[bytes | None]:
        for data, path in self._images(rows):
            yield self.reach.read(path) if data is None and path else data

    def file_names(self, rows: Sequence[int]) -> list[str]:
        paths: list[str | None] = []
        for piece in self._pieces(rows, [self.columns.image]):
            column = piece.column(0)
            has_paths = pa.types.is_struct(column.type) and "path" in column.type.names
            paths += pc.struct_field(column, "path").to_pylist() if has_paths else [None] * len(piece)
        return [_file_name(path) or number for path, number in zip(paths, super().file_names(rows), strict=True)]

    def other_columns(self, rows: Sequence[int]) -> pa.Table:
        schema = self.columns.others
        if not schema.names:
            return schema.empty_table()
        tables = [
            pa.table([self._other(piece, field) for field in schema], schema=schema)
            for piece in self._pieces(rows, schema.names)
        ]
        return pa.concat_tables(tables).combine_chunks()

    def _other(self, piece: pa.Table, field: pa.Field) -> pa.Array | pa.ChunkedArray:
        if field.name not in piece.column_names:
            return pa.nulls(len(piece), field.type)
        column = piece[field.name]
        if _has_images(field.type):
            return pa.array(_embedded(column.to_pylist(), self._further_image), field.type)
        return column if column.type == field.type else column.cast(field.type)

    def _further_image(self, path: str) -> bytes:
        """The file that another image column names. No digest vouches for it, so not even a link may lead out."""
        home = self.reach.home
        if home is None or (home / path).resolve().is_relative_to(home):
            with suppress(images.BadImage):
                images.open_header(data := self.reach.read(path) or b"")
                return data
        raise LabelcleanError(f"The dataset refers to {path!r}, which is missing, is no image or lies outside it.")

    def _images(self, rows: Iterable[int]) -> Iterator[tuple[bytes | None, str | None]]:
        waiting = iter(rows)
        while some := list(islice(waiting, READ_ROWS)):
            for piece in self._pieces(some, [self.columns.image]):
                for cell in piece.column(0).to_pylist():
                    yield (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)

    def _pieces(self, rows: Sequence[int], columns: Sequence[str]) -> Iterator[pa.Table]:
        starts = starts_of([part.length for part in self.parts])
        for number, inside in runs(starts, self.positions[list(rows)]):
            part = self.parts[number]
            present = [name for name in columns if name in part.schema.names]
            yield from part.take(inside, present) if present else [pa.table({"": pa.nulls(len(inside))})]


def embed(column: pa.ChunkedArray, read: Callable[[str], bytes | None]) -> pa.Array | pa.ChunkedArray:
    """The column with every image in it, at any depth, holding its bytes and telling no local path."""
    return pa.array(_embedded(column.to_pylist(), read), column.type) if _has_images(column.type) else column


def _embedded(cell: Any, read: Callable[[str], bytes | None]) -> Any:
    if isinstance(cell, dict) and cell.keys() == set(IMAGE_TYPE.names):
        data = read(cell["path"]) if cell["bytes"] is None and cell["path"] else cell["bytes"]
        return {"bytes": data, "path": None if data is None else _file_name(cell["path"])}
    if isinstance(cell, dict):
        return {key: _embedded(value, read) for key, value in cell.items()}
    return [_embedded(item, read) for item in cell] if isinstance(cell, list) else cell


def _has_images(kind: pa.DataType) -> bool:
    return _is_image(kind) or any(_has_images(kind.field(number).type) for number in range(kind.num_fields))


def _is_image(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and set(kind.names) == set(IMAGE_TYPE.names)


def image_columns(schema: pa.Schema, features: dict[str, Any]) -> list[str]:
    """Columns that are images by their feature type or, in a plain table, by holding bytes."""
    typed = [name for name in schema.names if isinstance(features.get(name), dict)]
    plain = [field.name for field in schema if _holds_bytes(field.type)]
    declared = [name for name in typed if features[name].get("_type") == "Image" and name in plain]
    return declared or [name for name in plain if fold(name) in IMAGE_NAMES] or plain


def open_tables(name: str, by_split: dict[str, list[Rows]], choices: Choices, reach: Reach) -> TableSource:
    standard = split_names(by_split)
    parts = [part for parts in by_split.values() for part in parts]
    if not sum(part.length for part in parts):
        raise LabelcleanError(f"{name} has no images.")
    labels.check_row_count(sum(part.length for part in parts))  # a tiny file can claim billions
    splits = [standard[split] for split, parts in by_split.items() for part in parts for _ in range(part.length)]
    features = {column: feature for part in reversed(parts) for column, feature in part.features.items()}
    image = _image_column(parts, choices.image_column)
    names = list(dict.fromkeys(column for part in parts for column in part.schema.names if column != image))

    split_column = labels.split_candidate(choices.split_column, names)
    if split_column and (choices.split_column or len(by_split) == 1):
        values = pa.chunked_array([chunk for part in parts for chunk in _column(part, split_column).chunks])
        asked = bool(choices.split_column)
        splits = labels.splits_in_column(values, split_column, features.get(split_column), asked=asked) or splits
    label = labels.find_label_column(choices.label_column, [name for name in names if name != split_column], features)
    encoded = labels.encode(
        [(_column(part, label), labels.class_names(part.features.get(label))) for part in parts], label
    )

    chosen = chosen_splits(splits, choices.splits)
    positions = np.flatnonzero([split in chosen for split in splits])
    left_out = len(splits) - len(positions)
    splits = [split for split in splits if split in chosen]
    seen: Counter[str] = Counter()
    ids = []
    for split in splits:
        ids.append(f"{split}/{seen[split]}")
        seen[split] += 1
    others = _other_schema(parts, (image, label))
    kept_features = {column: features[column] for column in others.names if column in features}
    source = TableSource(
        name=name,
        spec={},
        ids=ids,
        splits=splits,
        labels=encoded.ids[positions],
        classes=encoded.classes,
        skipped={NOT_ASKED_FOR: left_out} if left_out else {},
        columns=Columns(image, label, encoded.type, others, kept_features),
        parts=parts,
        positions=positions,
        reach=reach,
    )
    if any(part.is_slow_to_seek for part in parts):
        source.warnings.append("The Parquet row groups are large, so review will be slow to show their images.")
    data, path = next(source._images([0]))
    if data is None and path and not reach.allows(path.rpartition("::")[2]):
        raise LabelcleanError(
            f"{name} holds no images, only paths outside the dataset, such as {path!r}. "
            "If you trust it, give the folder that holds them with --image-root."
        )
    return source


def _image_column(parts: list[Rows], asked: str | None) -> str:
    schema = parts[0].schema
    if asked:
        image = labels.named_column(asked, schema.names)
    else:
        image = labels.only_column("image", image_columns(schema, parts[0].features), schema.names)
    if not all(image in part.schema.names and _holds_bytes(part.schema.field(image).type) for part in parts):
        raise LabelcleanError(f"The column {image!r} does not hold images throughout. See --image-column.")
    return image


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and "bytes" in kind.names:
        kind = kind.field("bytes").type
        if pa.types.is_null(kind):
            return True
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)


def _column(part: Rows, name: str) -> pa.ChunkedArray:
    return part.column(name) if name in part.schema.names else pa.chunked_array([pa.nulls(part.length, pa.string())])


def _other_schema(parts: list[Rows], leave_out: Sequence[str]) -> pa.Schema:
    schemas = [pa.schema([(f.name, f.type) for f in part.schema if f.name not in leave_out]) for part in parts]
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise LabelcleanError(f"The files are not parts of one dataset: {error}. Give one of them.") from error
    return pa.schema([field.with_type(IMAGE_TYPE) if _is_image(field.type) else field for field in schema])


def _file_name(path: str | None) -> str | None:
    return path and re.split(r"[/\\]", path.partition("::")[0])[-1]
