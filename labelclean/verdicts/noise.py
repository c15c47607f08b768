"""How labels go wrong in this dataset, fitted without truth, and what that makes of each row.

    P(given | image) = sum over classes of  P(class | image) * P(given | class, image)

The first factor comes from held-out scores. The second has a noise rate for each class, a table of which
class is mistaken for which, and two marks of human error: it is more common on ambiguous images, and it
favours classes that the image resembles. One more outcome, "of no class", gives labels at random.

The classifier's own mistakes die out quickly as its margin grows, and label errors do not. That is what
tells the two apart, and why clean data comes out with a noise rate near zero.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import logsigmoid, pad, softplus

from labelclean.verdicts.scores import UNKNOWN, Scores

FIT_ROWS = 6_000  # enough for the few shared parameters; the counts use every row
ROUNDS = 3
SURE_SHARE = 0.7  # of the rows, by margin: the first counts come from them
STEEPEST = 3.0  # the noise's log odds may rise this much from the surest images to a tie
# Likelihood alone explains people's errors on ambiguous images as a classifier that is unsure. Where the classes
# are well apart, the scores are therefore held to about the sharpness that they have on clean data.
LEAST_SHARPNESS = 1.2
# Doubt that is spread over hundreds of classes looks just like random labels, but a classifier's own lies with a few
# rivals. So for the median row, the unlisted classes together are held to these odds against its best one.
UNLISTED_ODDS = 0.01
SUREST_SHARE = 0.2  # of the rows, by margin: the least noise is read from them
OWN_MISTAKES = 0.25  # for each right guess on those rows, the most that the classifier may make
HEAVY = 2 / 3  # of all disagreement. A smaller share of deep ranks can be a weak classifier's own.
FOREIGN_GAIN = 0.004  # per row: the log likelihood that "of no class" must add to be believed
FOREIGN_LOGITS, NO_FOREIGN = (-9.0, -1.0), (-25.0, -25.0)


@dataclass
class Belief:
    probs: Tensor  # [rows, columns] of each class, given the image and its label
    foreign: Tensor  # [rows] of no class; with `probs` it sums to 1
    point: np.ndarray  # the fitted parameters: a quick start for a fit to similar scores


def as_logits(values: Tensor) -> Tensor:
    """Least-squares scores, near 1 for the image's class and 0 for the others, as logits. Close to their cube."""
    return 3 * (softplus(values, beta=20) + 0.01).log() + 1.5 * values


def separation(scores: Scores, classes: int) -> float:
    """1 where the classes are clusters, down to 0 where near ties are as common as in a shapeless cloud."""
    shapeless = 0.39 - 0.26 / classes  # the share of near ties among Gaussian scores
    return float(np.interp(float(scores.near_tie.float().mean()) / shapeless, (0.55, 0.85), (1, 0)))


def least_noise(scores: Scores, classes: int) -> float:
    """The share of labels that are surely random, or 0 where the scores do not show it.

    Under heavy noise all scores are faint, and likelihood takes the noise for doubt. The ranks still tell: a classifier
    that errs has the label among its next choices, while a random label is as likely at any rank.
    """
    listed, margin = scores.values.shape[1] - 1, scores.margin
    if classes - listed <= listed:  # too few are unlisted to count by
        return 0
    rank = (scores.values[:, 1:] >= scores.values[:, :1]).sum(1)
    counts = torch.bincount(rank[margin >= margin.quantile(1 - SUREST_SHARE)], minlength=listed + 1).numpy()
    first, near, beyond, rows = counts[0], counts[1:-1].sum(), counts[-1], counts.sum()
    random = beyond / (classes - listed)  # labels at each rank
    right, mistakes = first - random, near - (listed - 1) * random
    # Both figures are taken at their worst, by two standard errors.
    accurate = max(mistakes, 0) + 2 * np.sqrt(near + 1) <= OWN_MISTAKES * right
    share = (beyond - 2 * np.sqrt(beyond * (1 - beyond / rows))) / rows * (classes - 1) / (classes - listed)
    return min(float(share), 0.98) if accurate and share > HEAVY * (rank > 0).float().mean() else 0


class _Counts:
    """Expected errors by class and by pair of classes. Each row sees them without its group's part."""

    def __init__(self, scores: Scores, shares: Tensor, weight: Tensor) -> None:
        self.weight = weight[:, None]
        self.true, given = scores.classes, scores.classes[:, :1]
        self.pair = torch.unique(self.true * len(shares) + given, return_inverse=True)[1]
        self.at_random = shares[given] / (1 - shares[self.true]).clamp_min(1e-6)

    def update(self, probs: Tensor) -> None:
        wrong = probs.clone()
        wrong[:, 0] = 0

        def others(groups: Tensor, values: Tensor) -> Tensor:
            return (torch.bincount(groups.flatten(), (self.weight * values).flatten())[groups] - values).clamp_min(0)

        self.rows, self.wrong = others(self.true, probs), others(self.true, wrong)
        self.confused = others(self.pair, wrong)
        self.rate = float((((self.weight * wrong).sum() + 0.5) / ((self.weight * probs).sum() + 1)).clamp(1e-4, 0.98))


def infer(
    scores: Scores,
    shares: Tensor,
    truth: Tensor,
    apart: float,
    start: np.ndarray | None = None,
    weight: Tensor | None = None,
) -> Belief:
    """Fit the model to labelled rows, and judge them.

    `shares` are those of the given labels, by class. `truth` is the class that a person has settled, or UNKNOWN.
    `apart` is the `separation` of the classes: the lower, the less of the disagreement is put down to people.
    `weight` is each row's share of its group of near-duplicates, which together count as one row.
    """
    weight = torch.ones(len(truth)) if weight is None else weight
    margin, shares = scores.margin, shares.clamp_min(1e-6)
    ambiguity = (1 - margin / margin.quantile(0.9).clamp_min(1e-6)).clamp_min(0)[:, None]
    ambiguity = ambiguity - ambiguity.mean()
    evidence = as_logits(scores.values)
    looks = (evidence / 3).exp()
    unlisted = torch.tensor(float(len(shares) - looks.shape[1]))
    unseen = as_logits(torch.zeros(()))  # the unlisted classes score about 0
    needed = (unlisted / UNLISTED_ODDS).log() / (evidence.amax(1).median() - unseen).clamp_min(1)
    softest = np.log(max(LEAST_SHARPNESS, float(needed))) - 2 * (1 - apart)
    by_looks = looks[:, :1] / (looks.sum(1, keepdim=True) + unlisted * (unseen / 3).exp() - looks).clamp_min(1e-6)
    settled = (scores.classes == truth[:, None]).any(1, keepdim=True)
    ruled_out = -1e4 * (settled & (pad(scores.classes, (0, 2), value=UNKNOWN) != truth[:, None]))
    label_share = shares[scores.classes[:, :1]].log()
    class_share = shares[scores.classes].log() - (shares * shares.log()).sum()
    lowest = torch.tensor(least_noise(scores, len(shares))).logit()
    counts = _Counts(scores, shares, weight)
    sure = margin >= margin.quantile(1 - SURE_SHARE)
    counts.update(((scores.classes == scores.best[:, None]) & sure[:, None]).float())

    def joint(point: Tensor, rows: slice) -> Tensor:
        """log P(class, given | image), with two more columns: the unlisted classes together, and "of no class".

        The given label is always listed. Without the unlisted ones, it would look likely for that reason alone.
        """
        log_sharpness, balance, level, slope, log_class_prior, log_pair_prior, misled, foreign_logit = point
        class_prior, pair_prior = log_class_prior.exp(), log_pair_prior.exp()  # in rows' worth of counts
        rate = (counts.wrong[rows] + class_prior * counts.rate) / (counts.rows[rows] + class_prior)
        odds = (rate.logit(1e-6) + level + slope * ambiguity[rows]).maximum(lowest)
        pair = (counts.confused[rows] + pair_prior * counts.at_random[rows]) / (counts.wrong[rows] + pair_prior)
        wrong = logsigmoid(odds) + pair.lerp(by_looks[rows], misled).log()
        stray = label_share[rows] + np.log(counts.rate)
        label = torch.cat([logsigmoid(-odds[:, :1]), wrong[:, 1:], stray, label_share[rows]], 1)
        logits = log_sharpness.exp() * (evidence[rows] - foreign_logit) - balance * class_share[rows]
        rest = log_sharpness.exp() * (unseen - foreign_logit) + unlisted.clamp_min(1e-30).log()
        logits = torch.cat([logits, rest.expand(len(logits), 1)], 1)
        return pad(logits, (0, 1)).log_softmax(1) + label + ruled_out[rows]

    sample = slice(None, None, -(-len(margin) // FIT_ROWS))
    count = float(weight[sample].sum())

    @torch.enable_grad()
    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        point = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        value = (point[[0, 1, 3]].square().sum() - joint(point, sample).logsumexp(1) @ weight[sample]) / count
        return value.item(), torch.autograd.grad(value, point)[0].double().numpy()

    def fit(start: np.ndarray, foreign: tuple[float, float]) -> tuple[np.ndarray, float]:
        bounds = [
            (softest, 3),
            (0, 1),
            (-8, 3),
            (0, STEEPEST * apart),
            (4.5, 9),
            (2.5, 9),
            (0, 0.9 * apart),
            foreign,
        ]
        options = {"maxiter": 25, "ftol": 1e-5}
        found = minimize(cost, np.clip(start, *np.array(bounds).T), jac=True, bounds=bounds, options=options)
        return found.x, found.fun

    if start is None:
        start = np.array([-np.log(float(margin.mean()) + 1e-3) / 2, 0, 0, 1, 6, 5, 0, 0])
    point, loss = fit(start, NO_FOREIGN)
    with_foreign, lower = fit(np.append(point[:-1], -4), FOREIGN_LOGITS)
    point, foreign = (with_foreign, FOREIGN_LOGITS) if loss - lower > FOREIGN_GAIN + 10 / count else (point, NO_FOREIGN)
    for step in range(ROUNDS):
        found = joint(torch.tensor(point, dtype=torch.float32), slice(None))
        probs = torch.cat([found[:, :-2], found[:, -1:]], 1).softmax(1)  # a label is not doubted for an unnamed rival
        if step + 1 < ROUNDS:
            counts.update(probs[:, :-1])
            point[2] = 0  # the new counts carry the level
            point, _ = fit(point, foreign)
    return Belief(probs[:, :-1], probs[:, -1], point)
