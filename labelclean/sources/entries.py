"""The rows of label files as one table, with paths that stay inside the dataset."""

import os
import posixpath
from pathlib import Path

import pyarrow as pa

from labelclean.errors import LabelcleanError
from labelclean.sources.base import Choices
from labelclean.sources.label_files import LabelFile, path_column


class Entries:
    """The rows of some label files, laid end to end, with paths from the dataset's root."""

    def __init__(self, files: list[LabelFile], choices: Choices) -> None:
        self.files = files
        self.cells: list[list[str]] = []
        tables = []
        for file in files:
            column = path_column(file, choices.image_column)
            if pa.types.is_nested(file.table[column].type):
                raise LabelcleanError(f"{file.path}: the column {column!r} holds no paths. See --image-column.")
            cells = [(cell or "").replace("\\", "/") for cell in file.table[column].cast(pa.string()).to_pylist()]
            self.cells.append([cell.strip() for cell in cells] if file.is_text else cells)
            if "" in self.cells[-1]:
                raise LabelcleanError(f"{file.where(self.cells[-1].index(''))}: the column {column!r} names no image.")
            tables.append(file.table.drop_columns(column).replace_schema_metadata())
        self.tables = tables
        self.names = list(dict.fromkeys(name for table in tables for name in table.column_names))
        self.features = {name: feature for file in files for name, feature in file.features.items()}
        self.paths: list[str] = []

    def place(self, root: Path, folders: list[str]) -> None:
        """Work out `paths`, given the folder below the root from which each file's paths start."""
        for file, cells, folder in zip(self.files, self.cells, folders, strict=True):
            for row, cell in enumerate(cells):
                if (path := path_inside(root, folder, cell)) is None:
                    raise LabelcleanError(
                        f"{file.where(row)}: {cell!r} lies outside {root}. "
                        "If it is one of your images, give a folder that holds them all with --image-root."
                    )
                self.paths.append(path)

    def column(self, name: str) -> list[pa.ChunkedArray]:
        return [
            table[name] if name in table.column_names else pa.chunked_array([pa.nulls(len(cells), pa.string())])
            for table, cells in zip(self.tables, self.cells, strict=True)
        ]

    def others(self, label: str | None) -> pa.Table | None:
        names = [name for name in self.names if name != label]
        tables = [
            pa.table({"": pa.nulls(len(cells))} | {name: table[name] for name in names if name in table.column_names})
            for table, cells in zip(self.tables, self.cells, strict=True)
        ]
        try:
            return pa.concat_tables(tables, promote_options="permissive").select(names) if names else None
        except pa.ArrowException as error:
            raise LabelcleanError(f"The metadata files do not have the same columns: {error}") from error

    def where(self, row: int) -> str:
        for file, cells in zip(self.files, self.cells, strict=True):
            if row < len(cells):
                return file.where(row)
            row -= len(cells)
        raise IndexError(row)


def path_inside(root: Path, folder: str, cell: str) -> str | None:
    """The path from the root, or None if it leads out."""
    if "\0" in cell:
        return None
    if cell.startswith("/") or cell[1:3] == ":/":
        if not Path(cell).is_absolute():  # written on another system
            return None
        plain = Path(os.path.normpath(cell))
        place = plain if plain.is_relative_to(root) else Path(os.path.realpath(plain.parent), plain.name)
        return place.relative_to(root).as_posix() if place.is_relative_to(root) else None
    path = posixpath.normpath(posixpath.join(folder, cell))
    return None if path.partition("/")[0] == ".." or (os.name == "nt" and ":" in path) else path
