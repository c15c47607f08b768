"""Time the way from features to a manifest on made-up rows, and report peak memory and quality.

python recipes/scale.py --rows 100000 --classes 1000
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch
from torch import nn

from labelclean import hardware
from labelclean.backbone.encode import Encoded
from labelclean.cleaning import learn
from labelclean.planting import noisy_labels
from labelclean.runfolder import RunFolder
from labelclean.settings import make_settings
from labelclean.training.plan import make_plan

WIDTH = 384  # as DINOv2-small's
APART = 0.4  # the spread of the class centres, where that of the rows around them is 1


@click.command(help=__doc__)
@click.option("--rows", default=100_000, show_default=True)
@click.option("--classes", default=1000, show_default=True)
@click.option("--rate", default=0.2, show_default=True, help="Of symmetric noise.")
@click.option("--seed", default=0, show_default=True)
def main(rows: int, classes: int, rate: float, seed: int) -> None:
    rng = np.random.default_rng(seed)
    true = rng.integers(classes, size=rows)
    given = noisy_labels(true, classes, rate, seed)
    features = rng.standard_normal((rows, WIDTH), np.float32)
    for label, centre in enumerate(APART * rng.standard_normal((classes, WIDTH), np.float32)):
        features[true == label] += centre
    arrays = {"features": features, "earlier": np.empty((rows, 0)), "picture": np.arange(rows, dtype=np.uint64)}
    names = [f"class{label}" for label in range(classes)]
    ids = [f"train/{row}" for row in range(rows)]
    table = pd.DataFrame({"id": ids, "split": "train", "given_label": np.array(names)[given], "digest": ids})
    settings, device = make_settings(effort="quick", seed=seed), torch.device("cpu")
    plan = make_plan(settings, 0, rows, classes, device)

    hardware.reuse_freed_memory()
    started = time.perf_counter()
    bodies: list[nn.Module] = [nn.Identity(), nn.Identity()]
    verdicts, info, *_ = learn(
        table, names, ["train"], Encoded(arrays, {}), "features", bodies, WIDTH, settings, plan, device, None
    )
    with tempfile.TemporaryDirectory() as folder:
        RunFolder(Path(folder)).publish(verdicts, info | {"classes": names})
    seconds = time.perf_counter() - started

    flagged, wrong = (verdicts.decision != "keep").to_numpy(), given != true
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    f1 = 200 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum())
    print(f"{rows:,} rows, {classes:,} classes: {seconds:.0f} s, {peak / 1e9:.1f} GB at the peak, F1 {f1:.1f}")
    print(verdicts.reason.value_counts().to_dict(), *info["notes"])


if __name__ == "__main__":
    main()
