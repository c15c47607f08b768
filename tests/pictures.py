"""Tiny image files, each different, and folders and tables of them."""

import io
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image


def picture(key, format="PNG"):
    """The bytes of an image that only this key gives."""
    buffer = io.BytesIO()
    pixels = zlib.crc32(repr(key).encode()).to_bytes(4) * 48
    Image.frombytes("RGB", (8, 8), pixels).save(buffer, format)
    return buffer.getvalue()


def tree(root, *paths):
    """Write an image at each path, or make an empty folder where the path ends in a slash."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if path.endswith("/"):
            (root / path).mkdir()
        else:
            (root / path).write_bytes(picture(path))
    return root


def parquet(path, row_group_size=None, **columns):
    """Write these columns, after a plain binary `image` column unless one is given."""
    count = len(next(iter(columns.values())))
    path.parent.mkdir(parents=True, exist_ok=True)
    images = {} if "image" in columns else {"image": [picture((path.name, row)) for row in range(count)]}
    pq.write_table(pa.table(images | columns), path, row_group_size=row_group_size)
    return path


def labelled(source):
    """{id: class name, or None}."""
    return {id_: source.classes[n] if n >= 0 else None for id_, n in zip(source.ids, source.labels, strict=True)}
