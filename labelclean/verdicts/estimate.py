"""The noise as training needs to know it, where the papers are told the true rate and kind."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelclean.selection.ranking import best_of_each_class
from labelclean.verdicts import judge, noise
from labelclean.verdicts.scores import UNKNOWN, Scores
from labelclean.verdicts.survey import Rows, Table, describe

NOTABLE = 0.05  # the noise rate below which its kind does not matter
ANCHOR_SHARE = 0.1  # of each class
ANCHOR_PRIOR = 20  # anchors' worth of the overall rate, in each class's own


@dataclass
class Estimate:
    class_noise: NDArray[np.float64]  # the share of wrong labels within each given class
    class_shares: NDArray[np.float64]  # of the true classes
    labels: Rows  # each row's likeliest class; UNKNOWN if it has none
    asymmetric: bool  # most errors go from each class to one other


def estimate(probs: Scores, table: Table) -> Estimate:
    """`probs` are those of each class, given a row's image and label."""
    rows, classes = table.learnable, table.classes
    given, likeliest = table.labels[rows], probs.best.numpy()
    doubt = 1 - probs.values.double().numpy()[rows, 0]
    class_noise = np.bincount(given, doubt, classes) / np.bincount(given, minlength=classes).clip(1)
    shares = np.bincount(probs.classes.numpy()[rows].ravel(), probs.values.numpy()[rows].ravel(), classes) + 1e-9
    pairs, counts = np.unique((likeliest[rows] * classes + given)[likeliest[rows] != given], return_counts=True)
    commonest = np.zeros(classes)
    np.maximum.at(commonest, pairs // classes, counts)
    asymmetric = classes > 2 and doubt.mean() > NOTABLE and commonest.sum() > 0.7 * counts.sum()
    labels = np.where(probs.values.sum(1).numpy() < 0.5, UNKNOWN, likeliest)
    return Estimate(class_noise.clip(0, 1), shares / shares.sum(), labels, bool(asymmetric))


def _anchored(found: Estimate, evidence: judge.Evidence, given: Rows, classes: int) -> Estimate:
    """`found` where the classes are apart. Elsewhere, likelihood cannot tell noise from the classifier's doubt.

    The noise is then how often the labels differ from each class's surest guesses, its anchor points.
    That errs on the high side, which only costs training rows.
    """
    guess, sizes = evidence.scores.best.numpy(), np.bincount(given, minlength=classes)
    anchors = best_of_each_class(evidence.scores.margin.numpy(), guess, ANCHOR_SHARE * sizes)
    given, differs = given[anchors], (guess != given)[anchors]
    wrong, rows = (np.bincount(given, weights, classes) for weights in (differs, None))
    class_noise = (wrong + ANCHOR_PRIOR * differs.mean()) / (rows + ANCHOR_PRIOR)
    return replace(
        found,
        class_noise=evidence.apart * found.class_noise + (1 - evidence.apart) * class_noise,
        class_shares=evidence.apart * found.class_shares + (1 - evidence.apart) * sizes / sizes.sum(),
    )


def estimate_from(features: Tensor, labels: Rows, classes: int, seed: int) -> Estimate:
    """The noise by a half-trained network's features."""
    everyone, each = np.ones(len(labels), bool), np.arange(len(labels))
    table = Table(labels, classes, 0 * each, everyone, ~everyone, everyone, each.astype(np.uint64))
    truth = torch.full((len(labels),), UNKNOWN)
    evidence = judge.probe(describe(features.numpy(), None, everyone, seed), table, each, truth, seed, draws=1)
    shares = torch.bincount(torch.from_numpy(labels), minlength=classes) / len(labels)
    probs = Scores(evidence.scores.classes, noise.infer(evidence.scores, shares, truth, evidence.apart).probs)
    return _anchored(estimate(probs, table), evidence, labels, classes)
