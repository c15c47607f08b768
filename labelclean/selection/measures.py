"""What the methods measure on each row."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import xlogy

from labelclean.selection.options import Unsteadiness
from labelclean.selection.view import View

TINY = 1e-12
BLOCK = 16_384  # rows worked on at once, where each row needs a vector


def loss(given_prob: NDArray) -> NDArray:
    """Cross-entropy against the given label (TSSD, Eq. 1)."""
    return -np.log(np.clip(given_prob.astype(np.float64), TINY, 1))


def divergence(given_prob: NDArray) -> NDArray:
    """Jensen-Shannon divergence in bits, so within [0, 1], between the one-hot given label and the prediction.

    Every other class adds half its probability, so only the given label's probability matters.
    """
    p = np.clip(given_prob.astype(np.float64), 0, 1)
    return np.clip(1 + (xlogy(p, p) - xlogy(1 + p, 1 + p)) / (2 * np.log(2)), 0, 1)


def label_weight(divergence: NDArray) -> NDArray:
    """A clean label's weight in its refined target, as in UNICON's code: whole, up to a divergence of half a nat.

    A young network is unsure of every row. Weighting by that alone would dilute each target with its own guess.
    """
    nats = divergence * np.log(2)
    return np.where(nats < 0.5, 1, 1 - nats)


def unsteadiness(history: NDArray, measure: Unsteadiness) -> NDArray:
    """How far each row's divergence has strayed in recent epochs: from zero ("rms") or from its own mean ("std").

    The method asks that a divergence stay small, and gives no formula. By "std" the steadiest rows of all are wrong
    labels that the network rejects every time, and right labels that are still being learned look unsteady.
    """
    recent = divergence(history)
    return recent.std(axis=0) if measure == "std" else np.sqrt((recent**2).mean(axis=0))


def centre_similarity(view: View, weights: NDArray | None = None) -> NDArray:
    """The cosine between each row's feature and the weighted mean feature of its given class (TSSD, Eq. 2 and 3)."""
    rows = len(view.labels)
    weights = np.ones(rows) if weights is None else weights
    members = csr_array((weights.astype(np.float32), view.labels, np.arange(rows + 1)))
    centres = members.T @ view.features
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), TINY)
    cosine = np.empty(rows)
    for start in range(0, rows, BLOCK):
        block = slice(start, start + BLOCK)
        features = view.features[block]
        length = np.sqrt(np.einsum("nd,nd->n", features, features))
        cosine[block] = np.einsum("nd,nd->n", features, centres[view.labels[block]]) / np.maximum(length, TINY)
    return cosine


def at_most(values: NDArray, limit: NDArray | float) -> NDArray:
    """`values <= limit`, also where the limit is a rounded mean of values that are all equal."""
    return values <= limit + TINY


def neighbour_vote(view: View, voters: NDArray, k: NDArray | int) -> tuple[NDArray, NDArray, NDArray]:
    """Let the `k` nearest `voters` of each row vote with their labels.

    Returns where the given label wins or ties, where it loses, and its share of the votes. A row with no voter
    among its listed neighbours does neither, and has a share of one half.
    """
    rows = len(view.labels)
    ballot = np.append(np.where(voters, view.labels, -1), -1).astype(np.int32)  # the last is read by neighbour -1
    wanted = np.broadcast_to(np.minimum(k, view.neighbours.shape[1]), rows).astype(np.int16)
    own, cast, most = (np.zeros(rows, np.int64) for _ in range(3))
    for start in range(0, rows, BLOCK):
        block = slice(start, start + BLOCK)
        votes = ballot[view.neighbours[block]]
        counted = votes >= 0
        counted &= counted.cumsum(axis=1, dtype=np.int16) <= wanted[block, None]
        cast[block] = counted.sum(axis=1)
        own[block] = (counted & (votes == view.labels[block, None])).sum(axis=1)
        # Only a label with some votes, but under half of them, has to be compared with its rivals.
        close = np.flatnonzero((own[block] > 0) & (2 * own[block] < cast[block]))
        most[start + close] = _largest_count(np.where(counted[close], votes[close], -1))
    wins = (own > 0) & (own >= most)
    return wins, (cast > 0) & ~wins, np.where(cast > 0, own / np.maximum(cast, 1), 0.5)


def _largest_count(votes: NDArray) -> NDArray:
    """How often the commonest value of each row occurs, -1 aside. Sorting needs no rows x classes table."""
    votes = np.sort(votes, axis=1)
    place = np.arange(votes.shape[1], dtype=np.int16)
    run_start = np.maximum.accumulate(np.where(np.diff(votes, axis=1, prepend=-1) != 0, place, 0), axis=1)
    return np.where(votes >= 0, place - run_start + 1, 0).max(axis=1, initial=0)
