"""UNICON (Karim et al., CVPR 2022): a cut on the divergence says how many rows are clean, and classes share them."""

from labelclean.selection import measures
from labelclean.selection.options import Options
from labelclean.selection.ranking import division, uniform_selection
from labelclean.selection.view import Division, View

HIGH_DIVERGENCE = 0.7  # a mean above this is a sign of heavy noise, and the cut is lowered
LOWERING = 1 / 5  # of the way from the mean to the least divergence


def divide(view: View, options: Options) -> Division:
    divergence = measures.divergence(view.given_prob)
    cut = divergence.mean()
    if cut > HIGH_DIVERGENCE:
        cut -= LOWERING * (cut - divergence.min())
    clean = uniform_selection(view, -divergence, int(measures.at_most(divergence, cut).sum()))
    return division(view, clean, clean * measures.label_weight(divergence), {"divergence": divergence})
