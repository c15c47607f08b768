"""`labelclean.run`: source, pixels, backbone, co-training, verdicts, manifest."""

import itertools
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xxhash

from labelclean.cache import Cache
from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.files import atomic
from labelclean.progress import say
from labelclean.result import Result
from labelclean.runfolder import RunFolder
from labelclean.settings import Data, Settings, make_settings
from labelclean.sources import Source, open_source

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

RUNS = Path("labelclean-runs")
CLAIM = ".labelclean"  # marks a folder as a run's from the start, and says of which source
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
    claim, name = _identify(source)
    claim += xxhash.xxh3_64_hexdigest(repr([getattr(settings, choice) for choice in Data.model_fields]).encode())
    folder = RunFolder(Path(output).expanduser() if output else _default_output(claim, name))
    data = open_source(source, keep_in=folder.path, **settings.model_dump(include=set(Data.model_fields)))
    train_splits = _train_splits(data, settings)

    # These take seconds to import, so a mistake above is reported first.
    from labelclean import cleaning, distributed, hardware, reporting
    from labelclean.backbone.encode import digests_of
    from labelclean.backbone.model import check_name
    from labelclean.findings import names_of

    if settings.backbone:
        check_name(settings.backbone)
    with distributed.joined(hardware.choose_device(settings.device)) as device:
        writes = distributed.rank() == 0
        with folder.lock() if writes else nullcontext():
            _introduce(data)
            rows = pd.DataFrame({"id": data.ids, "split": data.splits}, dtype=str)
            rows = rows.assign(given_label=names_of(data.labels.astype(np.intp), data.classes), digest=digests_of(data))
            if writes:
                _claim_output(folder, claim)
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
                outcome.findings.save(folder.path, outcome.info["job"])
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


def _identify(source: Any) -> tuple[str, str]:
    """A mark that tells this source from others, and a name for its run folder."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        path = path.resolve() if path.exists() else path  # else a Hub id
        return xxhash.xxh3_64_hexdigest(os.fsencode(path)), path.stem or "dataset"
    parts = source.values() if isinstance(source, Mapping) else [source]
    return "".join(getattr(part, "_fingerprint", "") for part in parts), "dataset"


def _default_output(claim: str, name: str) -> Path:
    """Many datasets are called `images`, and a run on one must not replace the run on another."""
    folders = (RUNS / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(f for f in folders if not (f / CLAIM).exists() or (f / CLAIM).read_text("ascii") == claim)


def _claim_output(folder: RunFolder, claim: str) -> None:
    """A run replaces model/ and report.html, which it may do only to its own."""
    if not (folder.finished or (folder.path / CLAIM).exists()):
        for name in ("model", "report.html"):
            if (folder.path / name).exists():
                raise LabelcleanError(f"{folder.path} holds {name}, but no run. Choose another folder with --output.")
    with atomic(folder.path / CLAIM) as temporary:
        temporary.write_text(claim, "ascii")


def _introduce(data: Source) -> None:
    counts = ", ".join(f"{count:,} {split}" for split, count in pd.Series(data.splits).value_counts().items())
    say(f"{data.name}: {len(data):,} images in {len(data.classes):,} classes ({counts})")
    if skipped := ", ".join(f"{count:,} {cause}" for cause, count in data.skipped.items() if count):
        say(f"Skipped files: {skipped}")
    for warning in data.warnings:
        say(f"Warning: {warning}")
