"""The learning part of a run: from images to verdicts and a classifier. It writes only its checkpoint."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xxhash
from torch import nn

from labelclean import distributed, hardware
from labelclean.backbone import model
from labelclean.backbone.encode import Encoded, Pass
from labelclean.backbone.split import Whole, split
from labelclean.cache import Cache
from labelclean.errors import LabelcleanError
from labelclean.findings import Findings, conclude, make_table, names_of
from labelclean.progress import progress, say
from labelclean.settings import Data, Settings
from labelclean.sources import Source
from labelclean.training.checkpoint import Checkpoint
from labelclean.training.cotrain import FINAL_EPOCHS, CoTraining, Start
from labelclean.training.inputs import Inputs
from labelclean.training.plan import Plan, choose_backbone, choose_blocks, make_plan
from labelclean.verdicts import judge
from labelclean.verdicts.estimate import estimate
from labelclean.verdicts.scores import UNKNOWN, Scores
from labelclean.verdicts.survey import Table, describe, find_neighbours

LEARNS = {"all": "all of it learns", 0: "frozen", 1: "its last block learns"}


@dataclass
class Outcome:
    verdicts: pd.DataFrame
    info: dict[str, Any]
    findings: Findings
    save_model: Callable[[Path], None]


def clean(
    data: Source,
    rows: pd.DataFrame,
    train_splits: list[str],
    settings: Settings,
    device: torch.device,
    cache: Cache,
    checkpoint: Path,
    fingerprint: str,
) -> Outcome:
    """`rows` has the id, split, given_label and digest of each row of `data`."""
    hardware.reuse_freed_memory()
    torch.manual_seed(settings.seed)
    name, size = distributed.agreed(lambda: choose_backbone(settings, device))  # machines may differ
    blocks = choose_blocks(settings, device)
    backbone = model.load(name, size, settings.pretrained)
    cut = split(backbone, 1 if blocks == "all" else max(blocks, 1)) if settings.pretrained else None
    if cut and blocks != "all":
        blocks = min(blocks, cut.tuned_blocks)
    plan = make_plan(settings, blocks, int(rows.split.isin(train_splits).sum()), len(data.classes), device)
    learns = LEARNS.get(blocks, f"its last {blocks} blocks learn")
    say(f"{name} at {backbone.size} px on {device.type}, {learns}; method {settings.method}, {plan.epochs} epochs")

    kind = "pixels" if blocks == "all" else "activations" if blocks else "features"
    encoded = Pass(backbone, cut, device, cache, kind).run(data, rows.digest.tolist())
    bodies: list[nn.Module] = [Whole(backbone) if blocks == "all" or not cut else cut.tail if blocks else nn.Identity()]
    if settings.method != "ce":
        bodies.append(deepcopy(bodies[0]) if cut else Whole(model.load(name, backbone.size, pretrained=False)))
    key = f"{fingerprint}{backbone.fingerprint}{settings}{plan}{device.type}{version('labelclean')}"
    saved = Checkpoint(checkpoint, xxhash.xxh3_128_hexdigest(f"{key}{distributed.size()}".encode()))
    width = backbone.model.head_hidden_size
    verdicts, info, findings, head = learn(
        rows, data.classes, train_splits, encoded, kind, bodies, width, settings, plan, device, saved
    )
    # A local model's path would travel with the run folder's report and card.
    shown = f"local-dir:{Path(name.partition(':')[2]).name}" if name.startswith("local-dir:") else name
    chosen = {"backbone": shown, "image_size": backbone.size, "device": device.type, "training": asdict(plan)}
    info |= {"settings": settings.model_dump(exclude=set(Data.model_fields)) | chosen, "encoded": encoded.computed}
    info["job"] = saved.key
    return Outcome(verdicts, info, findings, lambda folder: backbone.save(folder, head, data.classes))


def learn(
    rows: pd.DataFrame,
    classes: list[str],
    train_splits: list[str],
    encoded: Encoded,
    kind: str,
    bodies: list[nn.Module],
    width: int,
    settings: Settings,
    plan: Plan,
    device: torch.device,
    checkpoint: Checkpoint | None,
) -> tuple[pd.DataFrame, dict[str, Any], Findings, nn.Linear]:
    """Everything after the backbone's pass. The first of the `bodies` ends as the classifier's, under the head."""
    arrays, seed = encoded.arrays, settings.seed
    rows = rows.assign(reason=pd.Series(encoded.problems, dtype=str).reindex(rows.index, fill_value=""))
    readable = (rows.reason == "").to_numpy()
    table = make_table(rows, classes, train_splits, readable, arrays.get("picture", np.zeros(len(rows), np.uint64)))
    _check_enough(table)
    truth = torch.full((len(rows),), UNKNOWN)

    start = None
    if settings.pretrained:
        with progress("Estimating the noise", 3) as advance:
            unit = distributed.agreed(lambda: describe(arrays["features"], arrays["earlier"], readable, seed))
            del arrays["earlier"]
            advance(1)
            graph, group = distributed.agreed(lambda: find_neighbours(unit, table, seed))
            advance(1)
            probed = distributed.agreed(lambda: judge.probe(unit, table, group, truth, seed))
            first = distributed.agreed(lambda: estimate(judge.judge(probed, table, group, truth).probs, table))
            start = Start(arrays["features"], graph, group, first)
            advance(1)

    inputs = Inputs(kind, arrays, device)
    with progress("Co-training", plan.epochs * len(bodies) + FINAL_EPOCHS * plan.crossed) as advance:
        training = CoTraining(bodies, width, inputs, table, start, settings, plan, advance)
        training.train(checkpoint)
        if not settings.pretrained:
            parts = training.networks[0].embeddings(inputs, np.arange(len(rows)), plan.batch_size)
            unit = describe(torch.cat([part.cpu() for _, part in parts]).numpy(), None, readable, seed)
            _, group = find_neighbours(unit, table, seed)
            probed = distributed.agreed(lambda: judge.probe(unit, table, group, truth, seed))
        pictures = torch.from_numpy(table.pictures.view(np.int64).copy())
        findings = Findings(unit, pictures, torch.from_numpy(group), training.held_out(), plan.crossed)
        verdicts, info = distributed.agreed(
            lambda: conclude(rows, classes, table, findings, probed, truth, settings, settings.evidence)
        )
        kept = np.flatnonzero(table.trains & table.labelled & (verdicts.decision != "drop").to_numpy())
        classifier = training.classifier(kept, pd.Index(classes).get_indexer(verdicts.refined_label).astype(np.intp))
        predicted = training.predict([classifier])

    verdicts["predicted_label"] = names_of(np.where(readable, predicted.best, UNKNOWN), classes)
    for name, values in training.scores.items():
        verdicts[f"score_{name}"] = pd.Series(values, training.rows)
    splits = rows.split[~table.trains & table.labelled]
    accuracy = {name: _accuracy(predicted[torch.tensor(part.index)]) for name, part in splits.groupby(splits)}
    return verdicts, info | {"history": training.history, "accuracy": accuracy}, findings, classifier.plain_head()


def _accuracy(predicted: Scores) -> dict[str, float]:
    right = predicted.ranked(5).classes == predicted.classes[:, :1]
    return {"top1": float(right[:, 0].float().mean()), "top5": float(right.any(1).float().mean())}


def _check_enough(table: Table) -> None:
    if not (table.labelled & table.trains).any():
        raise LabelcleanError("None of the training images can be read. Check that they are images, and readable.")
    if not table.learnable.any():
        raise LabelcleanError("Every training image is also in an evaluation split. Use --split to leave that one out.")
