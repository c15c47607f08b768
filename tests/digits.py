"""Real images with planted errors, and a real backbone at a size that keeps tests quick."""

import numpy as np
import pandas as pd
from PIL import Image

NAMES = ("zero", "one", "two", "three")
SMALL = {"backbone": "vit_small_patch14_dinov2.lvd142m", "image_size": 112}
FLAGS = ["--backbone", SMALL["backbone"], "--image-size", str(SMALL["image_size"])]


def write_digits(root, train=241, test=40, wrong_every=7):
    """Returns the true label by id."""
    from sklearn.datasets import load_digits

    digits, truth = load_digits(n_class=len(NAMES)), {}
    for number in range(train + test):
        true = digits.target[number]
        planted = bool(wrong_every) and number < train and number % wrong_every == 0
        given = NAMES[(true + planted * (1 + number % 3)) % len(NAMES)]
        name = f"{'train' if number < train else 'test'}/{given}/{number:03}.png"
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        ink = Image.fromarray(np.uint8(255 - digits.images[number] * 255 / 16))
        ink.resize((32, 32), Image.Resampling.BICUBIC).save(root / name)
        truth[name] = NAMES[true]
    return pd.Series(truth)


def f1(result, truth):
    rows = result.manifest.set_index("id").query("split == 'train'")
    wrong, flagged = rows.given_label != truth[rows.index], rows.decision != "keep"
    return 2 * (wrong & flagged).sum() / (wrong.sum() + flagged.sum())
