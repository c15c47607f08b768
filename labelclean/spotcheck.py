"""The spot check: a person judges a random sample of the cleaned data, which tells how many wrong labels are left.

The sample keeps its own answers. Reading them off the manifest would count the suspects, which get reviewed first,
more often than the other rows. For the same reason the sample is judged in the order drawn: stopping at any point
then leaves a random sample, and hard images cannot be skipped.
"""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from labelclean.errors import LabelcleanError
from labelclean.files import atomic
from labelclean.runfolder import RunFolder

FILE = "spotcheck.json"
CONFIDENCE = 0.95
OUTSIDE = -1  # also what get_indexer gives for a row without a label

Answer = Literal["right", "wrong"]


@dataclass(frozen=True)
class SpotCheck:
    checked: int
    wrong: int
    rate: float
    low: float
    high: float
    outdated: bool  # labels outside the sample have changed since the draw

    def __str__(self) -> str:
        sentence = (
            f"{self.wrong:,} of {self.checked:,} randomly drawn labels were judged wrong: an error rate of "
            f"{self.rate:.1%} ({CONFIDENCE:.0%} confidence interval {self.low:.1%} to {self.high:.1%})."
        )
        caveat = " The data has changed since the sample was drawn, and this describes it as it was then."
        return sentence + (caveat if self.outdated else "")


class Drawn(BaseModel):
    id: str
    label: str
    answer: Answer | None = None


class Sample(BaseModel):
    rest: str  # a digest of the cleaned labels outside the sample, at the draw
    drawn: list[Drawn]

    def save(self, run: RunFolder) -> None:
        with atomic(run.path / FILE) as temporary:
            temporary.write_text(self.model_dump_json(), encoding="utf-8")

    def locate(self, rows: pd.DataFrame) -> dict[str, int]:
        """The row number of each drawn image that the run still has."""
        found = np.flatnonzero(rows.id.isin([entry.id for entry in self.drawn]))
        return dict(zip(rows.id.take(found), found.tolist(), strict=True))

    def is_outdated(self, rows: pd.DataFrame, info: dict[str, Any]) -> bool:
        return _digest(_cleaned_labels(rows, info), list(self.locate(rows).values())) != self.rest

    def result(self, outdated: bool) -> SpotCheck | None:
        """The estimate from the answers so far."""
        answers = list(takewhile(bool, (entry.answer for entry in self.drawn)))
        if not answers:
            return None
        checked, wrong = len(answers), answers.count("wrong")
        return SpotCheck(checked, wrong, wrong / checked, *interval(wrong, checked), outdated)


def interval(wrong: int, checked: int) -> tuple[float, float]:
    """Clopper and Pearson's interval, which holds also for the few errors that clean data gives."""
    from scipy.special import betaincinv  # slow to import, and most runs have no spot check

    tail = (1 - CONFIDENCE) / 2
    low = betaincinv(wrong, checked - wrong + 1, tail) if wrong else 0.0
    high = betaincinv(wrong + 1, checked - wrong, 1 - tail) if wrong < checked else 1.0
    return float(low), float(high)


def draw(rows: pd.DataFrame, info: dict[str, Any], size: int, seed: int | None = None) -> Sample:
    """A sample of the audited `rows`, in which every cleaned row has the same chance, reviewed or not."""
    population = np.flatnonzero((labels := _cleaned_labels(rows, info)) != OUTSIDE)
    if not len(population):
        raise LabelcleanError("The cleaned data has no labelled image to draw. Keep some images first.")
    chosen = np.random.default_rng(seed).choice(population, min(size, len(population)), replace=False).tolist()
    pairs = zip(rows.id.take(chosen), rows.refined_label.take(chosen), strict=True)
    return Sample(rest=_digest(labels, chosen), drawn=[Drawn(id=id_, label=label) for id_, label in pairs])


def load(run: RunFolder) -> Sample | None:
    path = run.path / FILE
    try:
        return Sample.model_validate_json(path.read_bytes()) if path.exists() else None
    except ValidationError as error:
        raise LabelcleanError(f"{path} is damaged. Delete it, and draw a new spot check in the review.") from error


def estimate(run: RunFolder, rows: pd.DataFrame) -> SpotCheck | None:
    """The error rate of the cleaned data, if any of a spot check has been judged. `rows` is the audited manifest."""
    sample = load(run)
    return sample.result(sample.is_outdated(rows, run.info)) if sample else None


def _cleaned_labels(rows: pd.DataFrame, info: dict[str, Any]) -> NDArray[np.intp]:
    """The class number of each labelled row that the cleaned splits still hold; OUTSIDE for the others."""
    inside = rows.split.isin(info["cleaned_splits"]) & ~rows.decision.isin(["drop"])
    return np.where(inside, pd.Index(info["classes"], dtype=object).get_indexer(rows.refined_label), OUTSIDE)


def _digest(labels: NDArray[np.intp], sampled: list[int]) -> str:
    rest = labels.astype("<i4")
    rest[sampled] = OUTSIDE  # answering corrects these, which does not outdate the sample
    return xxhash.xxh3_128_hexdigest(rest.tobytes())
