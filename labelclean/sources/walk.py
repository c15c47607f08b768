"""List the files of a folder, and read them. Every file is either listed or counted as skipped."""

import os
import stat
import unicodedata
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from labelclean import images
from labelclean.errors import LabelcleanError, did_you_mean

SYSTEM_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}
HIDDEN = "hidden or system file"
NOT_AN_IMAGE = "not an image"
IN_RUN_FOLDER = "in a labelclean run folder"


@dataclass
class Listing:
    """What lies under a folder, as sorted paths from it with forward slashes."""

    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # visible files that are not images
    folders: list[str] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # all that is in neither `images` nor `others`
    warnings: list[str] = field(default_factory=list)


def walk(root: Path, run: Path | None = None, only: Collection[str] | None = None) -> Listing:
    """List `root`, without hidden files and run folders. Links are followed, and no folder is entered twice.

    `only` names the top folders to list, `loosely`, with "" for the files beside them.
    """
    root = root.resolve()
    run = run and run.resolve()
    listing = Listing()
    entered: set[Path] = set()
    leaving = ""  # the first link that leads out of the root
    # Linked folders wait at the far end, so that an image is known by its real place where it has one.
    waiting = deque([("", root)])
    while waiting:
        prefix, folder = waiting.popleft()
        if folder in entered or folder in root.parents:
            listing.skipped["link to a folder that is already read"] += 1
            continue
        entered.add(folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise
            listing.skipped["folder that cannot be read"] += 1
            listing.warnings.append(f"The folder {as_text(prefix)!r} is left out: {error.strerror}.")
            continue
        if prefix and (folder == run or is_run_folder({entry.name for entry in entries})):
            listing.skipped[IN_RUN_FOLDER] += _count_files(folder)
            listing.runs.append(prefix[:-1])
            continue
        if prefix:
            listing.folders.append(prefix[:-1])
        for entry in entries:
            name, is_link = entry.name, entry.is_symlink()
            is_folder = os.path.isdir(entry) if is_link else entry.is_dir()  # noqa: PTH112 (never raises)
            if only is not None and not prefix and (loosely(name) if is_folder else "") not in only:
                continue
            if name.startswith(".") or name.lower() in SYSTEM_NAMES:
                listing.skipped[HIDDEN] += _count_files(folder / name) if is_folder and not is_link else 1
                continue
            if is_link and not leaving and not Path(os.path.realpath(entry)).is_relative_to(root):
                leaving = as_text(prefix + name)
            if not is_folder:
                (listing.images if images.has_image_suffix(name) else listing.others).append(prefix + name)
            elif is_link:
                waiting.append((f"{prefix}{name}/", (folder / name).resolve()))
            else:
                waiting.appendleft((f"{prefix}{name}/", folder / name))
    if leaving:
        listing.warnings.append(f"Links such as {leaving!r} lead out of the folder. Their images count as its own.")
    for paths in (listing.images, listing.others, listing.folders):
        paths.sort()
    return listing


def is_run_folder(names: set[str]) -> bool:
    return "run.json" in names and not names.isdisjoint(("manifest.csv", "verdicts.parquet"))


def list_images(paths: Sequence[Path]) -> list[Path]:
    """The given files, and the images under the given folders."""
    found: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise no_such_path(path)
        found += [path / image for image in walk(path).images] if path.is_dir() else [path]
    if not found:
        raise LabelcleanError(f"There are no images in {', '.join(map(str, paths))}.")
    return found


def no_such_path(path: Path) -> LabelcleanError:
    """The error for a missing path, which suggests a mend for the first part of it that is wrong."""
    wrong = next((part for part in (*reversed(path.parents), path) if not part.exists()), path)
    neighbours = [entry.name for entry in wrong.parent.glob("*")]
    return LabelcleanError(f"There is no file or folder {str(path)!r}.{did_you_mean(wrong.name, neighbours)}")


def read_file(path: Path) -> bytes | None:
    """The bytes of an ordinary file. A pipe or a device, which might never end, is not opened."""
    try:
        status = path.stat()
        return path.read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= images.MAX_FILE_BYTES else None
    except (OSError, ValueError):  # ValueError: a NUL in the path
        return None


def as_text(path: str) -> str:
    """A file name as valid Unicode: bytes that are not UTF-8 are spelled out."""
    return path if path.isascii() else os.fsencode(path).decode("utf-8", "backslashreplace")


def loosely(path: str) -> str:
    """The path as macOS and Windows compare it: without letter case, and however its accents are stored."""
    return unicodedata.normalize("NFC", path).casefold()


def _count_files(folder: Path) -> int:
    return sum(len(files) for _, _, files in os.walk(folder))
