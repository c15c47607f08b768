"""Adaptive sample selection (Wang and Yeh, "Adaptive Sample Selection Approach for Learning with Noisy Labels")."""

import numpy as np
from numpy.typing import NDArray

from labelclean.selection import measures
from labelclean.selection.options import Options
from labelclean.selection.ranking import division, uniform_selection
from labelclean.selection.view import Division, View


def divide(view: View, options: Options) -> Division:
    divergence = measures.divergence(view.given_prob)
    clean, scores = revise(view, options, measures.at_most(divergence, divergence.mean()), divergence)
    clean = uniform_selection(view, 2 * clean - divergence, int(clean.sum()))
    return division(view, clean, 1 - divergence, scores)


def revise(
    view: View, options: Options, clean: NDArray, divergence: NDArray, spare_small_classes: bool = False
) -> tuple[NDArray, dict[str, NDArray]]:
    """Put a first clean set through the steadiness test and the kNN stage (Algorithm 1, lines 4 to 18).

    With `spare_small_classes`, a row hears no more neighbours than its class has clean rows to offer.
    """
    scores = {"divergence": divergence}
    removable = np.ones(len(clean), bool)
    if options.steadiness:
        unsteadiness = scores["unsteadiness"] = measures.unsteadiness(view.history)
        usual, fit, left = unsteadiness.mean(), 1 - divergence.mean(), 1 - view.progress
        clean = clean & measures.at_most(unsteadiness, usual + usual * fit * left)
        removable = unsteadiness >= (usual + usual * fit) * left - measures.TINY
    if options.knn:
        k = max(1, round(options.knn_scale * np.sqrt(clean.sum())))
        heard = np.clip(np.bincount(view.labels, clean)[view.labels], 1, k) if spare_small_classes else k
        wins, loses, scores["neighbours"] = measures.neighbour_vote(view, clean, heard)
        clean = wins | (clean & ~(loses & removable))
    return clean, scores
