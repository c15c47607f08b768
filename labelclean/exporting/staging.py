"""Make a folder appear whole or not at all, and never in or over anyone's data."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from labelclean.errors import LabelcleanError


def check_destination(destination: Path, source_folders: Sequence[Path]) -> None:
    real = destination.resolve()
    # Also as typed, since a link in the source may lead out of it.
    typed = [] if ".." in destination.parts else destination.absolute().parents
    above = [place for place in (real, *real.parents, *typed) if place.exists()]
    if any(place.samefile(folder) for folder in source_folders if folder.exists() for place in above):
        raise LabelcleanError(f"{destination} is inside the source, which is only ever read. Export to another place.")
    if real.exists() and (not real.is_dir() or any(real.iterdir())):
        raise LabelcleanError(f"{destination} already holds something. Export to a new or empty folder, or remove it.")
    if real == Path.cwd() or real.is_mount():
        raise LabelcleanError(f"{destination} cannot be replaced in one step. Export to a new folder inside it.")


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield a hidden folder beside the destination, which takes its name on success.

    What a killed export leaves there is cleared by the next one.
    """
    destination = destination.resolve()
    workplace = destination.with_name(f".{destination.name}.partial")
    if workplace.is_symlink():
        workplace.unlink()
    workplace.mkdir(parents=True, exist_ok=True)
    lock = FileLock(workplace / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise LabelcleanError(f"Another export is writing {destination}. Wait for it to end.") from None
    folder = workplace / "export"
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        yield folder
        if destination.exists():
            destination.rmdir()  # fails if something was put there meanwhile
        folder.rename(destination)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        shutil.rmtree(workplace, ignore_errors=True)
