"""The whole job on images that come with scikit-learn: handwritten digits (Alpaydin and Kaynak, UCI, CC BY 4.0)."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits

from labelclean.pipeline import run
from labelclean.planting import noisy_labels
from labelclean.progress import say
from labelclean.result import Result
from labelclean.training.plan import SMALL

IMAGES = 1000
RATE = 0.2
SIZE = 112  # enough for digits of 8 x 8 pixels, at a quarter of the usual cost


def demo(output: str | Path) -> tuple[Result, str]:
    """Write `output`/images with planted errors, clean it into `output`/run, and say how that went."""
    digits, folder = load_digits(), Path(output)
    true = digits.target[:IMAGES]
    given = noisy_labels(true, 10, RATE)
    ids = [f"{label}/{number:04d}.png" for number, label in enumerate(given)]
    for name, ink in zip(ids, digits.images, strict=False):
        path = folder / "images" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 - ink * 255 / 16)).resize((32, 32), Image.Resampling.BICUBIC).save(path)
    wrong = given != true
    say(f"Wrote {IMAGES:,} digits to {folder / 'images'}, {wrong.sum()} of them in the wrong folder")

    result = run(folder / "images", folder / "run", backbone=SMALL, image_size=SIZE)
    rows: pd.DataFrame = result.manifest.set_index("id").loc[ids]
    flagged = (rows.decision != "keep").to_numpy()
    fixed = (rows.decision == "relabel").to_numpy() & (rows.refined_label.to_numpy() == true.astype(str))
    caught = f"Caught {(flagged & wrong).sum()} of the {wrong.sum()} planted errors, and corrected {fixed.sum()}."
    return result, f"{caught} Flagged {(flagged & ~wrong).sum()} of the {(~wrong).sum()} right labels."
