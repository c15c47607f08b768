"""The rule that turns probabilities into keep, relabel or drop."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labelclean.verdicts.judge import Judgement
from labelclean.verdicts.scores import UNKNOWN, Scores
from labelclean.verdicts.survey import Mask, Rows, Table

CONVINCING = (0.8, 0.97)  # the probability that a new label needs, from a sure classifier to an unsure one
DOUBTED = 0.75  # rows below it that are kept for lack of evidence say so in their reason
DECISION_OF = dict.fromkeys(("mislabelled", "predicted"), "relabel") | dict.fromkeys(
    ("ambiguous", "foreign", "duplicate", "leak", "unreadable", "too_large"), "drop"
)


@dataclass
class Decisions:
    reasons: NDArray[np.object_]  # each implies its decision: DECISION_OF, else keep
    refined: Rows  # UNKNOWN for none
    clean_prob: NDArray[np.float64]
    confidence: NDArray[np.float64]
    duplicate_of: Rows  # -1 for none

    def among(self, *reasons: str) -> Mask:
        return np.isin(self.reasons, reasons)


def decide(
    judgement: Judgement, table: Table, group: Rows, cleaned: Mask, threshold: float, label_unlabelled: bool
) -> Decisions:
    """`cleaned` are the rows that may be changed. `group` is the first of each row's near-duplicates."""
    labels, labelled, everyone = table.labels, table.labelled, np.arange(len(table.labels))
    probs = judgement.probs
    # The complement of the doubt, so that the surest rows do not all round to 1.
    clean_prob = (1 - probs.values[:, 1:].double().sum(1) - judgement.foreign).clamp(0, 1).numpy()
    clean_prob = np.where(clean_prob < 0.5, probs.values[:, 0].numpy(), clean_prob)
    rivals = Scores(probs.classes, probs.values.clone())
    rivals.values.numpy()[labelled, 0] = -1
    rival, rival_prob = rivals.best.numpy(), rivals.values.amax(1).numpy()

    convincing = rival_prob >= np.interp(judgement.unsure, (0, 1), CONVINCING)
    flagged = labelled & (clean_prob < threshold) & ~judgement.unjudged.numpy()
    reasons = np.full(len(labels), "clean", object)
    reasons[judgement.unjudged.numpy() & (clean_prob < DOUBTED)] = "unjudged"
    reasons[judgement.rare.numpy()] = "rare_class"
    reasons[flagged] = "ambiguous"
    reasons[flagged & (judgement.foreign.numpy() > np.maximum(rival_prob, clean_prob))] = "foreign"
    reasons[flagged & convincing] = "mislabelled"
    reasons[flagged & ~cleaned] = "held_out"
    reasons[labels == UNKNOWN] = "unlabelled"
    if label_unlabelled and not judgement.weakness:
        # Labelling a copy would make a duplicate or a leak.
        original = table.first_copy(table.readable, merit=2 * labelled + table.tests) == everyone
        reasons[original & (labels == UNKNOWN) & convincing] = "predicted"

    duplicate_of = np.where(group == everyone, -1, group)
    for split in np.unique(np.where(table.trains, -1, table.splits)):  # all training splits count as one
        inside = labelled & (table.trains if split < 0 else table.splits == split)
        keeper = table.first_copy(inside & (labels == labels[table.first_copy(inside, merit=clean_prob)]))
        copies = inside & cleaned & (keeper != everyone)
        reasons[copies], duplicate_of[copies] = "duplicate", keeper[copies]
        kept = keeper[copies]
        duplicate_of[kept[copies[group[kept]]]] = -1  # the one that stays does not repeat one that goes
    tested = table.first_copy(table.tests)
    leaks = labelled & table.trains & (tested >= 0)
    reasons[leaks], duplicate_of[leaks] = "leak", tested[leaks]

    # A class that would lose every training image keeps one copy of each instead.
    training, leaves = labelled & table.trains, np.isin(reasons, list(DECISION_OF))
    emptied = training & (np.bincount(labels[training & ~leaves], minlength=table.classes) == 0)[labels]
    for label in np.unique(labels[emptied]):
        reasons[table.first_copy(emptied & (labels == label)) == everyone] = "rare_class"

    reasons[~table.readable] = "unreadable"
    guessed = np.isin(reasons, ("mislabelled", "predicted", "ambiguous", "foreign"))
    guessed |= np.isin(reasons, ("duplicate", "leak")) & flagged
    clean_prob = np.where(labels == UNKNOWN, np.nan, np.where(table.readable, clean_prob, 0))
    confidence = np.where(guessed, rival_prob, clean_prob)
    return Decisions(reasons, np.where(guessed, rival, labels), clean_prob, confidence, duplicate_of)
