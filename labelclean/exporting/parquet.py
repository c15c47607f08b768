"""Export as Parquet shards in the Hub's layout, with the images' original bytes embedded."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from labelclean.exporting.layout import Layout
from labelclean.exporting.plan import Batch, Inspect, Plan
from labelclean.exporting.record import CHANGES, ContentDigest, Written, front_matter, write_changes

SHARD_BYTES = 500_000_000


def write_shards(plan: Plan, folder: Path, inspect: Inspect | None = None) -> Written:
    """Write `data/<split>-00000-of-00001.parquet` and the record of changes. `inspect` sees each id and image."""
    layout = Layout(plan)
    digest = ContentDigest(layout.schema)

    def tables(batches: Iterable[tuple[str, Batch]]) -> Iterator[pa.Table]:
        for split, batch in batches:
            table = layout.embedded(batch)
            digest.add(split, batch, table.remove_column(0))
            yield table

    (folder / "data").mkdir(parents=True)
    files = []
    for split, batches in groupby(plan.batches(inspect), itemgetter(0)):
        shards: list[Path] = []
        waiting = tables(batches)
        for first in waiting:
            shards.append(folder / "data" / f"{len(shards)}.partial")
            _fill_shard(shards[-1], chain([first], waiting), layout.schema)
        for number, shard in enumerate(shards):
            files.append(f"data/{split}-{number:05}-of-{len(shards):05}.parquet")
            shard.rename(folder / files[-1])
    write_changes(plan, folder)
    patterns = {split: [f"data/{split}-*"] for split in plan.splits}
    return Written([*files, CHANGES], front_matter(patterns, digest), [])


def _fill_shard(path: Path, tables: Iterator[pa.Table], schema: pa.Schema) -> None:
    """Write tables, each as one row group, until the shard is full or none is left."""
    small = schema.names[1:]  # images are compressed already, and never repeat
    with (
        path.open("wb") as file,
        pq.ParquetWriter(file, schema, compression="none", use_dictionary=small, write_statistics=small) as writer,
    ):
        for table in tables:
            writer.write_table(table)
            if file.tell() >= SHARD_BYTES:
                return
