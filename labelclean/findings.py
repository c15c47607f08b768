"""What a run found out about its rows, kept so that they can be judged again without images or training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from labelclean.errors import LabelcleanError, some
from labelclean.files import atomic
from labelclean.settings import Evidence, Judging
from labelclean.verdicts import judge
from labelclean.verdicts.decide import DECISION_OF, DOUBTED, decide
from labelclean.verdicts.scores import UNKNOWN, Scores
from labelclean.verdicts.survey import Mask, Rows, Table

EVIDENCE = "evidence.safetensors"
ADVICE = "Try a larger --backbone or --image-size, or --effort thorough."
WEAKNESS = {
    "chance": f"The classifier does no better than chance, so all labels stay. They may be too few or random. {ADVICE}",
    "untrained": "The networks have not finished learning, so all labels stay. Try a higher --set training.epochs=N.",
    "weak": f"The classifier is too often unsure to tell wrong labels from its mistakes, so all labels stay. {ADVICE}",
}


@dataclass
class Findings:
    unit: Tensor  # each row's description
    pictures: Tensor  # equal for exact copies
    group: Tensor  # the first of each row's near-duplicates
    networks: Scores  # their probabilities
    crossed: bool  # whether those are held out

    def save(self, folder: Path, job: str) -> None:
        tensors = {"unit": self.unit, "pictures": self.pictures, "group": self.group}
        tensors |= {"classes": self.networks.classes.int(), "probs": self.networks.values}
        with atomic(folder / EVIDENCE) as temporary:
            temporary.write_bytes(save(tensors, {"job": job, "crossed": str(self.crossed)}))

    @classmethod
    def load(cls, folder: Path, job: str) -> "Findings":
        try:
            with safe_open(folder / EVIDENCE, "pt") as file:
                get, about = file.get_tensor, file.metadata() or {}
                if about.get("job") == job:
                    networks = Scores(get("classes").long(), get("probs"))
                    return cls(get("unit"), get("pictures"), get("group"), networks, about.get("crossed") == "True")
        except (SafetensorError, FileNotFoundError):
            pass
        raise LabelcleanError(
            f"{folder / EVIDENCE} is missing, damaged or from another run. "
            "Repeat `labelclean run` into this folder: your edits are kept."
        )


def make_table(rows: pd.DataFrame, classes: list[str], train_splits: list[str], readable: Mask, pictures: Any) -> Table:
    labels = pd.Index(classes).get_indexer(rows.given_label).astype(np.intp)
    trains = rows.split.isin(train_splits).to_numpy()
    tests = ~trains & ((labels >= 0) | rows.split.isin(["validation", "test"]).to_numpy())
    return Table(labels, len(classes), pd.factorize(rows.split)[0], trains, tests, readable, np.asarray(pictures))


def names_of(labels: Rows, classes: list[str]) -> Any:
    return np.array([*classes, ""], object)[labels]  # UNKNOWN, being -1, picks the empty name


def conclude(
    rows: pd.DataFrame,
    classes: list[str],
    table: Table,
    findings: Findings,
    probed: judge.Evidence,
    truth: Tensor,
    judging: Judging,
    using: Evidence,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """`rows` with their verdicts, and the entries of run.json that follow from them."""
    # Only the probe can learn from an audit. Networks that learnt a row's label would drown it out by agreeing.
    if not using.probe or not (findings.crossed or (truth != UNKNOWN).any()):
        evidence = judge.networks_alone(probed if using.probe else None, findings.networks, table)
    elif findings.crossed and using.networks:
        evidence = judge.with_networks(probed, findings.networks, table)
    else:
        evidence = probed
    group = findings.group.numpy()
    judgement = judge.judge(evidence, table, group, truth, using.calibration)
    cleaned = table.trains | rows.split.isin(judging.clean_splits).to_numpy()
    made = decide(judgement, table, group, cleaned, judging.threshold, judging.label_unlabelled)
    reasons = pd.Series(made.reasons, dtype=str).where(table.readable, rows.reason)
    verdicts = rows.assign(
        refined_label=names_of(made.refined, classes),
        decision=reasons.map(DECISION_OF).fillna("keep"),
        clean_prob=made.clean_prob,
        confidence=made.confidence,
        reason=reasons,
        duplicate_of=names_of(made.duplicate_of, rows.id.tolist()),
    )
    likeliest = judgement.probs.ranked(3)
    for place in range(3):
        listed = table.readable & (place < len(classes))
        at = min(place, len(classes) - 1)
        verdicts[f"top{place + 1}_label"] = names_of(np.where(listed, likeliest.classes[:, at], -1), classes)
        verdicts[f"top{place + 1}_prob"] = np.where(listed, likeliest.values[:, at], 0)

    notes = [WEAKNESS[judgement.weakness]] if judgement.weakness else []
    if pairs := [f"{classes[a]!r} from {classes[b]!r}" for a, b in judgement.blind_pairs]:
        notes.append(f"The backbone cannot tell {some(pairs, show=str)}, so labels between them stay. {ADVICE}")
    if alike := [classes[label] for label in judgement.alike_classes]:
        notes.append(f"Much of {some(alike)} is near-duplicates, which the rest cannot judge, so their labels stay.")
    if rare := verdicts.given_label[reasons == "rare_class"].unique().tolist():
        notes.append(f"Too few images to judge {some(rare)}, so their labels stay.")
    judged = table.learnable & ~(judgement.unjudged.numpy() & (made.clean_prob < DOUBTED))
    noise = None if judgement.weakness or not judged.any() else float(1 - made.clean_prob[judged].mean())
    return verdicts, {"estimated_noise": noise, "notes": notes, "cleaned_splits": rows.split[cleaned].unique().tolist()}
