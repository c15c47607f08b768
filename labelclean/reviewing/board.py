"""The rows of a run as arrays of small integers, so that any filter over a million of them takes milliseconds."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel, Json, NonNegativeInt

from labelclean.manifest import DECISIONS, REASONS, suspicion_order

PAGE = 48
EXAMPLES = 4
DUPLICATES = 8
PAIRS = 200
NONE = -1
KEEP = DECISIONS.index("keep")
LIKELY = [(f"top{rank}_label", f"top{rank}_prob") for rank in (1, 2, 3)]
SHOWN = ["id", "digest", "clean_prob", "predicted_label", *(name for pair in LIKELY for name in pair)]


class State(BaseModel):
    """What a person can change about a row."""

    decision: Literal["keep", "relabel", "drop"]
    label: str
    reviewed: bool


class Query(BaseModel):
    show: Literal["suspects", "all", "keep", "relabel", "drop"] = "suspects"
    reason: str | None = None
    label: str | None = None
    split: str | None = None
    pair: Json[tuple[str, str]] | None = None
    unreviewed: bool = False
    start: NonNegativeInt = 0  # a place in the order of all rows: unlike an offset, verdicts do not move it


def _codes(values: pd.Series, names: Sequence[str] | pd.Series) -> NDArray[np.int32]:
    found = pc.index_in(pa.array(values, pa.large_string()), pa.array(names, pa.large_string()))
    return np.array(found.fill_null(NONE))


class Board:
    """Reading needs no lock, so the page stays live while the manifest is written."""

    def __init__(self, rows: pd.DataFrame, classes: list[str]) -> None:
        self.classes = classes
        self._names = [*classes, ""]  # NONE finds the last
        self._numbers = {name: number for number, name in enumerate(classes)}
        self._reasons, self._splits = list(rows.reason.unique()), list(rows.split.unique())
        self._reason, self._split = _codes(rows.reason, self._reasons), _codes(rows.split, self._splits)
        # In one chunk, since Arrow joins a column's chunks for every take.
        self._shown = pa.Table.from_pandas(rows[SHOWN], preserve_index=False).combine_chunks()
        self._order = suspicion_order(rows)
        self._clean_prob = rows.clean_prob.fillna(0).to_numpy()
        self._suspect = (rows.machine_decision != "keep").to_numpy()
        self._clean = (rows.reason == "clean").to_numpy()

        self._given = _codes(rows.given_label, classes)
        machine, likeliest = _codes(rows.machine_label, classes), _codes(rows.top1_label, classes)
        self._suggested = np.select([machine != self._given, likeliest != self._given], [machine, likeliest], NONE)

        repeated = np.flatnonzero(rows.id.isin(rows.duplicate_of.unique()))
        self._original = np.append(repeated, NONE)[_codes(rows.duplicate_of, rows.id.take(repeated))]
        self.take_states(rows)

    def __len__(self) -> int:
        return len(self._order)

    def take_states(self, rows: pd.DataFrame, only: list[int] | None = None) -> None:
        """Follow the audit, for all rows or `only` some."""
        columns = (rows[name] if only is None else rows[name].take(only) for name in ("decision", "refined_label"))
        decision, label = map(_codes, columns, (DECISIONS, self.classes))
        if only is None:
            self._decision, self._label, self._reviewed = decision, label, rows.reviewed.to_numpy(copy=True)
        else:
            self._decision[only], self._label[only], self._reviewed[only] = decision, label, rows.reviewed.take(only)

    def state(self, row: int) -> State:
        decision, label = DECISIONS[self._decision[row]], self._names[self._label[row]]
        return State.model_construct(decision=decision, label=label, reviewed=bool(self._reviewed[row]))

    def digest(self, row: int) -> str:
        return self._shown["digest"][row].as_py()

    def progress(self) -> dict[str, int]:
        masks = {"suspects": self._suspect, "reviewed": self._suspect & self._reviewed}
        return {name: int(np.count_nonzero(mask)) for name, mask in masks.items()}

    def choices(self) -> dict[str, Any]:
        """What the filters offer, with the number of rows of each."""
        confused = (self._given != NONE) & (self._suggested != NONE)
        pairs = pd.DataFrame({"given": self._given[confused], "to": self._suggested[confused]}).value_counts()
        reasons = zip(self._reasons, np.bincount(self._reason).tolist(), strict=True)
        splits = zip(self._splits, np.bincount(self._split).tolist(), strict=True)
        return {
            "classes": self.classes,
            "reasons": [{"name": name, "rows": rows, "meaning": REASONS.get(name, "")} for name, rows in reasons],
            "splits": [{"name": name, "rows": rows} for name, rows in splits],
            "pairs": [
                {"given": self._names[given], "to": self._names[to], "rows": rows}
                for (given, to), rows in pairs.head(PAIRS).items()
            ],
        }

    def page(self, query: Query) -> dict[str, Any]:
        """The matching rows from `query.start` on, most suspicious first."""
        places = np.flatnonzero(self._matching(query)[self._order])
        first = int(np.searchsorted(places, min(query.start, len(self))))
        if first == len(places):  # everything from here on has been dealt with
            first = 0
        upcoming = places[first + PAGE : first + 2 * PAGE]
        return {
            "rows": self.describe(self._order[places[first : first + PAGE]].tolist()),
            "total": len(places),
            "before": first,
            "start": int(places[first]) if first else 0,
            "previous": int(places[max(first - PAGE, 0)]) if first else None,
            "next": int(upcoming[0]) if len(upcoming) else None,
            "upcoming": self._order[upcoming].tolist(),
        }

    def describe(self, rows: list[int]) -> list[dict[str, Any]]:
        return [
            {
                "row": row,
                "id": shown["id"],
                "split": self._splits[self._split[row]],
                "reason": self._reasons[self._reason[row]],
                "given": self._names[self._given[row]],
                "suggested": self._names[self._suggested[row]],
                "predicted": shown["predicted_label"],
                "clean_prob": shown["clean_prob"],
                "likely": [{"label": shown[label], "prob": shown[prob]} for label, prob in LIKELY if shown[label]],
                **self.state(row).model_dump(),
            }
            for row, shown in zip(rows, self._shown.take(pa.array(rows, pa.int64())).to_pylist(), strict=True)
        ]

    def evidence(self, row: int, labels: list[str]) -> dict[str, Any]:
        """Trusted examples of each label, and the row's duplicates, which are no evidence for it."""
        original = row if self._original[row] == NONE else self._original[row]
        family = (self._original == original) | (self._original == row)
        family[[original, row]] = True
        undoubted = (self._clean & (self._decision == KEEP)) | (self._reviewed & (self._label != NONE))
        trusted = undoubted & (self._decision != DECISIONS.index("drop")) & ~family & (self._original == NONE)
        examples = []
        for label in labels:
            members = np.flatnonzero(trusted & self._is(self._label, label))
            examples.append(pd.Series(self._clean_prob[members], members).nlargest(EXAMPLES).index.tolist())
        family[row] = False
        return {"examples": examples, "duplicates": self.describe(np.flatnonzero(family)[:DUPLICATES].tolist())}

    def _is(self, labels: NDArray[np.int32], name: str) -> NDArray[np.bool_]:
        return labels == self._numbers.get(name, len(self.classes))

    def _matching(self, query: Query) -> NDArray[np.bool_]:
        if query.show == "suspects":
            mask = self._suspect | (self._decision != KEEP)
        else:
            mask = np.ones(len(self), bool) if query.show == "all" else self._decision == DECISIONS.index(query.show)
        for wanted, names, codes in (
            (query.reason, self._reasons, self._reason),
            (query.split, self._splits, self._split),
        ):
            if wanted is not None:
                mask &= codes == (names.index(wanted) if wanted in names else NONE)
        if query.label is not None:
            mask &= self._is(self._given, query.label) | self._is(self._label, query.label)
        if query.pair:
            given, to = query.pair
            mask &= self._is(self._given, given) & (self._is(self._suggested, to) | self._is(self._label, to))
        return mask & ~self._reviewed if query.unreviewed else mask
