"""Export as one folder of image files for each class, with a table that gives `datasets` the exact labels."""

import os
import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from labelclean import images
from labelclean.errors import some
from labelclean.exporting.layout import Layout
from labelclean.exporting.plan import Plan, numbered
from labelclean.exporting.record import CHANGES, README, ContentDigest, Written, front_matter, write_changes
from labelclean.sources.base import UNLABELLED
from labelclean.sources.folder import FileSource
from labelclean.sources.splits import SPELLINGS, TRAIN, standard_split
from labelclean.sources.walk import SYSTEM_NAMES

METADATA = "metadata.parquet"
NAME_BYTES = 200  # file systems allow 255, and a number and a suffix may follow
TORCHVISION_SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
# `datasets` reads a backslash as a slash and `::` as a chain of file systems.
_UNSAFE = r"[/\\\x00-\x1f]|::|^\."
_UNSAFE_ON_WINDOWS = r'|[<>:"|?*]|[. ]$|^(?=(?i:con|prn|aux|nul|com\d|lpt\d)(\.|$))'
UNSAFE = re.compile(_UNSAFE + (_UNSAFE_ON_WINDOWS if os.name == "nt" else ""))
NOT_FOUND_BY_DATASETS = {".avif", ".heic"}
SPLIT_WORD = re.compile(r"(^|[-./_ 0-9])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)[-./_ 0-9]")
RESERVED = SYSTEM_NAMES | {README.lower(), CHANGES, METADATA, "metadata.csv", "metadata.jsonl", "state.json"}


def write_folders(plan: Plan, folder: Path) -> Written:
    layout = Layout(plan, as_files=True)
    digest = ContentDigest(layout.schema)
    flat = _is_flat(plan)
    patterns, suffixes = {}, set()
    class_folders: list[str] = []
    notes = [f"The column {old!r} is called {new!r} in {METADATA}." for old, new in layout.renamed.items()]
    misleading = next((split for split in plan.splits if split not in SPELLINGS.values()), None)
    for split, batches in groupby(plan.batches(), itemgetter(0)):
        prefix = "" if flat else f"{split}/"
        (home := folder / prefix).mkdir(exist_ok=True)
        if (plan.splits[split]["label"] != UNLABELLED).any():
            class_folders = make_class_folders(home, plan.classes)
        files = _Files(home)
        with (home / METADATA).open("wb") as file, pq.ParquetWriter(file, layout.schema) as writer:
            for _, batch in batches:
                names = plan.source.file_names(batch.rows["row"].tolist())
                paths = [
                    files.write("" if label == UNLABELLED else f"{class_folders[label]}/", name, data)
                    for label, name, data in zip(batch.rows["label"], names, batch.images, strict=True)
                ]
                # Split folders outrank the names of files.
                telling = paths if flat else {path[: path.find("/") + 1] for path in paths}
                misleading = misleading or min(filter(SPLIT_WORD.search, telling), default=None)
                table = layout.table(batch.rows, pa.array(paths, pa.string()))
                digest.add(split, batch, table)
                writer.write_table(table)
        patterns[split] = [prefix + METADATA, *(f"{prefix}**/*{suffix}" for suffix in sorted(files.suffixes))]
        suffixes |= files.suffixes
        if files.suffixes <= NOT_FOUND_BY_DATASETS:
            notes.append(f"load_dataset does not take the files of {split!r} for images. Use --format parquet for it.")
    write_changes(plan, folder)
    if misleading:
        notes.append(
            "Use load_dataset(FOLDER). load_dataset('imagefolder', data_dir=FOLDER) guesses splits from names, "
            f"and {misleading!r} would mislead it."
        )
    notes += _loader_notes(plan, class_folders, suffixes)
    return Written([CHANGES], front_matter(patterns, digest), notes)


def safe_name(name: str) -> str:
    """The name itself, wherever it can be one part of a path that loaders see."""
    safe = UNSAFE.sub("_", name.encode()[:NAME_BYTES].decode(errors="ignore"))
    if os.path.expandvars(safe) != safe:  # as `datasets` does to a path
        safe = re.sub("[$%]", "_", safe)
    return f"{safe}_" if not safe or safe.lower() in RESERVED else safe


class _Files:
    """Writes images under one folder, never over each other. The file system says which names are the same."""

    def __init__(self, home: Path) -> None:
        self._home = str(home)
        self._taken: dict[str, Iterator[str]] = {}  # where the search for a free name goes on
        self.suffixes: set[str] = set()

    def write(self, prefix: str, name: str, data: bytes) -> str:
        stem, dot, ending = name.rpartition(".") if images.has_image_suffix(name) else (name, "", "")
        suffix = dot + ending
        if suffix.lower() not in TORCHVISION_SUFFIXES:  # none, or a rare spelling such as .jfif
            suffix = images.suffix_of(data)
        self.suffixes.add(suffix)
        wanted = prefix + safe_name(stem)
        stems = self._taken.get(wanted + suffix) or numbered(wanted)
        while True:
            path = next(stems) + suffix
            try:
                with open(f"{self._home}/{path}", "xb") as file:  # noqa: PTH123 (a Path costs as much as the write)
                    file.write(data)
                return path
            except FileExistsError:
                self._taken[wanted + suffix] = stems


def _is_flat(plan: Plan) -> bool:
    """Data without splits is exported without a split folder, so that it can take the source's place."""
    if set(plan.audit["split"]) != {TRAIN}:
        return False
    if not isinstance(plan.source, FileSource):
        return True
    tops = {path.partition("/")[0] for path in plan.source.paths}
    return not all(standard_split(top) and top not in plan.classes for top in tops)


def make_class_folders(home: Path, classes: list[str]) -> list[str]:
    """A folder for every class, empty ones too, so that no class id shifts."""
    folders = [safe_name(name) for name in classes]
    for number in sorted(range(len(classes)), key=lambda number: folders[number] != classes[number]):
        folders[number] = next(name for name in numbered(folders[number]) if not (home / name).exists())
        (home / folders[number]).mkdir()
    return folders


def _loader_notes(plan: Plan, class_folders: list[str], suffixes: set[str]) -> list[str]:
    """Where a loader that goes by folder and file names alone would not give the audited labels."""
    notes = []
    if renamed := [f"{old} -> {new}" for old, new in zip(plan.classes, class_folders, strict=False) if old != new]:
        notes.append(f"Some class names cannot be folder names: {some(renamed)}. load_dataset gives the true names.")
    if class_folders != sorted(class_folders):
        notes.append(
            "torchvision numbers classes by sorted folder name, which is not this dataset's order: go by its "
            "`classes`. load_dataset keeps the class ids."
        )
    if unseen := sorted({suffix.lower() for suffix in suffixes}.difference(TORCHVISION_SUFFIXES)):
        notes.append(f"torchvision's ImageFolder passes over {', '.join(unseen)} files unless given `is_valid_file`.")
    for split, rows in plan.splits.items():
        present = set(rows["label"].unique())
        if UNLABELLED in present:
            notes.append(
                f"The unlabelled images of {split!r} lie outside the class folders: only load_dataset sees them."
            )
        empty = [name for number, name in enumerate(plan.classes) if number not in present]
        if empty and present != {UNLABELLED}:
            notes.append(
                f"{split!r} has no images of {some(empty)}. The empty folders keep the class ids in place: give "
                "torchvision's ImageFolder `allow_empty=True`."
            )
    return notes
