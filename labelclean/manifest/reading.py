"""Reading manifest.csv as a person saved it, and matching its rows to the run's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.manifest import stamps
from labelclean.manifest.cells import Classes, Unclear, loose, protect
from labelclean.manifest.columns import COLUMNS, DECISIONS, STAMP
from labelclean.tables import read_table

REQUIRED = ("id", "given_label", "refined_label", "decision")
YES = ("yes", "y", "true", "1", "x", "ok", "done", "✓", "✔", "ja", "wahr", "oui", "vrai", "sí", "si", "verdadero")
NO = ("no", "n", "false", "0", "", "nein", "falsch", "non", "faux", "falso")
SHOWN = 10  # problems in one message
EXPLAINED = 100  # distinct bad cells; looking for the nearest valid value of each takes time


class Problems:
    """What is wrong with a manifest, gathered so that one message can name many lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count = 0
        self._found: list[tuple[float, str]] = []

    def add(self, lines: Iterable[int], describe: Callable[[int], str]) -> None:
        lines = list(lines)
        self.count += len(lines)
        self._found += [(line, f"line {line}: {describe(line)}") for line in sorted(lines)[:SHOWN]]

    def add_general(self, text: str) -> None:
        self.count += 1
        self._found.append((np.inf, text))

    def check(self) -> None:
        if self.count:
            listed = [text for _, text in sorted(self._found)[:SHOWN]]
            listed += [f"and {self.count - len(listed):,} more"] if self.count > len(listed) else []
            raise LabelcleanError("\n  ".join([f"{self.path} needs correcting. Nothing was changed.", *listed]))


@dataclass
class Sheet:
    """The file's rows in the run's order."""

    rows: pd.DataFrame  # line, decision and label as valid names or "", reviewed, stamp, clean_prob as saved
    added: pd.DataFrame  # people's own columns


def read_sheet(path: Path, verdicts: pd.DataFrame, classes: Classes) -> Sheet:
    table = read_table(path, (*COLUMNS, STAMP))
    for name in REQUIRED:
        if name not in table:
            others = [column for column in table if column not in COLUMNS]
            hint = did_you_mean(name, others).replace("Did you mean", "Is it now called")
            raise LabelcleanError(f"{path} has no column {name!r}.{hint} Put it back under that name.")
    problems = Problems(path)
    table = table.iloc[_match_ids(table.id, verdicts.id, problems)]

    given = _translate(table.given_label, classes.name, problems)
    expected = verdicts.given_label.set_axis(table.index)
    problems.add(
        table.index[given.notna() & (given != expected)],
        lambda line: (
            f"given_label is {table.given_label[line]!r}, but this image's is {expected[line]!r}. "
            "Put that back, and type a new class under refined_label."
        ),
    )
    rows = pd.DataFrame(
        {
            "decision": _translate(table.decision, partial(_word, DECISIONS), problems),
            "label": _translate(table.refined_label, classes.name, problems),
            STAMP: table[STAMP].str.strip().str.lower() if STAMP in table else "",
        }
    )
    if "reviewed" in table:
        rows["reviewed"] = _translate(table.reviewed, _yes_or_no, problems) == "yes"
    else:
        rows["reviewed"] = rows[STAMP].str[stamps.REVIEWED : stamps.REVIEWED + 1] == "y"
    if "clean_prob" in table:
        rows["clean_prob"] = table.clean_prob

    fits = stamps.fit(rows[STAMP], verdicts.id.set_axis(table.index))
    problems.add(
        table.index[~fits & (rows[STAMP] != "")],
        lambda _: "the stamp is not this row's. If only some columns were sorted or copied, undo that; else clear it.",
    )
    problems.check()
    added = table.drop(columns=[*COLUMNS, STAMP], errors="ignore")
    return Sheet(rows.reset_index(), added.reset_index(drop=True))


def positions(wanted: Iterable[str], among: pd.Series) -> np.ndarray:
    """Where each wanted text is in `among`, or -1."""
    found = pc.index_in(pa.array(wanted, pa.large_string()), value_set=pa.array(among, pa.large_string()))
    return found.fill_null(-1).to_numpy().astype(np.int64)


def _match_ids(cells: pd.Series, ids: pd.Series, problems: Problems) -> np.ndarray:
    """For each row of the run, its position in the file."""
    rows = positions(cells, protect(ids))
    if (rows < 0).any():
        unmatched = ids.iloc[np.setdiff1d(np.arange(len(ids)), rows)]
        keys = unmatched.map(loose).drop_duplicates(keep=False)
        row_of = dict(zip(keys.tolist(), keys.index.tolist(), strict=True))
        rows[rows < 0] = [row_of.get(loose(cell), -1) for cell in cells[rows < 0].tolist()]
    if len(rows) == len(ids) and rows.min(initial=0) >= 0 and np.bincount(rows).max(initial=1) == 1:
        return np.argsort(rows)

    missing = ids.iloc[np.setdiff1d(np.arange(len(ids)), rows)]
    problems.add(cells.index[rows < 0], lambda line: _unknown_id(cells[line], missing))
    known = pd.Series(rows, cells.index)[rows >= 0]
    problems.add(
        known.index[known.duplicated()],
        lambda line: f"{cells[line]!r} is also on line {(known == known[line]).idxmax()}. Delete one of the two rows.",
    )
    if len(missing) > (rows < 0).sum():
        problems.add_general(
            f"{len(missing):,} of the {len(ids):,} images have no row, such as {missing.iloc[0]!r}. Put the rows back: "
            "to leave an image out, type drop as its decision. (A spreadsheet holds at most 1,048,575 rows.)"
        )
    problems.check()
    raise AssertionError("ids that do not match are always reported")


def _unknown_id(cell: str, missing: pd.Series) -> str:
    if not cell.strip():
        return "the id is empty. Put it back, or delete the row if it is not an image's."
    hint = " If letters were lost, save the sheet as 'CSV UTF-8'." if "?" in cell or "\ufffd" in cell else ""
    cure = did_you_mean(cell[:200], missing[:EXPLAINED]) if len(missing) else " Delete the row."
    return f"{cell[:200]!r} is not an image of this run.{cure}{hint}"


def _translate(cells: pd.Series, meaning: Callable[[str], str], problems: Problems) -> pd.Series:
    """Each cell's meaning, worked out once for each distinct cell; missing where it has none."""
    codes, distinct = pd.factorize(cells)
    meanings: list[str | None] = [None] * len(distinct)
    faults: dict[str, str] = {}
    for code, cell in enumerate(distinct.tolist()):
        try:
            meanings[code] = meaning(cell)
        except Unclear as fault:
            faults[cell] = f"{cells.name} {fault}"
            if len(faults) == EXPLAINED:
                break
    if faults:
        problems.add(cells.index[cells.isin(list(faults))], lambda line: faults[cells[line]])
    return pd.Series(meanings, dtype="string").take(codes).set_axis(cells.index)


def _word(words: tuple[str, ...], cell: str) -> str:
    if (word := loose(cell)) and word not in words:
        raise Unclear(f"{cell[:80]!r} is not one of {', '.join(words)}.{did_you_mean(cell[:80], words)}")
    return word


def _yes_or_no(cell: str) -> str:
    if loose(cell) not in YES + NO:
        raise Unclear(f"{cell[:80]!r} is neither yes nor no.{did_you_mean(cell[:80], ('yes', 'no'))}")
    return "yes" if loose(cell) in YES else "no"
