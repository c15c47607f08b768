"""The baseline: plain cross-entropy, which believes every label."""

import numpy as np

from labelclean.selection.options import Options
from labelclean.selection.view import Division, View


def divide(view: View, options: Options) -> Division:
    return Division(np.ones(len(view.labels), bool), np.ones(len(view.labels), np.float32))
