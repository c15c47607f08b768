"""A finished run, as Python sees it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from labelclean.manifest import COLUMNS, load_audit
from labelclean.runfolder import RunFolder
from labelclean.summary import Summary, summarise

if TYPE_CHECKING:
    from datasets import DatasetDict


class Result(os.PathLike[str]):
    """Each property reads the run folder anew, so it shows people's edits. It is also that folder's path."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = RunFolder.open(Path(path)).path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Result({str(self.path)!r})"

    @property
    def info(self) -> dict[str, Any]:
        """The content of run.json."""
        return RunFolder(self.path).info

    @property
    def manifest(self) -> pd.DataFrame:
        """The manifest's columns, in the source's order."""
        return load_audit(RunFolder(self.path))[list(COLUMNS)]

    @property
    def summary(self) -> Summary:
        return summarise(load_audit(RunFolder(self.path)), self.info)

    def dataset(self, source: str | Path | None = None) -> "DatasetDict":
        """The cleaned data. `source` is where the dataset is now, if it has moved."""
        from labelclean.exporting import to_dataset_dict

        return to_dataset_dict(self.path, source=source)
