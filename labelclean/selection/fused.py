"""The default: TSSD's mixtures, then adaptive selection's revision of the clean set.

Both papers find a noisy part in any data. Here each class's estimated noise sets the weights of its mixtures, its
thresholds and the least that it keeps, so a clean class stays whole.
"""

import numpy as np

from labelclean.selection import adaptive, measures, tssd
from labelclean.selection.options import Options
from labelclean.selection.ranking import best_of_each_class, division
from labelclean.selection.view import Division, View

# A class keeps at least (1 - noise) ** SLACK of its rows. The estimate may be low, so the evidence is allowed to
# set aside about half as many rows again.
SLACK = 1.5


def divide(view: View, options: Options) -> Division:
    # Where a class's wrong labels all come from one other class, its plain centre lies between the two.
    odds = tssd.stream_odds(view, options, view.class_noise[view.labels], centre_weights=view.given_prob)
    clean, support, scores = tssd.distil(view, options, odds, by_class=True)
    divergence = measures.divergence(view.given_prob)
    clean, later = adaptive.revise(view, options, clean, divergence, by_class=True)
    if options.knn:
        support = (support + later["neighbours"]) / 2
    least = np.bincount(view.labels, minlength=len(view.class_noise)) * (1 - view.class_noise) ** SLACK
    clean = clean | best_of_each_class(2 * clean + support, view.labels, least)
    weight = np.where(clean, np.maximum(support, 0.5), np.minimum(support, 0.5))
    return division(view, clean, weight, scores | later)
