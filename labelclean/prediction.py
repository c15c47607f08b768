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
from labelclean.backbone.fast import fastest_encoder
from labelclean.backbone.split import split
from labelclean.errors import LabelcleanError
from labelclean.progress import progress
from labelclean.runfolder import RunFolder
from labelclean.sources import list_images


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
    network = model.create(f"local-dir:{folder.model_path}", pretrained=True)
    classes = json.loads((folder.model_path / "config.json").read_bytes())["label_names"]
    backbone = model.Backbone(network, network.pretrained_cfg["input_size"][-1])
    encoder, size = fastest_encoder(split(backbone, 1), backbone.size, chosen), backbone.batch_size(chosen)

    @torch.inference_mode()
    def work(batch: list[Path]) -> list[tuple[str, str, float, str]]:
        pixels, reasons = np.zeros((len(batch), 3, backbone.size, backbone.size), np.uint8), [""] * len(batch)
        for at, path in enumerate(batch):
            try:
                pixels[at] = backbone.pixels(path.read_bytes())
            except (images.BadImage, OSError) as error:
                reasons[at] = getattr(error, "reason", "unreadable")
        with hardware.turn(chosen):
            features = encoder(torch.from_numpy(pixels).to(chosen))[0].float().cpu()
        probs, labels = backbone.classify(features).softmax(1).max(1)
        return [
            (str(path), "", np.nan, reason) if reason else (str(path), classes[label], prob, "")
            for path, label, prob, reason in zip(batch, labels.tolist(), probs.tolist(), reasons, strict=True)
        ]

    rows = []
    with progress("Predicting", len(files)) as advance:
        for done in in_parallel(work, (files[at : at + size] for at in range(0, len(files), size))):
            rows += done
            advance(len(done))
    return pd.DataFrame(rows, columns=["path", "predicted_label", "confidence", "reason"])
