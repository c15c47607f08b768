"""A kernel classifier on frozen features that scores each row without having learnt its label.

It is ridge regression, so leaving a row out is a formula rather than another fit. It learns first from the
given labels and then, for a few rounds, from the labels as the noise model corrects them.
"""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize, one_hot

from labelclean.verdicts import noise
from labelclean.verdicts.scores import CHUNK, UNKNOWN, Scores, join, shortlist

PENALTIES = (0.03, 0.1, 0.3, 1, 3, 10, 30)
ROUNDS = 4
TARGET_SHARPENING = 1.5
LANDMARKS = (1024, 2048)  # the least and the most; between them, four for each class


def _kernel(unit: Tensor, landmarks: Tensor) -> Tensor:
    return torch.cat([(part.float() @ landmarks.T).sub_(1).exp_() for part in unit.split(CHUNK)])


class Probe:
    """`unit` are features of length 1. `truth` is the class that a person has settled, or UNKNOWN."""

    def __init__(self, unit: Tensor, given: Tensor, truth: Tensor, classes: int, seed: int) -> None:
        count = len(unit)
        self.given, self.shares = given, torch.bincount(given, minlength=classes) / count
        self.order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
        self._place(unit, min(max(LANDMARKS[0], 4 * classes), LANDMARKS[1]))
        self._learn(Scores(torch.where(truth == UNKNOWN, given, truth)[:, None], torch.ones(count, 1)))
        point = None
        for step in range(ROUNDS):
            chunks = torch.arange(count).split(CHUNK)
            scores = join([shortlist(self._left_out(rows), given[rows], truth[rows]) for rows in chunks])
            if step == 0:  # later rounds learn from their own output, and so look surer than they are
                self.first_guess, self.apart = scores.best, noise.separation(scores, classes)
            belief = noise.infer(scores, self.shares, truth, self.apart, point)
            point = belief.point if step else None  # the first scores are on another scale
            best = Scores(scores.classes, belief.probs).ranked(3)
            self._learn(
                Scores(best.classes, normalize(best.values**TARGET_SHARPENING, 1) * (1 - belief.foreign[:, None]))
            )

    def scores(self, unit: Tensor, twin: Tensor) -> Tensor:
        """[rows, classes] for any rows. Where `twin` names a learnt row, it is as if that had been left out."""
        coordinates = (_kernel(unit, self.landmarks) - self.centre) @ self.rotation
        values = self._fitted(coordinates)
        rows = (twin >= 0).nonzero()[:, 0]
        theirs = self.coordinates[twin[rows]]
        influence = (coordinates[rows] * theirs) @ self.dampings[self.choice] + 1 / len(self.given)
        values[rows] += influence[:, None] * self._misfit(twin[rows])
        return values

    def _place(self, unit: Tensor, size: int) -> None:
        """Give the rows Nyström coordinates that are orthogonal over them, so that every penalty is one scaling."""
        self.landmarks = unit[self.order[:size]].float()
        if len(unit) > size > LANDMARKS[0]:  # among so many classes, a random draw would leave some without any
            sums = torch.zeros(len(self.shares), unit.shape[1]).index_add_(0, self.given, unit.float())
            largest = self.shares.topk(min(size, int(self.shares.count_nonzero()))).indices
            self.landmarks[: len(largest)] = normalize(sums[largest])
        if len(unit) > size:  # one step of k-means, so that few rows have a landmark to themselves
            nearest = _kernel(unit, self.landmarks).argmax(1)
            self.landmarks = normalize((1e-3 * self.landmarks).index_add_(0, nearest, unit.float()))
        values = _kernel(unit, self.landmarks)
        self.centre = values.mean(0)
        identity = torch.eye(len(self.landmarks))
        root = torch.linalg.cholesky(_kernel(self.landmarks, self.landmarks) + 1e-2 * identity)
        whiten = torch.linalg.solve_triangular(root, identity, upper=False).T
        values = values.sub_(self.centre) @ whiten
        spread, axes = torch.linalg.eigh(values.T @ values + identity)  # shifted: a singular matrix converges badly
        self.coordinates, self.rotation = values @ axes, whiten @ axes
        self.dampings = 1 / ((spread - 1).clamp_min(0) + torch.tensor(PENALTIES)[:, None])
        self.leverages = (self.dampings @ self.coordinates.square().T + 1 / len(unit)).clamp_max(0.999)

    def _learn(self, targets: Scores) -> None:
        self.targets, classes = targets, len(self.shares)
        self.offset = torch.bincount(targets.classes.flatten(), targets.values.flatten(), classes) / len(self.given)
        self.sums = torch.zeros(classes, self.coordinates.shape[1])
        for column, value in zip(targets.classes.T, targets.values.T, strict=True):
            self.sums.index_add_(0, column, self.coordinates * value[:, None])
        # The penalty is chosen on the given labels: corrected ones would favour whichever penalty made them.
        tried, fits = self.order[:CHUNK], []
        wanted = (one_hot(self.given[tried], classes) - self.shares).flatten()
        for self.choice in range(len(PENALTIES)):
            fits.append(cosine_similarity((self._left_out(tried) - self.offset).flatten(), wanted, 0))
        self.choice = int(torch.stack(fits).argmax())

    def _fitted(self, coordinates: Tensor) -> Tensor:
        return coordinates @ (self.sums * self.dampings[self.choice]).T + self.offset

    def _misfit(self, rows: Tensor) -> Tensor:
        """The score of learnt rows when each is left out, less its target."""
        targets = self.targets[rows]
        error = self._fitted(self.coordinates[rows]).scatter_add_(1, targets.classes, -targets.values)
        return error / (1 - self.leverages[self.choice, rows, None])

    def _left_out(self, rows: Tensor) -> Tensor:
        return self._misfit(rows).scatter_add_(1, self.targets.classes[rows], self.targets.values[rows])
