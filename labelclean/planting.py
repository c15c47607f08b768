"""Plant wrong labels in a copy of a dataset, and keep the truth where the cleaner does not look."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelclean import images
from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.exporting.imagefolder import make_class_folders
from labelclean.exporting.staging import check_destination, staged
from labelclean.manifest.cells import protect
from labelclean.progress import progress
from labelclean.scoring import TRUTH_COLUMNS
from labelclean.sources import UNLABELLED, Source, open_source
from labelclean.sources.splits import SPELLINGS, TRAIN

CIFAR100_SUPERCLASSES = """
    beaver dolphin otter seal whale
    aquarium_fish flatfish ray shark trout
    orchid poppy rose sunflower tulip
    bottle bowl can cup plate
    apple mushroom orange pear sweet_pepper
    clock keyboard lamp telephone television
    bed chair couch table wardrobe
    bee beetle butterfly caterpillar cockroach
    bear leopard lion tiger wolf
    bridge castle house road skyscraper
    cloud forest mountain plain sea
    camel cattle chimpanzee elephant kangaroo
    fox porcupine possum raccoon skunk
    crab lobster snail spider worm
    baby boy girl man woman
    crocodile dinosaur lizard snake turtle
    hamster mouse rabbit shrew squirrel
    maple_tree oak_tree palm_tree pine_tree willow_tree
    bicycle bus motorcycle pickup_truck train
    lawn_mower rocket streetcar tank tractor
"""
PRESETS = {
    "cifar10": "truck:automobile,bird:airplane,deer:horse,cat:dog,dog:cat",
    "cifar100": ",".join(
        f"{name}:{group[(place + 1) % len(group)]}"
        for group in map(str.split, CIFAR100_SUPERCLASSES.splitlines())
        for place, name in enumerate(group)
    ),
}


@dataclass(frozen=True)
class Planted:
    images: Path
    truth: Path
    training_rows: int
    wrong: int
    left_out: int  # unlabelled, unreadable, or in a split other than train, validation and test


def noisy_labels(
    labels: NDArray, classes: int, rate: float, seed: int = 0, pairs: Mapping[int, int] | None = None
) -> NDArray:
    """A copy of `labels` in which a share `rate` of the rows, chosen at random, is labelled again.

    Symmetric noise, without `pairs`, draws from all classes, the true one included, so `rate * (1 - 1 / classes)`
    of the labels end up wrong. Asymmetric noise follows `pairs`, and leaves the classes that it does not name.
    """
    if not 0 <= rate <= 1:
        raise LabelcleanError(f"The rate is a share from 0 to 1, such as 0.2 for 20%, not {rate:g}.")
    rng = np.random.default_rng([seed, 2])  # not a run's stream, or its samples would be the very rows chosen here
    chosen = rng.permutation(len(labels))[: round(rate * len(labels))]
    noisy = labels.copy()
    if pairs is None:
        noisy[chosen] = rng.integers(classes, size=len(chosen))
    else:
        noisy[chosen] = np.array([pairs.get(label, label) for label in range(classes)])[labels[chosen]]
    return noisy


def parse_pairs(text: str | None, classes: Sequence[str]) -> dict[int, int]:
    """Class ids from a preset's name or from `true:given,true:given`. By default each class goes to the next."""
    if text is None:
        return {label: (label + 1) % len(classes) for label in range(len(classes))}
    ids = {name: label for label, name in enumerate(classes)}
    if text == "cifar100" and "cra" in ids:  # as a widely used copy of CIFAR-100 spells it
        ids["crab"] = ids["cra"]
    pairs = {}
    for pair in PRESETS.get(text, text).split(","):
        names = [name if name in ids else name.strip() for name in pair.split(":")]
        if len(names) != 2:
            raise LabelcleanError(
                f"{pair!r} is not a pair.{did_you_mean(pair, PRESETS)} "
                f"--pairs takes {' or '.join(PRESETS)}, or class names as in cat:dog,deer:horse."
            )
        for name in names:
            if name not in ids:
                raise LabelcleanError(f"--pairs needs a class {name!r}, and there is none.{did_you_mean(name, ids)}")
        if ids[names[0]] in pairs:
            raise LabelcleanError(f"--pairs sends {names[0]!r} to two classes. Give it one.")
        pairs[ids[names[0]]] = ids[names[1]]
    return pairs


def plant(
    source: Any,
    out: str | Path,
    *,
    noise: str,
    rate: float,
    seed: int = 0,
    pairs: str | None = None,
    rows: int | None = None,
    **choices: Any,
) -> Planted:
    """Write `out/images`, with noise in its training split, and `out/truth.csv`.

    `rows` takes a random sample of at most that many from each split. `choices` name the source's columns.
    """
    if noise not in ("symmetric", "asymmetric"):
        raise LabelcleanError(f"The noise is symmetric or asymmetric, not {noise!r}.")
    if pairs is not None and noise == "symmetric":
        raise LabelcleanError("Symmetric noise has no pairs. Add --noise asymmetric, or leave out --pairs.")
    out, dataset = Path(out), open_source(source, **choices)
    check_destination(out, dataset.folders)
    paired = parse_pairs(pairs, dataset.classes) if noise == "asymmetric" else None

    table = pd.DataFrame({"split": dataset.splits, "true": dataset.labels})
    table = table[(table.true != UNLABELLED) & table.split.isin(SPELLINGS.values())]
    left_out = len(dataset) - len(table)
    # Files are numbered in a random order, since their old names and order often tell the true class.
    table = table.iloc[np.random.default_rng([seed, 1]).permutation(len(table))]
    table = table.assign(number=table.groupby("split").cumcount(), given=table.true)
    table = table[table.number < (len(table) if rows is None else rows)].sort_index()
    training = table.split == TRAIN
    if not training.any():
        raise LabelcleanError(f"{dataset.name} has no labelled rows in a split named {TRAIN} to plant noise in.")
    table.loc[training, "given"] = noisy_labels(
        table.true[training].to_numpy(), len(dataset.classes), rate, seed, paired
    )

    with staged(out) as folder:
        truth = _write_images(dataset, table, folder / "images")
        truth.apply(protect).to_csv(folder / "truth.csv", index=False, encoding="utf-8-sig")
    training_rows, wrong = truth.id.str.startswith(f"{TRAIN}/").sum(), (truth.given != truth.true).sum()
    left_out += len(table) - len(truth)
    return Planted(out / "images", out / "truth.csv", int(training_rows), int(wrong), left_out)


def _write_images(dataset: Source, table: pd.DataFrame, root: Path) -> pd.DataFrame:
    """Copy the original bytes into class folders. Returns the truth, in which classes go by their folders' names."""
    for split in table.split.unique():
        (root / split).mkdir(parents=True)
        names = make_class_folders(root / split, dataset.classes)
    truth = []
    columns = (table[name] for name in ("split", "number", "given", "true"))
    with progress("Copying images", len(table)) as advance:
        for data, split, number, given, true in zip(dataset.read(table.index.tolist()), *columns, strict=True):
            advance(1)
            try:
                name = f"{split}/{names[given]}/{number:07d}{images.suffix_of(data or b'')}"
            except images.BadImage:
                continue
            (root / name).write_bytes(data or b"")
            truth.append((name, names[given], names[true]))
    if not truth:
        raise LabelcleanError(f"None of the images of {dataset.name} can be read.")
    return pd.DataFrame(sorted(truth), columns=list(TRUTH_COLUMNS))
