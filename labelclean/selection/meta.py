"""TSSD's meta-classifier: a two-layer perceptron from the two streams' probabilities to one (Eq. 11 to 14)."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

HIDDEN = 16
RATE = 0.2
STEPS = 150  # of one batch each, so the cost of training does not grow with the data
BATCH = 128


def meta_score(pairs: NDArray, certain: NDArray, positive: NDArray, seed: int) -> NDArray:
    """Train on the `certain` rows of `pairs` [N, 2], with `positive` as the target, and score every row.

    The network is so small that gradients written by hand take a fraction of autograd's overhead.
    """
    rng = np.random.default_rng(seed)
    inputs = np.column_stack([2 * pairs - 1, np.ones(len(pairs))]).astype(np.float32)
    # The certain rows say little about rows on which the streams disagree. Mirrored starting weights keep the
    # seed from deciding which stream is believed there.
    half = rng.normal(0, 0.7, (3, HIDDEN // 2)).astype(np.float32)
    first = np.hstack([half, half[[1, 0, 2]]])
    second, bias = np.zeros(HIDDEN, np.float32), np.float32(0)
    batches = rng.choice(np.flatnonzero(certain), (STEPS, BATCH))
    for x, target in zip(inputs[batches], positive[batches], strict=True):
        hidden = np.maximum(x @ first, 0)
        step = (expit(hidden @ second + bias) - target) * (RATE / BATCH)  # the gradient of binary cross-entropy
        first -= (x.T * step) @ (hidden > 0) * second
        second -= step @ hidden
        bias -= step.sum()
    return expit(np.maximum(inputs @ first, 0) @ second + bias).astype(np.float64)
