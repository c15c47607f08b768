"""Choosing rows by their rank within a class, for all classes at once."""

import numpy as np
from numpy.typing import NDArray

from labelclean.selection.view import Division, View


def lowest_share(values: NDArray, groups: NDArray, share: NDArray | float) -> NDArray:
    """Mark the lowest `share` of each group. Equal values go together, and a group's highest is never marked."""
    order = np.lexsort((values, groups))
    group = groups[order]
    opens = np.flatnonzero((np.diff(group, prepend=-1) != 0) | (np.diff(values[order], prepend=np.nan) != 0))
    ties = np.diff(opens, append=len(order))
    sizes = np.bincount(groups)
    first, size = opens - (sizes.cumsum() - sizes)[group[opens]], sizes[group[opens]]
    percentile = np.empty(len(order))
    percentile[order] = np.repeat(np.where(first + ties < size, (first + ties / 2) / size, np.inf), ties)
    return percentile < share


def best_of_each_class(merit: NDArray, labels: NDArray, quota: NDArray) -> NDArray:
    """Mark the `quota[c]` rows of highest merit in each class c, and at least one."""
    order = np.lexsort((-merit, labels))
    sizes = np.bincount(labels)
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - (sizes.cumsum() - sizes)[labels[order]]
    return rank < np.maximum(np.rint(quota), 1)[labels]


def uniform_selection(view: View, merit: NDArray, total: int) -> NDArray:
    """UNICON's uniform selection of `total` rows, shared out by the estimated class shares instead of equally."""
    return best_of_each_class(merit, view.labels, total * view.class_shares)


def division(view: View, clean: NDArray, weight: NDArray, scores: dict[str, NDArray]) -> Division:
    """A method's result. A class without a clean row could never be learned again, so it gets its best one back."""
    emptied = (np.bincount(view.labels, clean) == 0)[view.labels]
    if emptied.any():
        rescued = emptied & best_of_each_class(weight, view.labels, np.ones(len(view.class_noise)))
        clean, weight = clean | rescued, np.where(rescued, np.maximum(weight, 0.5), weight)
    return Division(clean, weight.astype(np.float32), {name: s.astype(np.float32) for name, s in scores.items()})
