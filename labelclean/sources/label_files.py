"""Read the files that pair image paths with labels: CSV, JSON lines, Parquet and `path label` lists."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from labelclean import images, tables
from labelclean.errors import LabelcleanError
from labelclean.sources import labels
from labelclean.sources.base import Choices
from labelclean.sources.rows import damage_in, features_of

PATH_NAMES = (  # the likeliest first
    *("file_name", "filename", "image_path", "img_path", "file_path", "filepath", "path", "file", "fname"),
    *("image", "img", "image_file", "image_name", "image_id", "id"),
)
SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list", ".jsonl", ".parquet")
CLASS_NAME_FILES = ("synsets.txt", "category_names_eng.txt")  # of WebVision and Clothing1M: line n names class n
_IMAGE = rf"(?i:{'|'.join(map(re.escape, images.SUFFIXES))})"
_MENTIONS_IMAGE = re.compile(rf"{_IMAGE}(?![^\s,;|\"])")
_LIST_LINE = re.compile(rf"\"?(.*{_IMAGE})\"?(?:\s*([,;|\s])\s*(.*))?")


@dataclass
class LabelFile:
    path: Path
    table: pa.Table
    lines: list[int] | None = None  # of each row, in a text file
    features: dict[str, Any] = field(default_factory=dict)
    is_text: bool = False  # every cell is text, whatever it stands for

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}" if self.lines else f"{self.path}, row {row + 1}"

    def refuse_spill_after(self, label: str, classes: list[str]) -> None:
        """Without quotes, `cat,dog` and `0,5` run over into a column with no heading. A note there is harmless."""
        names = self.table.column_names
        beyond = f"column_{names.index(label) + 2}" if self.is_text and label in names else None
        known = set(classes)
        for row, cell in enumerate(self.table[beyond].to_pylist() if beyond in names else ()):
            if cell.strip() in known or cell.strip().isdigit():
                raise LabelcleanError(
                    f"{self.where(row)}: {cell!r} follows the label, under no heading. An image can have only one "
                    "label: put it in quotes if it holds a separator, or give that column a heading."
                )


def read_label_file(path: Path, choices: Choices) -> LabelFile:
    if path.suffix.lower() == ".parquet":
        with damage_in(path), pq.ParquetFile(path) as file:
            labels.check_row_count(file.metadata.num_rows)
            return LabelFile(path, file.read(), features=features_of(file.schema_arrow))
    lines = [(number, line.strip()) for number, line in enumerate(re.split("\r\n?|\n", tables.read_text(path)), 1)]
    lines = [(number, line) for number, line in lines if line.strip(",;|\t ")]
    if not lines:
        raise LabelcleanError(f"{path} is empty.")
    if path.suffix.lower() == ".jsonl":
        return _json_lines(path, lines)
    named = [name for name in (choices.image_column, choices.label_column, choices.split_column) if name]
    hints = [*PATH_NAMES, *labels.LABEL_NAMES, *labels.SPLIT_NAMES, *named]
    # A header is a line of several cells above the first image. Without one, the file is a list.
    first = next((at for at, (_, line) in enumerate(lines) if _is_entry(line)), None)
    if first is not None and not any(_is_header(line, hints) for _, line in lines[:first]):
        return _list(path, lines[first:])
    frame = tables.read_table(path, hints)
    table = pa.table({name: pa.array(frame[name], pa.string()) for name in frame.columns})
    return LabelFile(path, table, frame.index.tolist(), is_text=True)


def path_column(file: LabelFile, asked: str | None) -> str:
    names = file.table.column_names
    return labels.named_column(asked, names) if asked else labels.only_column("image", path_candidates(file), names)


def path_candidates(file: LabelFile) -> list[str]:
    """The columns that hold image paths, or else the one with the likeliest name."""
    table = file.table
    by_name = {tables.fold(name): name for name in table.column_names}
    if "file_name" in by_name:
        return [by_name["file_name"]]
    with_paths = [
        name
        for name in table.column_names
        if any(isinstance(cell, str) and _is_local_image(cell) for cell in table[name][:20].to_pylist())
    ]
    named = [by_name[name] for name in PATH_NAMES if name in by_name]
    return with_paths or named[:1]


def _is_local_image(cell: str) -> bool:
    return images.has_image_suffix(cell.strip()) and "://" not in cell


def _is_entry(line: str) -> bool:
    return not line.startswith("# ") and bool(_MENTIONS_IMAGE.search(line))


def _is_header(line: str, hints: list[str]) -> bool:
    cells = [tables.fold(cell.strip('" ')) for cell in re.split("[,;|\t]", line) if cell.strip('" ')]
    return len(cells) > 2 or (len(cells) == 2 and not set(cells).isdisjoint(map(tables.fold, hints)))


def _list(path: Path, lines: list[tuple[int, str]]) -> LabelFile:
    """Lines of a path and a label. Either may hold spaces, since the path ends with an image suffix."""
    lines = [(number, line) for number, line in lines if not line.startswith("# ")]
    paths, names = [], []
    for number, line in lines:
        match = _LIST_LINE.fullmatch(line.rstrip(",;|\t "))
        if not match:
            raise LabelcleanError(f"{path}, line {number}: expected an image's path and its label, not {line[:80]!r}.")
        image, separator, label = match.groups("")
        if len(label) > 1 and label[0] == label[-1] == '"' and '"' not in label[1:-1]:
            label = label[1:-1]
        elif separator.strip(" ") and separator in label:
            raise LabelcleanError(f"{path}, line {number}: more than a path and a label. Add a header line.")
        paths.append(image)
        names.append(label)
    column = labels.typed_from_text(pa.chunked_array([names], pa.string()))
    features = {}
    for name in CLASS_NAME_FILES:
        if pa.types.is_floating(column.type) and path.with_name(name).is_file():
            classes = [line.strip() for line in tables.read_text(path.with_name(name)).strip().splitlines()]
            if len(set(classes)) == len(classes):
                features = {"label": {"_type": "ClassLabel", "names": classes}}
    return LabelFile(path, pa.table({"file_name": paths, "label": column}), [number for number, _ in lines], features)


def _json_lines(path: Path, lines: list[tuple[int, str]]) -> LabelFile:
    rows = []
    for number, line in lines:
        try:
            rows.append(json.loads(line))
        except (ValueError, RecursionError):
            rows.append(None)
        if not isinstance(rows[-1], dict) or not rows[-1]:
            raise LabelcleanError(f"{path}, line {number}: expected one JSON object, not {line[:80]!r}.")
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        try:
            name.encode()
            values = [row.get(name) for row in rows]
            if tables.fold(name) in labels.LABEL_NAMES:
                values = [labels.tidy(value) or None if isinstance(value, str) else value for value in values]
            columns[name] = pa.array(values)
        except UnicodeError:
            raise LabelcleanError(f"{path}: {name!r} holds an escape that is no character.") from None
        except (pa.ArrowException, OverflowError):
            raise LabelcleanError(f"{path}: the values of {name!r} are not all of one type.") from None
    return LabelFile(path, pa.table(columns), [number for number, _ in lines])
