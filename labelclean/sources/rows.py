"""Rows of Parquet files, Arrow files and `datasets` objects, read in bounded memory."""

import json
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from labelclean.errors import LabelcleanError

if TYPE_CHECKING:
    from datasets import Dataset

CHUNK_BYTES = 4 << 20
CACHE_BYTES = 128 << 20


class Rows(ABC):
    """One part of a dataset, such as a shard."""

    schema: pa.Schema
    features: dict[str, Any]  # Hugging Face features as JSON
    length: int
    is_slow_to_seek = False

    @abstractmethod
    def column(self, name: str) -> pa.ChunkedArray:
        """All of one small column."""

    @abstractmethod
    def take(self, rows: NDArray[np.int64], columns: Sequence[str]) -> Iterator[pa.Table]:
        """These rows in this order, in pieces."""


def features_of(schema: pa.Schema) -> dict[str, Any]:
    try:
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (TypeError, KeyError, ValueError):  # not written by `datasets`
        return {}


def runs(starts: NDArray[np.int64], rows: NDArray[np.int64]) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """Cut `rows` wherever they pass into another block. Yields the block's number, and the rows within it."""
    blocks = np.searchsorted(starts, rows, side="right") - 1
    cuts = [0, *(np.flatnonzero(np.diff(blocks)) + 1), len(rows)] if len(rows) else []
    for begin, end in pairwise(cuts):
        yield int(blocks[begin]), rows[begin:end] - starts[blocks[begin]]


def starts_of(lengths: Sequence[int]) -> NDArray[np.int64]:
    return np.cumsum([0, *lengths], dtype=np.int64)


def _picked(batch: pa.RecordBatch, rows: NDArray[np.int64]) -> pa.Table:
    """These rows as slices, which copy no image."""
    cuts = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1), len(rows)]
    return pa.Table.from_batches([batch.slice(rows[begin], end - begin) for begin, end in pairwise(cuts)])


@contextmanager
def damage_in(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except (pa.ArrowException, OSError, StopIteration) as error:
        cause = str(error).partition("\n")[0]
        raise LabelcleanError(f"{path} cannot be read ({cause}). Copy or download it again.") from error


class ChunkCache:
    """The chunks that a dataset's Parquet files decoded last, and where their decoders stand."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.chunks: OrderedDict[tuple[Any, ...], pa.RecordBatch] = OrderedDict()
        self.decoders: dict[tuple[str, ...], tuple[tuple[Any, ...], int, Iterator[pa.RecordBatch]]] = {}
        self._bytes = 0

    def add(self, key: tuple[Any, ...], chunk: pa.RecordBatch) -> None:
        if key not in self.chunks:
            self.chunks[key] = chunk
            self._bytes += chunk.get_total_buffer_size()
        while self._bytes > CACHE_BYTES and len(self.chunks) > 1:
            self._bytes -= self.chunks.popitem(last=False)[1].get_total_buffer_size()


class ParquetRows(Rows):
    """A row group can be gigabytes, and can only be decoded from its start. So it is read in chunks."""

    def __init__(self, path: Path, cache: ChunkCache) -> None:
        self._path, self._cache = path, cache
        with damage_in(path), pq.ParquetFile(path) as file:
            self._metadata, self.schema = file.metadata, file.schema_arrow
        self.features, self.length = features_of(self.schema), self._metadata.num_rows
        groups = [self._metadata.row_group(number) for number in range(self._metadata.num_row_groups)]
        self._starts = starts_of([group.num_rows for group in groups])
        self.is_slow_to_seek = any(group.total_byte_size > 4 * CACHE_BYTES for group in groups)
        self._chunk_rows = [
            int(np.clip(CHUNK_BYTES * group.num_rows // (group.total_byte_size + 1), 1, 4096)) for group in groups
        ]

    def column(self, name: str) -> pa.ChunkedArray:
        with damage_in(self._path), pq.ParquetFile(self._path, metadata=self._metadata) as file:
            return file.read([name])[name]

    def take(self, rows: NDArray[np.int64], columns: Sequence[str]) -> Iterator[pa.Table]:
        for group, inside in runs(self._starts, rows):
            size = self._chunk_rows[group]
            for number, picks in runs(np.arange(0, inside.max() + 1, size), inside):
                yield _picked(self._chunk(group, number, tuple(columns)), picks)

    def _chunk(self, group: int, number: int, columns: tuple[str, ...]) -> pa.RecordBatch:
        cache, place = self._cache, (self._path, group, columns)
        with cache.lock, damage_in(self._path):
            if (*place, number) not in cache.chunks:
                at, following, decoder = cache.decoders.pop(columns, ((), 0, iter(())))
                if at != place or following > number:
                    following, decoder = 0, self._decode(group, columns)
                for passed in range(following, number + 1):
                    cache.add((*place, passed), next(decoder))
                cache.decoders[columns] = (place, number + 1, decoder)
            cache.chunks.move_to_end((*place, number))
            return cache.chunks[*place, number]

    def _decode(self, group: int, columns: tuple[str, ...]) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self._path, metadata=self._metadata, buffer_size=1 << 20, pre_buffer=False) as file:
            yield from file.iter_batches(self._chunk_rows[group], [group], list(columns), use_threads=False)


class ArrowRows(Rows):
    """A memory-mapped Arrow stream, as `save_to_disk` writes."""

    def __init__(self, path: Path, features: dict[str, Any] | None = None) -> None:
        with damage_in(path):
            self._table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
            self._table.validate(full=True)  # offsets in a crafted file could point at any memory
        self._batches = self._table.to_batches()
        self._starts = starts_of([len(batch) for batch in self._batches])
        self.schema, self.length = self._table.schema, len(self._table)
        self.features = features or features_of(self.schema)

    def column(self, name: str) -> pa.ChunkedArray:
        return self._table[name]

    def take(self, rows: NDArray[np.int64], columns: Sequence[str]) -> Iterator[pa.Table]:
        for number, picks in runs(self._starts, rows):
            yield _picked(self._batches[number].select(columns), picks)


class DatasetRows(Rows):
    """A `Dataset`, with its selection and order but without its formats and transforms."""

    def __init__(self, dataset: "Dataset") -> None:
        self._dataset = dataset.with_format("arrow")
        self.schema, self.features = dataset.features.arrow_schema, dataset.features.to_dict()
        self.length = len(dataset)

    def column(self, name: str) -> pa.ChunkedArray:
        return self._dataset.select_columns([name])[:][name]

    def take(self, rows: NDArray[np.int64], columns: Sequence[str]) -> Iterator[pa.Table]:
        yield self._dataset[rows.tolist()].select(columns)
