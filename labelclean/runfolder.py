"""The run folder: its files, its lock, and replacing its verdicts whole or not at all."""

import errno
import json
import secrets
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import BaseFileLock, FileLock, Timeout

from labelclean import files
from labelclean.errors import LabelcleanError, did_you_mean, some
from labelclean.manifest import journal
from labelclean.manifest.audit import SavedMeanwhile, State, audited, read_state, replace_manifest
from labelclean.manifest.carrying import carry
from labelclean.manifest.cells import Classes
from labelclean.manifest.columns import DECISIONS, VERDICT_COLUMNS
from labelclean.manifest.writing import write_manifest
from labelclean.tables import MAX_ROWS

if TYPE_CHECKING:
    from labelclean.sources import Source

FORMAT_VERSION = 1
MANIFEST, VERDICTS, JOURNAL, INFO = "manifest.csv", "verdicts.parquet", "audit.jsonl", "run.json"
STAGING, NEXT = ".staging", ".next"
MAX_INFO_BYTES = 2**27
PROBABILITIES = ("clean_prob", "confidence")

_locks: dict[Path, BaseFileLock] = {}
_locking = threading.Lock()


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @classmethod
    def open(cls, path: "str | Path | RunFolder") -> "RunFolder":
        """A folder that holds a finished run of a known format."""
        run = path if isinstance(path, RunFolder) else cls(Path(path).expanduser())
        if run.path.name in (MANIFEST, INFO) and run.path.is_file():
            run = cls(run.path.parent)
        if not run.path.is_dir():
            runs = (str(info.parent) for info in run.path.parent.glob(f"*/{INFO}"))
            raise LabelcleanError(f"There is no run folder {run.path}.{did_you_mean(str(run.path), runs)}")
        if not run.finished:
            inner = next(run.path.glob(f"*/{INFO}"), None)
            cure = f"Did you mean {inner.parent}?" if inner else "Give the output folder of `labelclean run`."
            raise LabelcleanError(
                f"{run.path} holds no finished run. {cure} An interrupted run carries on if repeated."
            )
        _ = run.info
        return run

    @property
    def finished(self) -> bool:
        return self._current(INFO).is_file()

    @property
    def manifest_path(self) -> Path:
        return self.path / MANIFEST

    @property
    def verdicts_path(self) -> Path:
        return self._current(VERDICTS)

    @property
    def journal_path(self) -> Path:
        return self._current(JOURNAL)

    @property
    def model_path(self) -> Path:
        return self.path / "model"

    @property
    def info(self) -> dict[str, Any]:
        """The content of run.json."""
        path = self._current(INFO)
        try:
            info = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_INFO_BYTES else None
        except (ValueError, RecursionError):
            info = None
        version = info.get("format_version") if isinstance(info, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise LabelcleanError(
                f"{self.path} has format version {version}, and this labelclean reads only up to {FORMAT_VERSION}. "
                "Upgrade labelclean to open it."
            )
        if not info or version != FORMAT_VERSION or not _is_names(info.get("classes")):
            raise _damaged(path, "it is not a description of a run")
        return info

    def verdicts(self) -> pd.DataFrame:
        """The machine's own verdicts, in source order."""
        path = self.verdicts_path
        try:
            with pq.ParquetFile(path) as file:
                if file.metadata.num_rows > MAX_ROWS:
                    raise ValueError(f"it has more than {MAX_ROWS:,} rows")
                verdicts = file.read().to_pandas(ignore_metadata=True)
            _check(verdicts, self.info["classes"])
        except (PermissionError, MemoryError):
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise _damaged(path, str(error).splitlines()[0]) from error
        return verdicts

    def source(self, moved_to: str | Path | None = None) -> "Source":
        """The dataset that was judged, with the same rows in the same order as the verdicts."""
        from labelclean import sources

        source = sources.reopen(self.info.get("source", {}), self.path, moved_to)
        ids = pq.read_table(self.verdicts_path, columns=["id"])["id"].to_pylist()
        if source.ids != ids:
            now, then = set(source.ids), set(ids)
            changes = [f"{id_!r} is gone" for id_ in ids if id_ not in now]
            changes += [f"{id_!r} is new" for id_ in source.ids if id_ not in then]
            raise LabelcleanError(
                f"The dataset has changed since the run: {some(changes, 3, str) or 'its rows are in another order'}. "
                "Restore it, point --source at the original, or run labelclean on it again."
            )
        return source

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other processes from writing here. The system frees the lock of one that is killed."""
        with _locking:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                path = self.path.resolve() / ".lock"
                if path not in _locks:
                    _locks[path] = FileLock(path, timeout=0, thread_local=False)
                lock = _locks[path]
                lock.acquire()
            except Timeout:
                raise LabelcleanError(
                    f"Another labelclean command is working in {self.path}. Wait for it, or stop it (a review "
                    "stops with Ctrl-C), and try again."
                ) from None
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                    raise
                raise LabelcleanError(f"{self.path} is read-only. Make it writable, or use another folder.") from None
        try:
            if lock.lock_counter == 1:
                self._settle()
            yield
        finally:
            with _locking:
                lock.release()

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder for files that are not finished. The caller holds the lock."""
        folder = self.path / f"{STAGING}-{secrets.token_hex(4)}"  # two threads may each have one
        folder.mkdir()
        try:
            yield folder
        finally:
            _remove(folder)

    def check_publishable(self, rows: pd.DataFrame | None = None, classes: Collection[str] = ()) -> None:
        """Raise now what `publish` would raise after hours of training.

        With the new `rows` (id, digest, given_label) and `classes`, this checks that every edit fits them too.
        """
        if (old := self._previous()) and rows is not None:
            carry(old, rows.reset_index(drop=True), classes, self.path)

    def publish(self, verdicts: pd.DataFrame, info: dict[str, Any]) -> None:
        """Replace the machine's verdicts and run.json, and write the manifest with people's edits carried over.

        The new files are gathered in a folder. Moving the manifest out of it is the one step that makes them all
        current, so a kill leaves the old state or the new one, and `_settle` tidies up after either.
        """
        verdicts = verdicts.reset_index(drop=True)
        _check(verdicts, info["classes"])
        classes = Classes(info["classes"])
        described = json.dumps({**info, "format_version": FORMAT_VERSION}, indent=2, ensure_ascii=False)
        with self.lock():
            while True:
                old = self._previous()
                history, added = carry(old, verdicts, classes.names, self.path) if old else ({}, verdicts[[]])
                with self.staging() as folder:
                    write_manifest(folder / MANIFEST, audited(verdicts, history, classes), classes, history, added)
                    verdicts.to_parquet(folder / VERDICTS, index=False)
                    (folder / JOURNAL).write_bytes(
                        journal.encode([entry for past in history.values() for entry in past])
                    )
                    # Paths need not be Unicode.
                    (folder / INFO).write_text(described + "\n", "utf-8", "backslashreplace")
                    for file in folder.iterdir():
                        files.sync_file(file)
                    files.sync_folder(folder)
                    folder.rename(self.path / NEXT)
                    files.sync_folder(self.path)
                try:
                    with suppress(SavedMeanwhile):
                        return replace_manifest(
                            self.path / NEXT / MANIFEST, self.manifest_path, old.seen if old else None
                        )
                finally:
                    self._settle()

    def _previous(self) -> State | None:
        if self.finished:
            return read_state(self)
        for path in (self.manifest_path, self.journal_path):
            if path.exists():
                raise LabelcleanError(
                    f"{path} exists, but the {INFO} that belongs to it does not. It may hold someone's work: "
                    "move it away, or choose another folder with --output."
                )
        return None

    def _committed(self) -> bool:
        folder = self.path / NEXT
        return folder.is_dir() and not folder.is_symlink() and not (folder / MANIFEST).exists()

    def _current(self, name: str) -> Path:
        """Where a file is, even if a kill has left it waiting to be moved into place."""
        waiting = self.path / NEXT / name
        return waiting if waiting.exists() and self._committed() else self.path / name

    def _settle(self) -> None:
        """Finish a `publish` that got as far as replacing the manifest, and forget any other."""
        if self._committed():
            for name in (VERDICTS, JOURNAL, INFO):
                self._current(name).replace(self.path / name)
            files.sync_folder(self.path)
        for folder in list(self.path.glob(f"{STAGING}*")):
            _remove(folder)
        with suppress(FileNotFoundError):
            # Deleted in place, it could lose its manifest first and pass for committed.
            (self.path / NEXT).rename(self.path / STAGING)
        _remove(self.path / STAGING)


def _remove(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink():
        shutil.rmtree(folder)
    else:
        folder.unlink(missing_ok=True)


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _damaged(path: Path, cause: str) -> LabelcleanError:
    return LabelcleanError(
        f"{path} is damaged: {cause}. Restore it from a backup, or run labelclean into a new folder and copy "
        f"{MANIFEST} there to keep its edits."
    )


def _check(verdicts: pd.DataFrame, classes: list[str]) -> None:
    """Refuse verdicts that would make a wrong manifest, such as those of a training that diverged."""
    if len(verdicts) > MAX_ROWS:
        raise LabelcleanError(f"{len(verdicts):,} images are more than the limit of {MAX_ROWS:,}.")
    for name in (*VERDICT_COLUMNS, "digest"):
        if name not in verdicts:
            raise ValueError(f"the verdicts have no column {name}")
        column = verdicts[name]
        if name in PROBABILITIES:
            valid = pd.api.types.is_float_dtype(column) and column.dropna().between(0, 1 + 1e-6).all()
        elif name.endswith("_label"):
            valid = column.isin(["", *classes]).all()
        elif name == "decision":
            valid = column.isin(DECISIONS).all()
        else:
            valid = pd.api.types.is_string_dtype(column) and column.notna().all()
        if not valid:
            raise ValueError(f"the verdicts have impossible values of {name}")
    if not verdicts.id.is_unique:
        raise ValueError("the verdicts repeat an id")
    if (verdicts.clean_prob.isna() & (verdicts.given_label != "")).any():
        raise ValueError("the verdicts have a labelled row without a clean_prob")
