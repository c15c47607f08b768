"""DivideMix (Li, Socher and Hoi, ICLR 2020): one mixture over the losses of all rows, cut at one half."""

from scipy.special import expit

from labelclean.selection import measures
from labelclean.selection.mixture import low_odds
from labelclean.selection.options import Options
from labelclean.selection.ranking import division
from labelclean.selection.view import Division, View


def divide(view: View, options: Options) -> Division:
    clean_prob = expit(low_odds(measures.loss(view.given_prob)))
    return division(view, clean_prob > 0.5, clean_prob, {"loss": clean_prob})
