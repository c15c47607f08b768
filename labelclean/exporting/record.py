"""What lies beside the exported data: the record of changes, and the README that tells `datasets` how to load."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import xxhash
import yaml

from labelclean.exporting.plan import Batch, Plan
from labelclean.manifest.cells import protect

CHANGES = "changes.csv"
README = "README.md"
CHANGE_COLUMNS = ["id", "split", "given_label", "refined_label", "decision", "reason"]


class ContentDigest:
    """A digest of all that is exported. In the README, it keeps `datasets` from serving rows that it cached before."""

    def __init__(self, schema: pa.Schema) -> None:
        self._hash = xxhash.xxh3_128(schema.serialize())

    def add(self, split: str, batch: Batch, without_images: pa.Table) -> None:
        self._hash.update((split + "".join(batch.rows["digest"])).encode())
        for part in without_images.to_batches():
            self._hash.update(part.serialize())

    def __str__(self) -> str:
        return self._hash.hexdigest()


@dataclass
class Written:
    """What a format's writer made."""

    files: list[str]  # from the folder, with forward slashes; image files are not listed
    front_matter: dict[str, Any]  # for the README
    notes: list[str]


def front_matter(patterns: dict[str, list[str]], digest: ContentDigest) -> dict[str, Any]:
    data_files = [{"split": split, "path": paths} for split, paths in patterns.items()]
    config = {"config_name": "default", "description": f"Content digest {digest}", "data_files": data_files}
    return {"task_categories": ["image-classification"], "tags": ["labelclean"], "configs": [config]}


def write_changes(plan: Plan, folder: Path) -> None:
    """The relabelled and dropped rows, with cells as in the manifest: none can run as a formula."""
    changed = plan.audit[plan.audit["decision"] != "keep"]
    cells = pd.DataFrame({name: protect(changed[name]) for name in CHANGE_COLUMNS})
    cells["reviewed"] = changed["reviewed"].map({True: "yes", False: "no"})
    cells.to_csv(folder / CHANGES, index=False, encoding="utf-8-sig", lineterminator="\n", quoting=csv.QUOTE_ALL)


def write_readme(plan: Plan, written: Written, folder: Path) -> None:
    counts = plan.audit["decision"].value_counts()
    kept, relabelled, dropped = (counts.get(decision, 0) for decision in ("keep", "relabel", "drop"))
    text = (
        f"---\n{yaml.safe_dump(written.front_matter, sort_keys=False)}---\n\n"
        "# A dataset cleaned with labelclean\n\n"
        f"Of {len(plan.audit):,} images, {kept:,} kept their label, {relabelled:,} were relabelled and {dropped:,} "
        f"were dropped. `{CHANGES}` lists every change.\n\n"
        "Load it with `datasets.load_dataset(FOLDER)`, which reads the splits from the top of this file.\n"
    )
    (folder / README).write_text(text, encoding="utf-8", newline="\n")
