"""Real run folders over real images, with made-up verdicts: no training and no torch."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from labelclean.runfolder import RunFolder


def make_images(root, classes=("bird", "cat", "dog"), per_class=8, splits=(), size=32, seed=0, suffix=".png"):
    """Write root/[split/]class/000.png and so on, each class around a colour of its own. Returns the root."""
    rng = np.random.default_rng(seed)
    for name in classes:
        colour = rng.integers(40, 216, 3)
        for split in splits or [""]:
            folder = Path(root, split, name)
            folder.mkdir(parents=True, exist_ok=True)
            for number in range(per_class):
                pixels = (colour + rng.integers(-40, 40, (size, size, 3))).astype(np.uint8)
                Image.fromarray(pixels).save(folder / f"{number:03}{suffix}")
    return Path(root)


def make_verdicts(ids, given, classes, splits=None, digests=None, seed=0, relabel=0.2, drop=0.1):
    """Verdicts that relabel and drop these shares of the labelled training rows. `given` is "" where unlabelled."""
    rng = np.random.default_rng(seed)
    count = len(ids)
    names = np.array(classes, dtype=object)
    given = np.array(given, dtype=object)
    splits = np.array(["train"] * count if splits is None else splits, dtype=object)
    digests = np.array([f"{row:032x}" for row in range(count)] if digests is None else digests, dtype=object)
    labels = pd.Index(names).get_indexer(given)
    other = (labels + rng.integers(1, max(len(names), 2), count)) % len(names)

    judged = rng.permutation(np.flatnonzero((labels >= 0) & (splits == "train") & (digests != "")))
    relabelled, dropped, _ = np.split(judged, np.round(np.cumsum([relabel, drop]) * len(judged)).astype(int))
    decision, reason = np.full(count, "keep", dtype=object), np.full(count, "clean", dtype=object)
    best, clean_prob = np.where(labels < 0, other, labels), rng.uniform(0.6, 1, count)
    for rows, word, why in ((relabelled, "relabel", "mislabelled"), (dropped, "drop", "ambiguous")):
        decision[rows], reason[rows], best[rows] = word, why, other[rows]
        clean_prob[rows] = rng.uniform(0, 0.4, len(rows))
    reason[labels < 0], clean_prob[labels < 0] = "unlabelled", np.nan
    unread = digests == ""
    decision[unread], reason[unread], clean_prob[unread] = "drop", "unreadable", 0
    top = np.where(np.isnan(clean_prob), 0.7, np.maximum(clean_prob, 0.95 - clean_prob))

    columns = {
        "id": ids,
        "split": splits,
        "given_label": given,
        "refined_label": np.where((labels < 0) | unread, given, names[best]),
        "decision": decision,
        "clean_prob": clean_prob,
        "confidence": np.where((labels < 0) | unread, clean_prob, top),
        "predicted_label": np.where(unread, "", names[best]),
        "reason": reason,
        "duplicate_of": "",
        "digest": digests,
    }
    for rank, share in enumerate((top, (1 - top) * 0.7, (1 - top) * 0.2)):
        shown = ~unread & (rank < len(names))
        columns[f"top{rank + 1}_label"] = np.where(shown, names[(best + rank) % len(names)], "")
        columns[f"top{rank + 1}_prob"] = np.where(shown, share, 0)
    return pd.DataFrame(columns | {"score_loss": rng.random(count)})


def make_info(classes, **changes):
    return {
        "name": "pets",
        "source": {},
        "fingerprint": "0" * 32,
        "classes": list(classes),
        "train_splits": ["train"],
        "cleaned_splits": ["train"],
        "settings": {"backbone": "resnet18", "image_size": 32, "method": "fused", "effort": "quick", "seed": 0},
        "versions": {"labelclean": "0.1.0"},
        "estimated_noise": 0.3,
        "notes": [],
        "skipped": {},
        "history": [
            {"epoch": epoch, "loss": 1 / epoch, "clean_share": 0.7, "agreement": 1 - 0.3 / epoch} for epoch in (1, 2, 3)
        ],
        "accuracy": {},
        "seconds": 1.0,
    } | changes


def make_run(source, run_dir, seed=0, relabel=0.2, drop=0.1, change=None, **options):
    """Publish a run over a Source, or anything that open_source takes. `change(verdicts)` may alter them in place."""
    from labelclean import images, sources

    if not isinstance(source, sources.Source):
        source = sources.open_source(source, keep_in=Path(run_dir), **options)
    given = [source.classes[label] if label >= 0 else "" for label in source.labels]
    digests = ["" if data is None else images.digest(data) for data in source.read(range(len(source)))]
    verdicts = make_verdicts(source.ids, given, source.classes, source.splits, digests, seed, relabel, drop)
    if change:
        change(verdicts)
    run = RunFolder(run_dir)
    run.publish(verdicts, make_info(source.classes, name=source.name, source=source.spec, skipped=source.skipped))
    return run


def make_bare_run(run_dir, classes=("bird", "cat", "dog"), rows=30, seed=0, ids=None):
    """A run without images, for what needs only the verdicts. Row i is given class i modulo their number."""
    ids = ids or [f"train/{row}" for row in range(rows)]
    given = [classes[row % len(classes)] for row in range(len(ids))]
    run = RunFolder(run_dir)
    run.publish(make_verdicts(ids, given, classes, seed=seed), make_info(classes))
    return run


def edit_manifest(run, changes):
    """Type into manifest.csv as a person would: `changes` is {id: {column: text}}."""
    table = pd.read_csv(run.manifest_path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    for id_, cells in changes.items():
        row = table.id.isin([id_, f"'{id_}"])
        assert row.sum() == 1, id_
        for column, text in cells.items():
            table.loc[row, column] = text
    table.to_csv(run.manifest_path, index=False, encoding="utf-8-sig")
