"""The columns of an exported dataset, typed so that `datasets` knows images and class names."""

import json
from collections.abc import Collection
from typing import Any

import pandas as pd
import pyarrow as pa

from labelclean.exporting.plan import Batch, Plan, numbered
from labelclean.sources.base import IMAGE_TYPE, ORIGINAL, SOURCE_ID, UNLABELLED


class Layout:
    """The image, the audited label, the given label, the manifest's id, and then the source's other columns."""

    def __init__(self, plan: Plan, *, as_files: bool = False) -> None:
        self._source = plan.source
        columns = plan.source.columns
        others = columns.others.names
        if as_files:  # the image folder loader makes `image` from `file_name`, and opens any column named like it
            image, label = pa.field("file_name", pa.string()), "label"
            others = []
            for name in columns.others.names:
                clashes = name in ("image", label) or name.endswith(("file_name", "file_names"))
                others.append(_free(f"{name}_", columns.others.names) if clashes else name)
        else:
            image, label = pa.field(columns.image, IMAGE_TYPE), columns.label
        self.renamed = {old: new for old, new in zip(columns.others.names, others, strict=True) if old != new}
        taken = [image.name, label, *others]
        original, source_id = _free(ORIGINAL + label, taken), _free(SOURCE_ID, taken)

        features: dict[str, Any] = {self.renamed.get(name, name): kind for name, kind in columns.features.items()}
        if as_files:  # the loader would take a further image column for file names, so it stays plain bytes
            features = {name: kind for name, kind in features.items() if '"_type": "Image"' not in json.dumps(kind)}
        else:
            features[image.name] = {"_type": "Image"}
        self._values = None
        if columns.label_type is None:
            features[label] = features[original] = {"names": plan.classes, "_type": "ClassLabel"}
        else:
            self._values = pa.array(plan.classes, pa.string()).cast(columns.label_type)
        label_type = columns.label_type or pa.int64()
        fields = [image, (label, label_type), (original, label_type), (source_id, pa.string())]
        fields += zip(others, columns.others.types, strict=True)
        self.schema = pa.schema(fields, {"huggingface": json.dumps({"info": {"features": features}})})

    def embedded(self, batch: Batch) -> pa.Table:
        names = pa.array(self._source.file_names(batch.rows["row"].tolist()), pa.string())
        images = pa.StructArray.from_arrays([pa.array(batch.images, pa.binary()), names], fields=list(IMAGE_TYPE))
        return self.table(batch.rows, images)

    def table(self, rows: pd.DataFrame, images: pa.Array) -> pa.Table:
        ids = pa.array(rows["id"].tolist(), pa.string())
        others = self._source.other_columns(rows["row"].tolist())
        columns = [images, self._labels(rows["label"]), self._labels(rows["given"]), ids, *others.columns]
        return pa.Table.from_arrays(columns, schema=self.schema)

    def _labels(self, class_ids: pd.Series) -> pa.Array:
        numbers = class_ids.to_numpy("int64")
        if self._values is None:
            return pa.array(numbers)
        return self._values.take(pa.array(numbers, mask=numbers == UNLABELLED))


def _free(name: str, taken: Collection[str]) -> str:
    return next(free for free in numbered(name) if free not in taken)
