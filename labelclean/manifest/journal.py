"""Every verdict that a person has given, in order: one line of JSON for each batch, only ever appended to."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from labelclean import files, tables
from labelclean.errors import LabelcleanError


class Entry(NamedTuple):
    id: str
    decision: str
    label: str
    reviewed: bool  # False withdraws the earlier verdicts: the row follows the machine again
    stamp: str = ""  # for an edit found in the manifest: its row's stamp,
    cells: str = ""  # and what the row said, so that the same edit is not taken twice


History = dict[str, list[Entry]]
_BATCH = TypeAdapter(list[tuple[str, str, str, bool, str, str]])


def extend(history: History, entries: Iterable[Entry]) -> None:
    for entry in entries:
        history[entry.id] = [*history.get(entry.id, ()), entry]  # a new list, so that `history.copy()` is a snapshot


def encode(entries: list[Entry]) -> bytes:
    return json.dumps(entries, ensure_ascii=False, separators=(",", ":")).encode() + b"\n" if entries else b""


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.history: History = {}
        self._length = 0
        if path.is_symlink() or (path.exists() and (not path.is_file() or path.stat().st_size > tables.MAX_BYTES)):
            raise LabelcleanError(f"{path} is a link, not a file, or too large, so labelclean did not write it.")
        data = path.read_bytes() if path.exists() else b""
        # What follows the last line break was cut short by a kill, and was never reported as saved.
        for number, line in enumerate(data.split(b"\n")[:-1], 1):
            try:
                extend(self.history, map(Entry._make, _BATCH.validate_json(line)))
            except ValidationError:
                cure = "Restore the file from a backup, or delete that line to go on without its verdicts."
                raise LabelcleanError(f"{path}, line {number} is damaged. {cure}") from None
            self._length += len(line) + 1

    def append(self, entries: list[Entry]) -> None:
        """Store all of these durably, or none. The caller holds the run's lock."""
        if not entries:
            return
        line = encode(entries)
        with self.path.open("ab", buffering=0) as file:
            file.truncate(self._length)
            rest = memoryview(line)
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        if not self._length:
            files.sync_folder(self.path.parent)
        self._length += len(line)
        extend(self.history, entries)
