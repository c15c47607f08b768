"""Names as cells that a spreadsheet leaves alone, and cells as the names that they stand for."""

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd

from labelclean.errors import did_you_mean

_MONTH = "(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}"
_FILLER = r"[\s0-9.,:/()%$€£¥+-]"
_WORDS = "true|false|wahr|falsch|vrai|faux|verdadero|falso|vero|waar|onwaar|na|n/a|nan|null|none|<na>|inf|infinity"
# What spreadsheets and pandas read as a formula, number, date, truth value or gap. Both `re` and Arrow run it.
CONVERTED = (
    rf"(?is)[\s=+\-@'#＝＋－＠].*|{_WORDS}|1\.#.*"  # noqa: RUF001
    rf"|{_FILLER}*[0-9](?:{_FILLER}|[et][+-]?[0-9]|[ap]m?\b|{_MONTH})*|{_MONTH}{_FILLER}+"
)
INTEGER = "0|[1-9][0-9]{0,10}"  # comes back as it went; longer ones turn into 1.2E+11
FORMULA = r"(?s)\s*[=+\-@].*"
NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,3})?"


class Unclear(Exception):
    """What is wrong with a cell or a row, as the end of a sentence that begins with its line number."""


def protect(names: pd.Series) -> pd.Series:
    """Put an apostrophe before each name that would not stay text."""
    names = _protect_inner(names)
    return names.mask(names.str.fullmatch(CONVERTED) & ~names.str.fullmatch(INTEGER), "'" + names)


def disarm(cells: pd.Series) -> pd.Series:
    """Make the cells of a person's own column safe, changing only what could run as a formula."""
    cells = cells.str.replace(r"([;\t\r\n])([=+\-@])", r"\1'\2", regex=True)
    return cells.mask(cells.str.fullmatch(FORMULA) & ~cells.str.fullmatch(NUMBER), "'" + cells)


def _protect_inner(names: pd.Series) -> pd.Series:
    # Where the list separator is a semicolon, Excel starts a new cell there, quoted or not.
    return names.str.replace(r"([;\t\r\n])([=+\-@'])", r"\1'\2", regex=True)


def loose(text: str) -> str:
    """What is left of a name whatever a person's typing or a spreadsheet's saving does to it."""
    text = " ".join(unicodedata.normalize("NFC", text).casefold().split()).lstrip("'\u2018\u2019 ")
    return str(Decimal(text.replace(",", ".")).normalize()) if re.fullmatch(NUMBER, text) else text


def checksums(names: Iterable[str], digits: int) -> np.ndarray:
    """The last hexadecimal digits of each name's CRC."""
    sums = np.fromiter((zlib.crc32(name.encode()) for name in names), dtype=">u4")
    letters = np.frombuffer(sums.tobytes().hex().encode(), dtype="S1").reshape(-1, 8)
    return np.ascontiguousarray(letters[:, 8 - digits :]).view(f"S{digits}").ravel().astype(str)


class Classes:
    """The run's class names, to and from cells. The empty name is that of an unlabelled row."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(dict.fromkeys(["", *names]))
        self.cell = dict(zip(self.names, protect(pd.Series(self.names, dtype=str)), strict=True))
        for name in self.names:
            if self._is_converted_twin(name):
                self.cell[name] = f"'{name}"  # so that a bare 7 is never taken for the class 7 beside 007
        self._named = {cell: name for name, cell in self.cell.items()}

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        alike = defaultdict(list)
        for name in self.names:
            alike[loose(name)].append(name)
        return dict(alike)

    def _is_converted_twin(self, name: str) -> bool:
        return bool(re.fullmatch(INTEGER, name)) and len(self._alike[loose(name)]) > 1

    def to_cells(self, names: pd.Series) -> pd.Series:
        codes, distinct = pd.factorize(names)
        return pd.Series([self.cell[name] for name in distinct.tolist()], dtype=str).take(codes).set_axis(names.index)

    def name(self, cell: str) -> str:
        """The one class that a cell can mean."""
        if cell in self._named:
            return self._named[cell]
        alike = self._alike.get(loose(cell), [])
        if len(alike) == 1:
            return alike[0]
        if alike:
            choices = " or ".join(f'"{self.cell[name]}"' for name in alike[:5])
            raise Unclear(f"{cell!r} could be more than one class. Type {choices}, without the double quotes.")
        hint = did_you_mean(cell, self.cell.values())
        if "?" in cell or "\ufffd" in cell:
            hint += " If letters were lost, save the sheet as 'CSV UTF-8'."
        elif re.fullmatch(CONVERTED, cell[:40]):
            hint += " If the spreadsheet made a date or number of it, type the name with an apostrophe before it."
        raise Unclear(f"{cell[:80]!r} is not a class.{hint}")
