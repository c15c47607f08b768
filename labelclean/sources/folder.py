"""Images that are files, and the layout in which their folders name their classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from labelclean.errors import LabelcleanError
from labelclean.sources.base import UNLABELLED, Source
from labelclean.sources.splits import NOT_ASKED_FOR, TRAIN, chosen_splits, look_like_splits, split_names, standard_split
from labelclean.sources.walk import NOT_AN_IMAGE, Listing, as_text, read_file

NO_CLASS = ("images", "imgs", "unknown", "unlabeled", "unlabelled")
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".txt")


@dataclass(kw_only=True)
class FileSource(Source):
    root: Path
    paths: list[str]  # from the root
    extras: pa.Table | None = field(default=None, repr=False)  # the other columns of a label table

    def read(self, rows: Iterable[int]) -> Iterator[bytes | None]:
        return (read_file(self.root / self.paths[row]) for row in rows)

    def other_columns(self, rows: Sequence[int]) -> pa.Table:
        return super().other_columns(rows) if self.extras is None else self.extras.take(list(rows))

    def keep_splits(self, asked: Sequence[str] | None) -> None:
        chosen = chosen_splits(self.splits, asked)
        rows = [row for row, split in enumerate(self.splits) if split in chosen]
        if len(rows) < len(self):
            self.skipped[NOT_ASKED_FOR] = len(self) - len(rows)
            self.ids, self.splits, self.paths = (
                [column[row] for row in rows] for column in (self.ids, self.splits, self.paths)
            )
            self.labels = self.labels[rows]
            self.extras = None if self.extras is None else self.extras.take(rows)


def open_class_folders(root: Path, listing: Listing) -> FileSource:
    """`root/<class>/...` or `root/<split>/<class>/...`. Images that lie above the class folders are unlabelled."""
    subfolders: dict[str, set[str]] = defaultdict(set)  # of each top folder, those that hold images
    for folder in {path.rpartition("/")[0] for path in listing.images} - {""}:
        top, *below = folder.split("/")
        subfolders[top].update(below[:1])
    has_splits = look_like_splits(subfolders) and any(subfolders[top] for top in subfolders if standard_split(top))
    depth = int(has_splits)  # how many folders lie above a class's

    skipped = listing.skipped + Counter({NOT_AN_IMAGE: len(listing.others)})
    paths = [path for path in listing.images if "/" in path] if has_splits else listing.images
    skipped["outside the split folders"] = len(listing.images) - len(paths)
    names = [parts[depth] if len(parts := path.split("/", depth + 1)) > depth + 1 else None for path in paths]
    if has_splits and (wrappers := _wrappers(subfolders)):
        names = [None if path.startswith(wrappers) else name for path, name in zip(paths, names, strict=True)]
    classes = sorted({name for name in names if name} | _empty_classes(listing, subfolders, depth))
    # Competitions hand out `train/` and `test/`, or just `images/`, with the labels in a table.
    unnamed = not has_splits and (len(subfolders) == 1 or all(map(standard_split, subfolders)))
    if not any(names) or (unnamed and not any(subfolders.values()) and _tables(listing)):
        raise LabelcleanError(_no_classes(root, listing))
    if not has_splits and len(subfolders) == 1 and len(next(iter(subfolders.values()))) > 1:
        inner = root / next(iter(subfolders))
        raise LabelcleanError(f"All images lie in one class folder. If {inner} holds the classes, give that folder.")

    index: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    split_of = {top: as_text(split) for top, split in split_names(subfolders).items()}
    return FileSource(
        name=as_text(root.name),
        spec={},
        ids=[as_text(path) for path in paths],
        splits=[split_of[path.partition("/")[0]] for path in paths] if has_splits else [TRAIN] * len(paths),
        labels=np.array([index.get(name, UNLABELLED) for name in names], dtype=np.int32),
        classes=[as_text(name) for name in classes],
        skipped=dict(+skipped),
        warnings=listing.warnings + ([] if has_splits else _doubts(subfolders)),
        folders=[root],
        root=root,
        paths=paths,
    )


def _wrappers(subfolders: dict[str, set[str]]) -> tuple[str, ...]:
    """Splits whose one folder is no class, such as `test/images/` or `test/test/`."""
    known = set().union(*(inner for inner in subfolders.values() if len(inner) > 1))
    only = {top: min(inner) for top, inner in subfolders.items() if len(inner) == 1 and not inner & known}
    return tuple(f"{top}/" for top, name in only.items() if known and (name.lower() in NO_CLASS or name == top))


def _empty_classes(listing: Listing, tops: Iterable[str], depth: int) -> set[str]:
    """Class folders with nothing in them, which keep their class id. A folder of other files is no class."""
    with_images = {path.rpartition("/")[0] for path in listing.images}
    occupied = {"/".join(path.split("/")[: depth + 1]) for path in (*with_images, *listing.others, *listing.runs)}
    candidates = [folder for folder in listing.folders if folder.count("/") == depth and folder not in occupied]
    return {folder.split("/")[depth] for folder in candidates if not depth or folder.split("/")[0] in tops}


def _tables(listing: Listing) -> list[str]:
    """Files that may hold labels, the likeliest first."""
    tables = [name for suffix in TABLE_SUFFIXES for name in listing.others if name.lower().endswith(suffix)]
    return sorted(tables, key=lambda name: not name.lower().startswith(("train", "label")))


def _no_classes(root: Path, listing: Listing) -> str:
    if not listing.images:
        return f"There are no images in {root}. Expected one folder of images for each class."
    tables = _tables(listing)
    cure = f"If {root / tables[0]} holds the labels, give that file." if tables else "Put each class in a folder."
    return f"The images in {root} have no labels: they are not in class folders. {cure}"


def _doubts(subfolders: dict[str, set[str]]) -> list[str]:
    """A warning where the top folders, read as classes, might be splits under unusual names."""
    for top, inner in sorted(subfolders.items()):
        nested = len(inner) > 1 and (standard_split(top) or all(other == inner for other in subfolders.values()))
        if nested or all(map(standard_split, subfolders)):
            return [
                f"The top folders, such as {as_text(top)!r}, are read as classes. If they are splits, name them "
                "train, validation and test, each with a folder for every class."
            ]
    return []
