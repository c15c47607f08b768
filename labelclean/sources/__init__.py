"""Open any kind of dataset as a `Source`."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labelclean.errors import LabelcleanError
from labelclean.sources import hub, label_files
from labelclean.sources.base import UNLABELLED, Choices, Source
from labelclean.sources.labels import check_source
from labelclean.sources.local import open_local
from labelclean.sources.objects import open_object, open_stored
from labelclean.sources.walk import list_images

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

__all__ = ["UNLABELLED", "Source", "list_images", "open_source", "reopen"]


def open_source(
    source: "str | Path | Dataset | DatasetDict",
    *,
    image_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    splits: Sequence[str] | None = None,
    config: str | None = None,
    revision: str | None = None,
    image_root: str | Path | None = None,
    keep_in: Path | None = None,
) -> Source:
    """Open a folder, a file, a Hub id or a `datasets` object, and check that its labels can be judged.

    `image_root` is the folder that holds the images which a table lists, if the table lies elsewhere.
    `keep_in` is the run folder: it is never read as data, and it gets a copy of a source that is a Python object.
    """
    root = str(Path(image_root).expanduser().resolve()) if image_root else None
    wanted = [splits] if isinstance(splits, str) else list(splits) if splits else None
    choices = Choices(image_column, label_column, split_column, wanted, config, revision, root)
    opened: Source
    if not isinstance(source, str | os.PathLike):
        opened = open_object(source, choices, keep_in and Path(keep_in))
    elif repo_id := _hub_id(source):
        opened, choices = hub.open_hub(repo_id, choices)
        opened.spec = {"kind": "hub", "repo_id": repo_id}
    else:
        opened = open_local(Path(source).expanduser(), choices, keep_in and Path(keep_in))
    opened.spec["choices"] = {name: value for name, value in asdict(choices).items() if value is not None}
    check_source(opened)
    return opened


def reopen(spec: dict[str, Any], run: Path, moved_to: str | Path | None = None) -> Source:
    """Open the source that a run describes, or the same dataset in another place. The run may be anyone's."""
    choices = _checked_choices(spec, run)
    opened: Source
    if moved_to is not None:
        path = Path(moved_to).expanduser()
        opened = open_local(path, _moved(choices, spec, path), run)
    elif spec["kind"] == "local":
        # Windows would log in to a server that someone else's run folder names.
        if os.name == "nt" and any(
            place.startswith(("\\\\", "//")) for place in (spec["path"], choices.image_root or "")
        ):
            raise LabelcleanError(f"The dataset is on the network, at {spec['path']}. Confirm that with --source.")
        if not Path(spec["path"]).exists():
            raise LabelcleanError(f"The dataset is no longer at {spec['path']}. Give its new place with --source.")
        opened = open_local(Path(spec["path"]), choices, run)
    elif spec["kind"] == "hub":
        opened = hub.open_hub(spec["repo_id"], choices)[0]
    elif spec["kind"] == "stored":
        opened = open_stored(spec, run, choices)
    else:
        raise LabelcleanError("This run was made from a Python object. Save that to disk, and give it with --source.")
    opened.spec = spec | opened.spec
    return opened


def _checked_choices(spec: Any, run: Path) -> Choices:
    needs: dict[str, dict[str, type]] = {
        "local": {"path": str},
        "hub": {"repo_id": str},
        "stored": {"name": str, "folder": str, "parts": list},
        "object": {},
    }
    try:
        choices = Choices(**spec.get("choices", {}))
        texts = [value for name, value in asdict(choices).items() if name != "splits" and value is not None]
        if all(isinstance(text, str) for text in [*texts, *(choices.splits or ())]) and all(
            isinstance(spec[key], kind) for key, kind in needs[spec["kind"]].items()
        ):
            return choices
    except (AttributeError, KeyError, TypeError):
        pass
    raise LabelcleanError(f"The description of the source in {run / 'run.json'} is damaged. Run labelclean again.")


def _moved(choices: Choices, spec: dict[str, Any], path: Path) -> Choices:
    """The choices for a local copy. Images that are not where they were have moved along with their table."""
    root = choices.image_root
    if root and spec["kind"] == "local" and not Path(root).exists():
        root = os.path.normpath(path.resolve() / os.path.relpath(root, spec["path"]))
    return replace(choices, image_root=root, revision=None, config=choices.config if path.is_dir() else None)


def _hub_id(source: str | os.PathLike[str]) -> str | None:
    """The Hub id that `source` is, unless it is a local path or looks like a mistyped one."""
    if not isinstance(source, str):
        return None
    for prefix in hub.PREFIXES:
        if source.startswith(prefix):
            return source.removeprefix(prefix).rstrip("/")
    if not hub.REPO_ID.fullmatch(source) or source.lower().endswith(label_files.SUFFIXES):
        return None
    owner, name = source.split("/")
    near = get_close_matches(owner, [entry.name for entry in Path.cwd().iterdir()])
    return None if Path(owner).exists() or any(Path(folder, name).exists() for folder in near) else source
