"""The one reader of CSV files as people save them: any usual separator, encoding and line ending."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit

from labelclean.errors import LabelcleanError

MAX_BYTES = 2**31  # about twelve million manifest rows
MAX_ROWS = 12_000_000  # images in a dataset: keeps its manifest within MAX_BYTES
MAX_COLUMNS = 20_000  # more than a spreadsheet has
MAX_CELLS = 300_000_000
HEADER_WITHIN = 100  # lines
SEPARATORS = ",;\t|"
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # read_text reports the same, with the file's name


@dataclass(frozen=True)
class Header:
    cells: list[str]
    separator: str
    line: int
    end: int  # where the rows begin in the text
    padded: bool  # a space follows each separator


def read_table(path: str | Path, header_hints: Collection[str]) -> pd.DataFrame:
    """Every cell as text, exactly as saved, indexed by the line on which its row begins.

    The header is the first line that holds the most of `header_hints`, in any letter case, and those columns
    are returned in the hints' spelling. Titles above it, blank rows and empty nameless columns are left out.
    """
    path = Path(path)
    text = read_text(path)
    hints = {fold(hint): hint for hint in header_hints}
    header = _find_header(text, hints)
    if header is None:
        raise LabelcleanError(f"{path} holds no table: it needs a header line and rows, saved as CSV.")
    if len(header.cells) > MAX_COLUMNS:
        raise LabelcleanError(f"{path} has more than {MAX_COLUMNS:,} columns, which is the limit.")
    text = text[header.end :]
    table, lines = _parse_regular(text, header) or _parse_any(text, header, path)

    filled = np.zeros(len(table), dtype=bool)
    columns = {}
    for number, (cell, column) in enumerate(zip(header.cells, table.columns, strict=True), 1):
        has_text = pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        if cell.strip() or has_text.any():
            filled |= has_text
            columns[number] = column
    names = _name_columns(
        {number: header.cells[number - 1] for number in columns}, hints, f"{path}, line {header.line}"
    )
    frame = pa.table(list(columns.values()), names=names).to_pandas()
    frame.index = pd.Index(lines, name="line")
    return frame if filled.all() else frame[filled]


def read_text(path: Path) -> str:
    """The text of a table or a list, whether it was saved as UTF-8, as UTF-16 or in the Windows code page."""
    if not path.is_file():
        raise LabelcleanError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise LabelcleanError(f"{path} is larger than {MAX_BYTES / 2**30:g} GiB, which is the limit for a table.")
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise LabelcleanError(f"{path} is a workbook, not a CSV file. Open it and save it as 'CSV UTF-8'.")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if data and decoded.contains_replacement_characters:
        raise LabelcleanError(f"{path} is not text in a known encoding. Save it as 'CSV UTF-8'.")
    return decoded.unicode_markup or ""


def fold(name: str) -> str:
    """A column's name, whatever its letter case and however its words are joined."""
    return re.sub(r"[\s_-]+", "_", name.strip("\ufeff").strip().casefold())


def _find_header(text: str, hints: Collection[str]) -> Header | None:
    best, best_score, width_above = None, (0, 0), 0
    for number, line in enumerate(islice(LINE.finditer(text), HEADER_WITHIN), 1):
        candidates = []
        for separator in SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line[0]], delimiter=separator, skipinitialspace=True))
                named = [fold(cell) for cell in cells if cell.strip()]
                candidates.append((len(set(named).intersection(hints)), len(named), separator, cells))
        if not candidates:
            continue
        hits, width, separator, cells = max(candidates, key=lambda candidate: candidate[:2])
        if hits == 1 and width == width_above:
            hits = 0  # a row of data, with a class that happens to be called "label" or "file"
        width_above = width
        if (score := (hits, min(width, 2))) > best_score:
            padded = line[0].count(f"{separator} ") >= len(cells) - 1 > 0
            best, best_score = Header(cells, separator, number, line.end(), padded), score
    return best


def _name_columns(cells: dict[int, str], hints: dict[str, str], where: str) -> list[str]:
    spellings = Counter(fold(cell) for cell in cells.values())
    names: dict[str, None] = {}
    for number, cell in cells.items():
        name, folded = cell.strip() or f"column_{number}", fold(cell)
        if folded in hints and spellings[folded] > 1:
            raise LabelcleanError(f"{where}: two columns are named {hints[folded]!r}. Rename or remove one of them.")
        name = hints.get(folded, name)
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)


def _parse_regular(text: str, header: Header) -> tuple[pa.Table, np.ndarray] | None:
    """Arrow is ten times as fast, but tells no line numbers: it serves where each line is one full row."""
    if header.padded or not text.endswith("\n") or text.count('"') % 2 or text.startswith("\ufeff"):
        return None
    names = [str(number) for number in range(len(header.cells))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n") or text.count("\r") not in (0, text.count("\r\n")):
        return None
    return table, np.arange(len(table)) + header.line + 1


def _parse_any(text: str, header: Header, path: Path) -> tuple[pa.Table, np.ndarray]:
    """Parse row by row. Cells to the right of the header, such as notes, get nameless columns in `header`."""
    rows = _rows(text, header, path)
    lines: list[int] = []
    parts = []
    while chunk := list(islice(rows, 10_000)):
        lines += [line for line, _ in chunk]
        width = max(len(header.cells), *(len(cells) for _, cells in chunk))
        if width > MAX_COLUMNS or width * len(lines) > MAX_CELLS:
            raise LabelcleanError(f"{path} has more than {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells, the limits.")
        header.cells.extend([""] * (width - len(header.cells)))
        columns = zip(*(cells + [""] * (width - len(cells)) for _, cells in chunk), strict=True)
        parts.append(pa.table({str(number): pa.array(cells, pa.string()) for number, cells in enumerate(columns)}))
    empty = pa.table({str(number): pa.array([], pa.string()) for number in range(len(header.cells))})
    table = pa.concat_tables([empty, *parts], promote_options="default")
    return pa.table([column.fill_null("") for column in table.columns], table.column_names), np.array(lines, dtype=int)


def _rows(text: str, header: Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    reader = csv.reader(stream, delimiter=header.separator, skipinitialspace=header.padded, strict=True)
    line = header.line + 1
    try:
        for cells in reader:
            if any(cells):
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        cure = "Look for a stray quotation mark, or save the file again as CSV."
        raise LabelcleanError(f"{path}, line {line}: this row cannot be read ({error}). {cure}") from None
