"""`labelclean.predict`: a run's classifier on new images."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from labelclean import hardware, images
from labelclean.backbone import model
from labelclean.backbone.encode import in_parallel
from labelclean.errors import LabelcleanError
from labelclean.progress import progress
from labelclean.runfolder import RunFolder
from labelclean.sources import list_images

BATCH = 8


def predict(run: str | Path, paths: str | Path | Sequence[str | Path], *, device: str | None = None) -> pd.DataFrame:
    """A row for each image in `paths`: path, predicted_label, confidence, and the reason if it cannot be read."""
    folder, chosen = RunFolder.open(run), hardware.choose_device(device)
    files = list_images([Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)])
    # timm would fall back on a pickle, and this folder may be anyone's.
    if not (folder.model_path / "model.safetensors").is_file():
        raise LabelcleanError(
            f"{folder.model_path} has no model.safetensors. Repeat `labelclean run` into this folder."
        )
    hardware.reuse_freed_memory()
    network = model.create(f"local-dir:{folder.model_path}", pretrained=True).to(chosen)
    classes = json.loads((folder.model_path / "config.json").read_bytes())["label_names"]
    backbone = model.Backbone(network, network.pretrained_cfg["input_size"][-1])
    normalise = model.Normalise(backbone.config).to(chosen)

    @torch.inference_mode()
    def work(batch: list[Path]) -> list[tuple[str, str, float, str]]:
        pixels, reasons = np.zeros((len(batch), 3, backbone.size, backbone.size), np.uint8), [""] * len(batch)
        for at, path in enumerate(batch):
            try:
                pixels[at] = backbone.pixels(path.read_bytes())
            except (images.BadImage, OSError) as error:
                reasons[at] = getattr(error, "reason", "unreadable")
        with hardware.turn(chosen), hardware.autocast(chosen):
            probs, labels = network(normalise(torch.from_numpy(pixels).to(chosen))).float().softmax(1).cpu().max(1)
        return [
            (str(path), "", np.nan, reason) if reason else (str(path), classes[label], prob, "")
            for path, label, prob, reason in zip(batch, labels.tolist(), probs.tolist(), reasons, strict=True)
        ]

    rows = []
    with progress("Predicting", len(files)) as advance:
        for done in in_parallel(work, (files[at : at + BATCH] for at in range(0, len(files), BATCH))):
            rows += done
            advance(len(done))
    return pd.DataFrame(rows, columns=["path", "predicted_label", "confidence", "reason"])
