"""Clean an image folder with cleanlab, as a careful user of it would, and write the verdicts as a CSV file.

    python recipes/cleanlab_baseline.py IMAGES VERDICTS.csv

IMAGES holds <split>/<class>/<image>. A frozen timm backbone embeds the images in float32. Logistic regression, with
the penalty that does best on held-out rows, gives five-fold out-of-sample probabilities. cleanlab picks the label
issues from those, and each takes its most probable class. A last model, fitted to the other training rows, predicts
the evaluation splits. This script uses nothing of labelclean.
"""

import os
from pathlib import Path

import click
import numpy as np
import pandas as pd
import timm
import torch
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

INVERSE_PENALTIES = (1, 10, 100)
FOLDS = 5


def load_backbone(name: str, size: int) -> torch.nn.Module:
    try:
        return timm.create_model(name, pretrained=True, num_classes=0, img_size=size)
    except TypeError:  # a convolutional network takes any size, and has no such argument
        return timm.create_model(name, pretrained=True, num_classes=0)


@torch.inference_mode()
def embed(folder: ImageFolder, model: torch.nn.Module) -> np.ndarray:
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model.eval().to(device)
    batches = DataLoader(folder, batch_size=64, num_workers=(os.cpu_count() or 1) // 2)
    return normalize(np.concatenate([model(pixels.to(device)).cpu().numpy() for pixels, _ in batches]))


def classifier(inverse_penalty: float) -> LogisticRegression:
    return LogisticRegression(C=inverse_penalty, max_iter=300)


def judge(ids: pd.Series, features: np.ndarray) -> pd.DataFrame:
    parts = ids.str.split("/")
    given, training = parts.str[1].to_numpy(object), (parts.str[0] == "train").to_numpy()
    classes, labels = np.unique(given[training], return_inverse=True)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    held_out = {
        c: cross_val_predict(classifier(c), features[training], labels, cv=folds, method="predict_proba")
        for c in INVERSE_PENALTIES
    }
    best = min(held_out, key=lambda c: log_loss(labels, held_out[c]))
    issue = np.zeros(len(ids), bool)
    issue[training] = find_label_issues(labels, held_out[best])

    final = classifier(best).fit(features[training & ~issue], given[training & ~issue])
    probs = pd.DataFrame(final.predict_proba(features), columns=final.classes_)
    probs = probs.reindex(columns=np.unique(given), fill_value=0).astype(float)
    probs.loc[training, classes] = held_out[best]
    predicted = probs.idxmax(axis=1)
    columns = {
        "id": ids,
        "given_label": given,
        "refined_label": predicted.where(issue, given),
        "decision": np.where(issue, "relabel", "keep"),
        "clean_prob": probs.to_numpy()[np.arange(len(ids)), probs.columns.get_indexer(given)],
        "predicted_label": predicted,
    }
    return pd.DataFrame(columns)


@click.command(help=__doc__)
@click.argument("images", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("verdicts", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--backbone", default="vit_small_patch14_dinov2.lvd142m", show_default=True)
@click.option("--image-size", default=224, show_default=True)
@click.option("--download-only", is_flag=True, help="Fetch the backbone's weights and stop.")
def main(images: Path, verdicts: Path, backbone: str, image_size: int, download_only: bool) -> None:
    model = load_backbone(backbone, image_size)
    if download_only:
        return
    config = timm.data.resolve_model_data_config(model)
    config.update(input_size=(3, image_size, image_size), crop_pct=1.0)
    folder = ImageFolder(images, timm.data.create_transform(**config))
    ids = pd.Series([Path(path).relative_to(images).as_posix() for path, _ in folder.samples])
    judge(ids, embed(folder, model)).to_csv(verdicts, index=False, encoding="utf-8")


if __name__ == "__main__":
    main()
