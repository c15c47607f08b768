"""Where the evidence is too weak to act on. A noise model finds noise in anything that a classifier gets wrong."""

from dataclasses import dataclass

import torch
from torch import Tensor

from labelclean.verdicts.scores import Scores

ABOVE_CHANCE = 3.5  # standard errors by which the classifier must agree with the labels
EXPLAINED = 0.65  # of a weak classifier's disagreement with the labels, the share that must look like noise
OVERSHOOT = 1.25  # times a probe's disagreement with the labels: the most noise that networks may claim
PAIR_TIES = 0.2  # the share of a class's rows that may be near ties with one other class


@dataclass
class Guesses:
    """Held-out guesses that were learnt from the given labels alone. Later ones would partly confirm themselves."""

    guess: Tensor
    given: Tensor


def near_chance(first: Guesses, classes: int) -> bool:
    """A test of Cohen's kappa against 0."""
    count = len(first.given)
    guessed, given = (
        torch.bincount(labels, minlength=classes).double() / count for labels in (first.guess, first.given)
    )
    chance = guessed @ given
    variance = (chance + chance**2 - (guessed * given) @ (guessed + given)).clamp_min(1e-12) / count
    return bool((first.guess == first.given).double().mean() - chance <= ABOVE_CHANCE * variance.sqrt())


def too_weak(scores: Scores, clean_prob: Tensor, unsure: float) -> bool:
    """Whether the noise that was found could be the confident mistakes of a classifier that is often `unsure`."""
    disagreement = (scores.best != scores.classes[:, 0]).float().mean()
    return bool(unsure > 0.1 and 1 - clean_prob.mean() < EXPLAINED * unsure * disagreement)


def overclaims(clean_prob: Tensor, witness: Guesses) -> bool:
    """Whether more noise was found than there can be. Held-out guesses differ from nearly every wrong label.

    A half-trained network is sure of its mistakes, and makes them by whole classes, just as label errors come.
    """
    differs = (witness.guess != witness.given).float()
    return bool(
        1 - clean_prob.mean() > OVERSHOOT * differs.mean() + 2 * differs.std(correction=0) / len(differs) ** 0.5
    )


def blind(scores: Scores, first: Guesses, one: Tensor, other: Tensor, classes: int) -> Tensor:
    """For each pair of classes, whether the training rows' `scores` fail to tell the two apart."""
    best, runner_up = scores.ranked(2).classes.T
    labelled = (first.guess * classes + first.given).sort().values
    tied = (best * classes + runner_up)[scores.near_tie].sort().values
    predicted = torch.bincount(best, minlength=classes)

    def count(keys: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return (
            torch.searchsorted(keys, a * classes + b, right=True) - torch.searchsorted(keys, a * classes + b)
        ).float()

    crossed, variance, ties = torch.zeros(len(one)), torch.zeros(len(one)), torch.ones(len(one))
    for a, b in ((one, other), (other, one)):
        rows = (count(labelled, a, a) + count(labelled, a, b)).clamp_min(1e-6)
        crossed += count(labelled, a, b) / rows
        variance += 0.25 / rows
        ties = ties.minimum(count(tied, a, b) / predicted[a].clamp_min(1))
    # If the labels of the two have nothing to do with the guesses, the crossed shares add up to 1. They must fall
    # short of that by three standard errors or, in classes too small for so much, by two and by a half.
    error = variance.sqrt()
    return (1 - crossed < (3 * error).clamp_max(0.5).maximum(2 * error)) | (ties > PAIR_TIES)
