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
    return division(view, clean, clean * measures.label_weight(divergence), scores)


def revise(
    view: View, options: Options, clean: NDArray, divergence: NDArray, by_class: bool = False
) -> tuple[NDArray, dict[str, NDArray]]:
    """Put a first clean set through the steadiness test and the kNN stage (Algorithm 1, lines 4 to 18).

    `by_class` protects hard and small classes: a row is compared with the means of its own class, and hears no more
    neighbours than its class has clean rows to offer.
    """
    groups = view.labels if by_class else np.zeros_like(view.labels)

    def total(values: NDArray) -> NDArray:
        return np.bincount(groups, values)[groups]

    scores = {"divergence": divergence}
    removable = np.ones(len(clean), bool)
    if options.steadiness:
        unsteadiness = scores["unsteadiness"] = measures.unsteadiness(view.history, options.unsteadiness)
        size = np.bincount(groups)[groups]
        usual, fit, left = total(unsteadiness) / size, 1 - total(divergence) / size, 1 - view.progress
        clean = clean & measures.at_most(unsteadiness, usual + usual * fit * left)
        removable = unsteadiness >= (usual + usual * fit) * left - measures.TINY
    if options.knn:
        k = max(1, round(options.knn_scale * np.sqrt(clean.sum())))
        wins, loses, scores["neighbours"] = measures.neighbour_vote(view, clean, np.clip(total(clean), 1, k))
        clean = wins | (clean & ~(loses & removable))
    return clean, scores
