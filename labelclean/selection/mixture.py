"""Two-component Gaussian mixtures in one dimension, fitted to every class at once."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from labelclean.selection.ranking import lowest_share

# DivideMix's settings, for values scaled to [0, 1].
ITERATIONS = 10
TOLERANCE = 1e-2
VARIANCE_FLOOR = 5e-4

SMALLEST_CLASS = 10  # a smaller class is judged by one mixture over all rows
CERTAIN = 20.0  # the log odds of a row that nothing sets apart from its class
LEAST_NOISE = 1e-4


def low_odds(values: NDArray, labels: NDArray | None = None, noise: NDArray | None = None) -> NDArray:
    """The log odds that each value belongs to the lower component of its class's mixture.

    Without `labels` there is one mixture. With `noise`, each row's class noise rate, the upper component has that
    weight instead of a fitted one, so that a clean class is not split down the middle.
    """
    spread = np.ptp(values)
    if spread < 1e-6:
        return np.full(len(values), CERTAIN)
    scaled = (values - values.min()) / spread
    everyone = np.zeros(len(values), np.intp)
    if labels is None:
        return _fit(scaled, everyone, noise)
    odds = _fit(scaled, labels.astype(np.intp), noise)
    small = np.bincount(labels)[labels] < SMALLEST_CLASS
    return np.where(small, _fit(scaled, everyone, noise), odds) if small.any() else odds


def _fit(x: NDArray, groups: NDArray, noise: NDArray | None) -> NDArray:
    """Expectation-maximisation. Parameters are [2, groups] arrays, with the lower component first."""
    totals = np.stack([np.bincount(groups, x**power) for power in range(3)])
    sizes = np.maximum(totals[0], 1)

    def moments(upper: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        part = np.stack([np.bincount(groups, weights) for weights in (upper, upper * x, upper * x * x)])
        count, first, second = np.stack([totals - part, part], axis=1)
        count = np.maximum(count, 1e-9)
        mean = first / count
        return count / sizes, mean, np.maximum(second / count - mean**2, 0) + VARIANCE_FLOOR

    upper = x > (totals[1] / sizes)[groups] + 1e-9
    flat = np.bincount(groups, upper) == 0
    if noise is None:
        for _ in range(5):  # two-means, as scikit-learn starts
            upper = x > moments(upper)[1].mean(axis=0)[groups]
    else:
        rate = np.clip(np.bincount(groups, noise) / sizes, LEAST_NOISE, 1 - LEAST_NOISE)
        upper = lowest_share(-x, groups, np.maximum(rate, 1 / sizes)[groups])

    likelihood = -np.inf
    for _ in range(ITERATIONS + 1):
        share, mean, variance = moments(upper)
        share = share if noise is None else np.stack([1 - rate, rate])
        height = np.log(share) - np.log(2 * np.pi * variance) / 2
        low, high = (height[c][groups] - (x - mean[c][groups]) ** 2 / (2 * variance[c])[groups] for c in (0, 1))
        upper = expit(high - low)
        before, likelihood = likelihood, np.logaddexp(low, high).mean()
        if abs(likelihood - before) < TOLERANCE:
            break

    # The odds are a parabola in x. Beyond its turning point the wider component would claim the far side of the
    # narrower one, and the very best rows would look noisy: hold the odds there, with a slight slope to keep order.
    square = np.diff(1 / variance, axis=0)[0] / 2
    linear = -np.diff(mean / variance, axis=0)[0]
    constant = -np.diff(height - mean**2 / (2 * variance), axis=0)[0]
    direction = np.where(mean[0] <= mean[1], 1, -1)  # the components may have changed places
    square, linear, constant = ((direction * term)[groups] for term in (square, linear, constant))
    held = np.divide(-linear, 2 * square, out=x.copy(), where=(2 * square * x + linear > 0) & (square != 0))
    return np.where(flat[groups], CERTAIN, (square * held + linear) * held + constant - 1e-6 * x)
