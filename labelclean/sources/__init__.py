"""Open any kind of dataset as a `Source`."""

from pathlib import Path
from typing import Any

from labelclean.sources.base import UNLABELLED, Source
from labelclean.sources.folder import open_class_folders
from labelclean.sources.walk import list_images, no_such_path, walk

__all__ = ["UNLABELLED", "Source", "list_images", "open_source", "reopen"]


def open_source(source: Any, *, splits: Any = None, keep_in: Path | None = None, **choices: Any) -> Source:
    path = Path(source)
    if not path.exists():
        raise no_such_path(path)
    opened = open_class_folders(path.resolve(), walk(path, keep_in))
    opened.keep_splits(splits)
    opened.spec = {"kind": "local", "path": str(path.resolve()), "splits": splits}
    return opened


def reopen(spec: dict[str, Any], run: Path, moved_to: str | Path | None = None) -> Source:
    return open_source(moved_to or spec["path"], splits=spec["splits"], keep_in=run)
