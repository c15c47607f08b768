"""The settings that follow from the data and the device."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from labelclean import hardware
from labelclean.settings import Settings

SMALL, BASE = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"
REDUCED_SIZE = 168  # half of DINOv2-base's cost at 224 px, and still fewer mistakes than DINOv2-small makes there
# Bytes of a GPU for each row of a batch, estimated for DINOv2-base. A step holds up to six views of each.
ROOM_WHOLE, ROOM_TAIL = 1e9, 2e8
STEPS_PER_EPOCH = 40  # small datasets get smaller batches, to take about this many


@dataclass(frozen=True)
class Plan:
    """`settings.Training` with nothing left open."""

    tuned_blocks: int | Literal["all"]
    epochs: int
    warmup_epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    decay_every: int | None
    augmentation: Literal["weak", "cifar10", "imagenet"]
    flip: bool
    mixup_alpha: float
    sharpening: float
    unlabelled_weight: float
    ramp_epochs: int
    prior_weight: float
    contrastive_weight: float
    confidence_penalty: bool | None  # None: as the estimated noise suggests
    crossed: bool  # each network learns one half of the rows, and judges the other


def choose_backbone(settings: Settings, device: torch.device) -> tuple[str, int | None]:
    """Its name and image size: the best that runs about as fast here as DINOv2-small does in float32."""
    size = settings.image_size
    if settings.backbone or not settings.pretrained:
        return settings.backbone or "resnet18", size
    if settings.effort != "quick" and device.type == "cuda":
        return BASE, size
    if settings.effort == "standard" and hardware.int8_range(device):
        return BASE, size or (None if hardware.fast_dtype(device) == torch.bfloat16 else REDUCED_SIZE)
    return SMALL, size


def choose_blocks(settings: Settings, device: torch.device) -> int | Literal["all"]:
    if settings.training.tuned_blocks is not None:
        return settings.training.tuned_blocks
    if settings.effort == "thorough" or not settings.pretrained:
        return "all"
    return 0 if settings.effort == "quick" else 1 if device.type == "cpu" else 3


def make_plan(
    settings: Settings, tuned_blocks: int | Literal["all"], rows: int, classes: int, device: torch.device
) -> Plan:
    crossed, whole = settings.crossed, tuned_blocks == "all"
    if not settings.pretrained:
        epochs, warmup, rate = {"quick": 15, "standard": 60, "thorough": 350}[settings.effort], 10, 0.04
    elif whole:
        epochs, warmup, rate = 12, 2, 2e-5
    else:
        epochs, warmup, rate = 4 if crossed else 8, 2, 5e-5
    epochs = settings.training.epochs or epochs
    largest = 64 if whole else 128 if tuned_blocks else 256 if rows < 200_000 else 1024
    if tuned_blocks and settings.pretrained and device.type != "cpu":
        largest = min(largest, max(4, int(hardware.memory(device) / (ROOM_WHOLE if whole else ROOM_TAIL))))
    batch_size = int(np.clip(rows // (1 + crossed) // STEPS_PER_EPOCH, min(32, largest), largest))
    chosen = {
        "epochs": epochs,
        "warmup_epochs": 0 if crossed else min(warmup, max(1, epochs // 3)),  # crossed networks start from the probe
        "batch_size": batch_size,
        "optimizer": "adamw" if settings.pretrained else "sgd",
        "learning_rate": rate,
        "mixup_alpha": 0.5 if settings.pretrained else 4.0,
        "unlabelled_weight": 30.0,
        # A small batch cannot match the shares of many classes, except by making every prediction unsure.
        "prior_weight": 1.0 if not settings.pretrained or 2 * classes <= batch_size else 0.0,
        "contrastive_weight": 0.025 if settings.method in ("tssd", "adaptive", "unicon") else 0.0,
        "confidence_penalty": None,
        "decay_every": None,
    }
    values: dict[str, Any] = chosen | settings.training.model_dump(exclude_none=True) | {"tuned_blocks": tuned_blocks}
    if settings.method == "ce":
        values |= {"warmup_epochs": epochs, "confidence_penalty": False}
    return Plan(crossed=crossed, **values)
