"""Image files whose labels are in a table: metadata files in a folder, or one table or list that the user names."""

import os
import posixpath
from collections import Counter
from pathlib import Path

import pyarrow as pa

from labelclean import images
from labelclean.errors import LabelcleanError
from labelclean.sources import labels
from labelclean.sources.base import Choices, Columns
from labelclean.sources.entries import Entries, path_inside
from labelclean.sources.folder import FileSource, open_class_folders
from labelclean.sources.label_files import path_candidates, read_label_file
from labelclean.sources.splits import TRAIN, look_like_splits, split_names
from labelclean.sources.walk import NOT_AN_IMAGE, Listing, as_text, loosely, no_such_path, walk

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
BESIDE_THE_IMAGES = ("info", "meta", "annotations", "labels", "lists", "splits")  # folders of tables, as in WebVision
TRIED_SUFFIXES = ("", ".jpg", ".jpeg", ".png", ".JPG", ".JPEG", ".tif")  # for tables that list names without one


def metadata_files(listing: Listing) -> list[str]:
    return [path for path in listing.others if path.rpartition("/")[2].lower() in METADATA]


def open_metadata(root: Path, listing: Listing, choices: Choices) -> FileSource:
    found = metadata_files(listing)
    folders = [path.rpartition("/")[0] for path in found]
    for folder, count in Counter(folders).items():
        if count > 1:
            raise LabelcleanError(f"{root / folder} has several metadata files. Give the right one as the source.")
    files = [read_label_file(root / path, choices) for path in found]
    in_folders = len({path.rpartition("/")[0] for path in listing.images} - set(folders)) > 1
    if in_folders and not choices.image_column and not any(map(path_candidates, files)):
        listing.warnings.append(f"{as_text(found[0])} lists no images, so the folders give the classes.")
        return open_class_folders(root, listing)
    entries = Entries(files, choices)
    entries.place(root, folders)
    if not entries.paths:
        raise LabelcleanError(f"{root / found[0]} lists no images.")
    if in_folders and not choices.label_column and not labels.label_candidates(entries.names, entries.features):
        return _with_metadata(open_class_folders(root, listing), entries)
    tops = {folder.partition("/")[0] for folder in folders}
    own_tables = "" not in tops and TRAIN in split_names(tops).values()
    source = _open(root, listing, entries, choices, tops_are_splits=own_tables)
    source.folders = [root]
    return source


def open_label_file(path: Path, choices: Choices, run: Path | None) -> FileSource:
    entries = Entries([read_label_file(path, choices)], choices)
    if not entries.cells[0]:
        raise LabelcleanError(f"{path} lists no images.")
    if choices.image_root:
        root = Path(choices.image_root)
        if not root.is_dir():
            raise no_such_path(root)
    else:
        root = path.parent
        if root.name.lower() in BESIDE_THE_IMAGES and not _found_in(root, "", entries.cells[0]):
            root = root.parent
    entries.place(root, [_image_folder(root, path, entries.cells[0])])
    tops = {top if slash else "" for top, slash, _ in (path.partition("/") for path in entries.paths)}
    source = _open(root, walk(root, run, only=set(map(loosely, tops))), entries, choices)
    source.name = as_text(root.name if path.name.lower() in METADATA else f"{root.name} {path.stem}".strip())
    source.folders = [root / top for top in sorted({path.partition("/")[0] for path in source.paths if "/" in path})]
    return source


def _open(
    root: Path, listing: Listing, entries: Entries, choices: Choices, tops_are_splits: bool = False
) -> FileSource:
    paths = _as_on_disk(entries.paths, listing)
    split_column = labels.split_candidate(choices.split_column, entries.names)
    names = [name for name in entries.names if name != split_column]
    label = labels.find_label_column(choices.label_column, names, entries.features)
    parts = entries.column(label)
    if all(file.is_text for file in entries.files):
        parts = [labels.typed_from_text(_joined(parts))]
        encoded = labels.encode([(parts[0], None)], label)
    else:
        declared = [labels.class_names(file.features.get(label)) for file in entries.files]
        encoded = labels.encode(list(zip(parts, declared, strict=True)), label)
    if all(file.lines for file in entries.files) and encoded.type:  # a text file has no types for an export to keep
        encoded.type = None if encoded.type == pa.string() else pa.int64()

    splits = None
    if split_column:
        values, feature = _joined(entries.column(split_column)), entries.features.get(split_column)
        splits = labels.splits_in_column(values, split_column, feature, asked=bool(choices.split_column))
    splits = splits or _splits_by_folder(paths, encoded, tops_are_splits)

    first: dict[str, int] = {}
    for row, path in enumerate(paths):
        earlier = first.setdefault(path, row)
        if earlier != row and (encoded.ids[earlier] != encoded.ids[row] or splits[earlier] != splits[row]):
            raise LabelcleanError(
                f"{entries.where(row)}: {path!r} is listed again, with another label or split than at "
                f"{entries.where(earlier)}. An image can have only one."
            )
    rows = [first[path] for path in sorted(first)]  # so that sorting the table changes nothing
    unlisted = [path for path in listing.images if path not in first]
    not_images = sum(path not in first for path in listing.others)
    missing = [path for path in sorted(first.keys() - set(listing.images)) if not os.path.lexists(root / path)]
    if len(missing) == len(first):
        raise LabelcleanError(
            f"None of the listed images is in {root}, not even {paths[0]!r}. Give their folder with --image-root."
        )
    if paths[-1] in missing and not images.has_image_suffix(paths[-1]):  # such as a row of totals
        raise LabelcleanError(f"{entries.where(len(paths) - 1)}: {paths[-1]!r} is no image. Remove that row.")
    troubles = {
        "Listed images that do not exist, and are dropped as unreadable": missing,
        "Images that the labels do not list, and that are left out": unlisted,
        "Images listed more than once, and read once": [path for row, path in enumerate(paths) if first[path] != row],
    }
    for file in entries.files:
        file.refuse_spill_after(label, encoded.classes)
    others = entries.others(label)
    columns = Columns(label=label, label_type=encoded.type)
    _describe_others(columns, others, entries)
    return FileSource(
        name=as_text(root.name),
        spec={},
        ids=[as_text(paths[row]) for row in rows],
        splits=[splits[row] for row in rows],
        labels=encoded.ids[rows],
        classes=encoded.classes,
        skipped=dict(listing.skipped + Counter({NOT_AN_IMAGE: not_images, "not in the label table": len(unlisted)})),
        warnings=listing.warnings
        + [f"{what}: {len(some):,}, such as {as_text(some[0])!r}." for what, some in troubles.items() if some],
        columns=columns,
        root=root,
        paths=[paths[row] for row in rows],
        extras=others and others.take(rows),
    )


def _with_metadata(source: FileSource, entries: Entries) -> FileSource:
    """Class folders, with the columns of metadata that holds no labels, such as captions."""
    others = entries.others(None)
    row_of = {path: row for row, path in enumerate(entries.paths)}
    source.extras = others and others.take(pa.array([row_of.get(path) for path in source.paths], pa.int64()))
    _describe_others(source.columns, others, entries)
    source.warnings.append("The folders give the classes. If a metadata column does, name it with --label-column.")
    return source


def _describe_others(columns: Columns, others: pa.Table | None, entries: Entries) -> None:
    if others:
        columns.others = others.schema
        columns.features = {name: entries.features[name] for name in others.column_names if name in entries.features}
    while columns.image in (columns.label, *columns.others.names):
        columns.image += "_"


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    texts = [part for part in parts if not pa.types.is_nested(part.type)]
    if len(texts) < len(parts):
        return parts[0]
    return pa.chunked_array([chunk for part in parts for chunk in part.cast(pa.string()).chunks], pa.string())


def _splits_by_folder(paths: list[str], encoded: labels.Labels, certain: bool) -> list[str]:
    """The top folders, if they are named like splits and are not simply the classes."""
    # Folders that all paths share say nothing, as `images/` in images/train/1.jpg.
    shared = 0 if certain else len(f"{posixpath.commonpath([min(paths), max(paths)])}/".lstrip("/"))
    tops = [top if slash else "" for top, slash, _ in (path[shared:].partition("/") for path in paths)]
    if not certain:
        labelled = ((top, number) for top, number in zip(tops, encoded.ids.tolist(), strict=True) if number >= 0)
        are_classes = all(top == encoded.classes[number] for top, number in labelled)
        if "" in tops or not look_like_splits(set(tops)) or are_classes:
            return [TRAIN] * len(paths)
    standard = split_names(set(tops))
    return [as_text(standard[top]) or TRAIN for top in tops]


def _found_in(root: Path, folder: str, cells: list[str]) -> bool:
    paths = filter(None, (path_inside(root, folder, cell) for cell in cells[:: len(cells) // 20 + 1]))
    return any(os.path.isfile(f"{root}/{path}{suffix}") for path in paths for suffix in TRIED_SUFFIXES)  # noqa: PTH113


def _image_folder(root: Path, table: Path, cells: list[str]) -> str:
    """The folder from which a table's paths start: its own, the root, or the one folder there that holds them."""
    own = [table.parent.relative_to(root).as_posix()] if root in table.parent.parents else []
    for folder in (*own, ""):
        if _found_in(root, folder, cells):
            return folder
    folders = sorted(entry.name for entry in root.iterdir() if not entry.name.startswith("."))
    holding = [folder for folder in folders if _found_in(root, folder, cells)]
    like_table = [folder for folder in holding if folder.partition("_")[0] == table.stem.partition("_")[0]]
    if len(holding) > 1 and len(like_table) != 1:
        raise LabelcleanError(
            f"The images of {table} could be in {' or '.join(holding[:5])}. Choose with --image-root."
        )
    return (like_table or holding or [""])[0]


def _as_on_disk(paths: list[str], listing: Listing) -> list[str]:
    """Mend paths that differ from just one file's in letter case, in how accents are stored, or by its suffix."""
    present = set(listing.images)
    if present.issuperset(paths):
        return paths
    loose: dict[str, str | None] = {}
    for path in listing.images:
        for key in (loosely(path), loosely(path.rpartition(".")[0])):
            loose[key] = None if key in loose else path
    return [path if path in present else loose.get(loosely(path)) or path for path in paths]
