"""`labelclean.run`: source, pixels, backbone, co-training, verdicts, manifest."""

import shutil
import time
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xxhash

from labelclean.cache import Cache
from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.progress import say
from labelclean.result import Result
from labelclean.runfolder import RunFolder
from labelclean.settings import Data, Settings, make_settings
from labelclean.sources import Source, open_source

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

RUNS = Path("labelclean-runs")
LIBRARIES = ("labelclean", "torch", "timm", "numpy", "pillow")


def run(
    source: "str | Path | Dataset | DatasetDict",
    output: str | Path | None = None,
    *,
    recipe: str | Path | None = None,
    cache_dir: str | Path | None = None,
    **options: Any,
) -> Result:
    """Judge every label of `source`, and write the run folder `output`.

    `options` are the fields of `labelclean.settings.Settings`, such as `backbone`, `method` and `effort`, and
    override the recipe. An interrupted run carries on when it is repeated, and people's edits are kept.
    """
    started = time.perf_counter()
    settings = make_settings(recipe, **options)
    cache = Cache(cache_dir)
    name = Path(source).resolve().stem if isinstance(source, str | Path) else "dataset"
    folder = RunFolder(Path(output).expanduser() if output else RUNS / (name or "dataset"))
    data = open_source(source, keep_in=folder.path, **settings.model_dump(include=set(Data.model_fields)))
    train_splits = _train_splits(data, settings)

    # These take seconds to import, so a mistake above is reported first.
    from labelclean import cleaning, distributed, hardware, reporting
    from labelclean.backbone.encode import digests_of
    from labelclean.backbone.model import check_name
    from labelclean.findings import EVIDENCE, names_of

    if settings.backbone:
        check_name(settings.backbone)
    with distributed.joined(hardware.choose_device(settings.device)) as device:
        writes = distributed.rank() == 0
        with folder.lock() if writes else nullcontext():
            _introduce(data)
            rows = pd.DataFrame({"id": data.ids, "split": data.splits}, dtype=str)
            rows = rows.assign(given_label=names_of(data.labels.astype(np.intp), data.classes), digest=digests_of(data))
            if writes:
                _check_output(folder, EVIDENCE)
                folder.check_publishable(rows, data.classes)
            fingerprint = xxhash.xxh3_128_hexdigest(pd.util.hash_pandas_object(rows, index=False).to_numpy().tobytes())
            checkpoint = folder.path / "checkpoint.safetensors"
            outcome = cleaning.clean(data, rows, train_splits, settings, device, cache, checkpoint, fingerprint)
            if writes:
                with folder.staging() as staging:
                    outcome.save_model(staging / "model")
                    if folder.model_path.exists():
                        folder.model_path.rename(staging / "replaced")
                    shutil.move(staging / "model", folder.model_path)
                outcome.findings.save(folder.path, fingerprint)
                about = {"name": data.name, "source": data.spec, "fingerprint": fingerprint, "classes": data.classes}
                about |= {"train_splits": train_splits, "skipped": data.skipped, "warnings": data.warnings}
                about |= {"versions": {library: version(library) for library in LIBRARIES}}
                folder.publish(outcome.verdicts, about | outcome.info | {"seconds": time.perf_counter() - started})
                checkpoint.unlink(missing_ok=True)
                reporting.report(folder.path, source=data)
        distributed.gather(None)  # the other workers return once the folder is whole
    return Result(folder.path)


def check_splits(named: list[str], present: list[str]) -> None:
    for name in named:
        if name not in present:
            raise LabelcleanError(
                f"There is no split {name!r}.{did_you_mean(name, present)} Splits: {', '.join(present)}."
            )


def _train_splits(data: Source, settings: Settings) -> list[str]:
    present = list(dict.fromkeys(data.splits))
    check_splits([*(settings.train_splits or ()), *settings.clean_splits], present)
    others = [name for name in present if name not in ("validation", "test")]
    chosen = settings.train_splits or (["train"] if "train" in present else others if len(others) == 1 else [])
    if not chosen:
        raise LabelcleanError(f"There is no train split. Name one of {', '.join(present)} with --train-split.")
    labels = data.labels[pd.Series(data.splits).isin(chosen).to_numpy()]
    if len(np.unique(labels[labels >= 0])) < 2:
        raise LabelcleanError(
            f"The split {', '.join(chosen)} has labels of fewer than two classes. Name another with --train-split."
        )
    return chosen


def _check_output(folder: RunFolder, evidence: str) -> None:
    """A run replaces model/ and report.html, which it may do only to its own."""
    claim = folder.path / ".labelclean"
    if not (folder.finished or claim.exists()):
        for name in ("model", "report.html", evidence):
            if (folder.path / name).exists():
                raise LabelcleanError(f"{folder.path} holds {name}, but no run. Choose another folder with --output.")
    claim.touch()


def _introduce(data: Source) -> None:
    counts = ", ".join(f"{count:,} {split}" for split, count in pd.Series(data.splits).value_counts().items())
    say(f"{data.name}: {len(data):,} images in {len(data.classes):,} classes ({counts})")
    if skipped := ", ".join(f"{count:,} {cause}" for cause, count in data.skipped.items() if count):
        say(f"Skipped files: {skipped}")
    for warning in data.warnings:
        say(f"Warning: {warning}")
