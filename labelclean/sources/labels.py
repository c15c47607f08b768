"""Find the label and split columns of a table, and turn labels into class ids."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from labelclean.errors import LabelcleanError, did_you_mean, some
from labelclean.sources.base import ORIGINAL, SOURCE_ID, UNLABELLED, Source
from labelclean.sources.splits import TRAIN, split_name, standard_split
from labelclean.tables import MAX_ROWS, fold

MAX_CLASSES = 100_000
LABEL_NAMES = ("label", "labels", "class", "class_name", "classname", "label_name", "category", "target")
SPLIT_NAMES = ("split", "set", "subset", "partition")
NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,14})([.,][0-9]+)?([eE][+-][0-9]{2})?|-0[.,][0-9]+")


@dataclass
class Labels:
    ids: NDArray[np.int32]
    classes: list[str]
    type: pa.DataType | None  # see Columns.label_type


def named_column(asked: str, names: Collection[str]) -> str:
    """The column that the user named, in any letter case."""
    matches = [asked] if asked in names else [name for name in names if fold(name) == fold(asked)]
    if len(matches) != 1:
        raise LabelcleanError(f"There is no column {asked!r} among {_listed(names)}.{did_you_mean(asked, names)}")
    return matches[0]


def only_column(kind: str, candidates: Sequence[str], names: Collection[str]) -> str:
    if len(candidates) > 1:
        raise LabelcleanError(f"There are several {kind} columns: {_listed(candidates)}. Choose with --{kind}-column.")
    if not candidates:
        raise LabelcleanError(
            f"There is no {kind} column (candidates: {_listed(names)}). Name it with --{kind}-column."
        )
    return candidates[0]


def class_names(feature: Any) -> list[str] | None:
    """The names of a Hugging Face ClassLabel feature, given as JSON."""
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and isinstance(feature.get("names"), list):
        return [str(name) for name in feature["names"]]
    return None


def label_candidates(names: Collection[str], features: dict[str, Any]) -> list[str]:
    """The label column of an earlier export, or else those whose feature type or name says that they hold labels."""
    exported = [name for name in names if ORIGINAL + name in names and SOURCE_ID in names]
    return exported or [name for name in names if class_names(features.get(name)) or fold(name) in LABEL_NAMES]


def find_label_column(asked: str | None, names: Collection[str], features: dict[str, Any]) -> str:
    """Among `names`, which leave out the image and the split."""
    if asked:
        return named_column(asked, names)
    return only_column("label", list(names) if len(names) == 1 else label_candidates(names, features), names)


def split_candidate(asked: str | None, names: Collection[str]) -> str | None:
    return named_column(asked, names) if asked else next((name for name in names if fold(name) in SPLIT_NAMES), None)


def splits_in_column(column: pa.ChunkedArray, name: str, feature: Any, *, asked: bool) -> list[str] | None:
    """Each row's split. A column that the user did not name counts only if it mentions train."""
    values = [""] if pa.types.is_nested(column.type) else column.cast(pa.string()).fill_null("").to_pylist()
    words = {str(number): word for number, word in enumerate(class_names(feature) or ())}
    split_of = {value: split_name(words.get(value, value).strip()) for value in set(values)}
    if not asked and TRAIN not in split_of.values():
        return None
    splits = [split_of[value] for value in values]
    if "" in splits:
        raise LabelcleanError(f"The column {name!r} names no split in data row {splits.index('') + 1}. Fill it in.")
    return splits


def encode(parts: Sequence[tuple[pa.ChunkedArray, list[str] | None]], column: str) -> Labels:
    """One vocabulary over the parts of a label column, each with its ClassLabel names if it has any."""
    texts = pa.chunked_array([_as_text(values, names, column) for values, names in parts], pa.string())
    found = [text for text in texts.unique().to_pylist() if text and text.strip()]
    check_class_count(len(found))
    declared = [name for _, names in parts for name in names or ()]
    typed = [values.type for values, _ in parts if values.null_count < len(values)]
    label_type: pa.DataType | None
    if declared:
        classes, label_type = list(dict.fromkeys([*declared, *sorted(found)])), None
    elif all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in typed):
        classes, label_type = sorted(found, key=int), typed[0] if len(set(typed)) == 1 else pa.int64()
    else:
        classes, label_type = sorted(found), pa.string()
        _refuse_lists_in_text(classes, column)
    if fold(column) not in LABEL_NAMES and not declared and len(found) > max(20, len(texts) / 2):
        raise LabelcleanError(
            f"Most rows have their own value of {column!r}, so it holds no classes. See --label-column."
        )
    ids = pc.index_in(texts, pa.array(classes, pa.string())).fill_null(UNLABELLED)
    return Labels(ids.to_numpy().astype(np.int32), classes, label_type)


def tidy(cell: str) -> str:
    """A label from a text file, without what its reader cannot see: outer spaces, and how accents are stored."""
    return unicodedata.normalize("NFC", cell.strip())


def typed_from_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A text file's labels: numbers if every one is written as programs write numbers, so that 007 stays text."""
    distinct = cells.unique()
    check_class_count(len(distinct))
    texts = [tidy(cell or "") for cell in distinct.to_pylist()]
    if all(NUMBER.fullmatch(text) for text in texts if text):
        values = pa.array([float(text.replace(",", ".")) if text else None for text in texts], pa.float64())
    else:
        values = pa.array([None if text in ("", str(UNLABELLED)) else text for text in texts], pa.string())
    return pa.chunked_array([values]).take(pc.index_in(cells, distinct))


def check_row_count(count: int) -> None:
    if count > MAX_ROWS:
        raise LabelcleanError(f"There are {count:,} images, and the limit is {MAX_ROWS:,}. Clean the dataset in parts.")


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise LabelcleanError(f"There are {count:,} classes, and the limit is {MAX_CLASSES:,}. Are these the labels?")


def check_source(source: Source) -> None:
    """Refuse a source that cannot be judged, and warn of class and split names that may be slips."""
    check_row_count(len(source))
    check_class_count(len(source.classes))
    used = np.unique(source.labels[source.labels != UNLABELLED])
    if not len(source):
        raise LabelcleanError(f"{source.name} has no images.")
    if not len(used):
        raise LabelcleanError(f"None of the images of {source.name} has a label.")
    if len(used) == 1:
        raise LabelcleanError(f"All labelled images are of one class, {source.classes[used[0]]!r}. Two are needed.")
    if unusual := sorted(split for split in set(source.splits) if not standard_split(split)):
        source.warnings.append(f"Splits that are none of train, validation and test: {_listed(unusual)}.")
    alike = defaultdict(list)
    for name in source.classes:
        alike[fold(unicodedata.normalize("NFKC", name).rstrip("."))].append(name)
    for names in [names for names in alike.values() if len(names) > 1][:10]:
        source.warnings.append(f"The classes {_listed(names)} look like one class, but are kept apart.")


def _as_text(values: pa.ChunkedArray, names: list[str] | None, column: str) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_nested(values.type):
        raise _multi_label(column)
    if pa.types.is_floating(values.type):  # pandas stores whole numbers so where some are missing
        values = pc.if_else(pc.is_nan(values), None, values)
        try:
            values = values.cast(pa.int64())
        except pa.ArrowInvalid:
            raise LabelcleanError(
                f"The column {column!r} holds fractions, not classes. Name another with --label-column."
            ) from None
    if pa.types.is_integer(values.type):
        values = values.cast(pa.int64())
        values = pc.if_else(pc.equal(values, UNLABELLED), None, values)
        if names is not None:
            try:
                values = pa.chunked_array([names], pa.string()).take(values)
            except IndexError:
                raise LabelcleanError(f"The column {column!r} has labels outside its {len(names)} classes.") from None
    return values.cast(pa.string()).combine_chunks()


def _refuse_lists_in_text(classes: list[str], column: str) -> None:
    """Cells such as `cat|dog` beside `cat` and `dog`, `[1, 2]` or `0 1 1`. `tench, Tinca tinca` is one name."""
    known = set(classes)
    for name in classes:
        parts = [part.strip() for part in re.split("[|;,]", name)]
        if (len(parts) > 1 and known.issuperset(parts)) or re.fullmatch(r"\[.*,.*\]|[0-9]+( +[0-9]+)+", name):
            raise _multi_label(column, f", such as {name!r}")


def _multi_label(column: str, example: str = "") -> LabelcleanError:
    return LabelcleanError(
        f"The column {column!r} holds several labels for an image{example}. labelclean needs one: see --label-column."
    )


def _listed(names: Collection[str]) -> str:
    return some(names, 20, lambda name: repr(name[:60])) or "none"
