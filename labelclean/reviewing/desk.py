"""Everything that the review writes: verdicts, the spot check, and manifest.csv in the pauses."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt

from labelclean import spotcheck
from labelclean.errors import LabelcleanError
from labelclean.manifest import Audit, Edit
from labelclean.reviewing.board import Board, State
from labelclean.runfolder import RunFolder

WATCH_SECONDS = 0.5
# Writing the manifest keeps a core busy, so a long one is written only after a long pause: a minute for a million.
PAUSE_SECONDS, PAUSE_SECONDS_PER_ROW = 1.0, 60e-6


class Verdict(BaseModel):
    row: NonNegativeInt
    seen: State  # as the page showed it, so that a verdict never overwrites an edit that the person has not seen
    to: State
    answer: spotcheck.Answer | Literal["retract"] | None = None  # given in the spot check


class Desk:
    def __init__(self, run: RunFolder) -> None:
        self.run, self.info = run, run.info
        self._audit = Audit(run)
        self.board = Board(self._audit.rows, self.info["classes"])
        self._writing = threading.Lock()
        self._revision = 0
        self._read_problem = self._write_problem = ""
        self._last_verdict = time.monotonic()
        self._sample: spotcheck.Sample | None = None
        self._drawn: dict[int, spotcheck.Drawn] = {}  # by row
        self._outdated = False
        spotcheck.interval(0, 1)  # imports scipy, which the first answer would otherwise wait for

    def status(self) -> dict[str, Any]:
        problem = self._read_problem or self._write_problem
        return self.board.progress() | {"revision": self._revision, "problem": problem}

    def decide(self, verdicts: list[Verdict]) -> dict[str, Any]:
        """Store the verdicts, but for those on rows that have changed since the page showed them."""
        with self._writing:
            self._last_verdict = time.monotonic()
            self._catch_up()
            fitting = [verdict for verdict in verdicts if self._fits(verdict)]
            self._audit.record([Edit(v.row, v.to.decision, v.to.label, v.to.reviewed) for v in fitting])
            stored = [verdict.row for verdict in fitting]
            self.board.take_states(self._audit.rows, stored)
            answers = {verdict.row: verdict.answer for verdict in fitting if verdict.answer}
            if answers and self._sample:
                for row, answer in answers.items():
                    self._drawn[row].answer = None if answer == "retract" else answer
                self._sample.save(self.run)
            return {
                "rows": self.board.describe([verdict.row for verdict in verdicts]),
                "conflicts": sorted({verdict.row for verdict in verdicts} - set(stored)),
                "spot": self._spot_result() if answers else "",
                "status": self.status(),
            }

    def spot_check(self, new_size: int | None = None) -> dict[str, Any]:
        """The stored sample, or a new one in its place."""
        with self._writing:
            self._catch_up()
            rows = self._audit.rows
            if new_size:
                spotcheck.draw(rows, self.info, new_size).save(self.run)
            self._sample, self._drawn = spotcheck.load(self.run), {}
            if sample := self._sample:
                self._outdated = not new_size and sample.is_outdated(rows, self.info)
                found, classes = sample.locate(rows), set(self.board.classes)
                # After a run on other data the sample cannot be carried on, and only its result remains.
                if all(entry.id in found and entry.label in classes for entry in sample.drawn):
                    self._drawn = {found[entry.id]: entry for entry in sample.drawn}
            items = zip(self.board.describe(list(self._drawn)), self._drawn.values(), strict=True)
            return {
                "sample": [item | {"drawn": entry.label, "answer": entry.answer} for item, entry in items],
                "result": self._spot_result(),
            }

    def sync(self) -> None:
        """Take in what was saved to manifest.csv and, if the person is pausing, bring that file up to date."""
        with self._writing:
            self._catch_up()
        if time.monotonic() - self._last_verdict < PAUSE_SECONDS + PAUSE_SECONDS_PER_ROW * len(self.board):
            return
        try:
            self._audit.flush()  # outside the lock, so that verdicts go on meanwhile
            self._write_problem = ""
        except (LabelcleanError, OSError) as error:
            self._write_problem = self._behind(error)
            self._last_verdict = time.monotonic()  # try again after another pause

    @contextmanager
    def syncing(self) -> Iterator[None]:
        """Sync in the background, and leave manifest.csv up to date."""
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(WATCH_SECONDS):
                self.sync()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()
            try:
                self._audit.flush()
            except (LabelcleanError, OSError) as error:
                raise LabelcleanError(self._behind(error)) from error

    def _behind(self, error: Exception) -> str:
        journal, manifest = self.run.journal_path.name, self.run.manifest_path.name
        return f"Your verdicts are safe in {journal}, but {manifest} cannot be brought up to date. {error}"

    def _catch_up(self) -> None:
        try:
            if self._audit.refresh():
                self.board.take_states(self._audit.rows)
                self._revision += 1
            self._read_problem = ""
        except (LabelcleanError, OSError) as error:
            self._read_problem = self._behind(error)

    def _fits(self, verdict: Verdict) -> bool:
        if verdict.answer and verdict.row not in self._drawn:  # another tab has drawn a new sample
            return False
        # Equal to `to` where a verdict was stored, its reply was lost, and the page sends it again.
        return self.board.state(verdict.row) in (verdict.seen, verdict.to)

    def _spot_result(self) -> str:
        return str((self._sample and self._sample.result(self._outdated)) or "")
