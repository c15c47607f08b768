"""Divide the training rows into a clean and a noisy set.

Each method is the module of its name, with a function `divide(view, options)` of arrays. They load on first use,
so that settings can name them without importing numpy.
"""

from importlib import import_module

from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.selection.options import Options
from labelclean.selection.view import Division, View

__all__ = ["METHODS", "Division", "Options", "View", "divide"]

METHODS = ("fused", "tssd", "adaptive", "dividemix", "unicon", "ce")


def divide(method: str, view: View, options: Options | None = None) -> Division:
    """Divide the rows of `view`. Every class that has rows keeps at least one of them as clean."""
    if method not in METHODS:
        raise LabelcleanError(f"No method {method!r}.{did_you_mean(method, METHODS)} Choose from {', '.join(METHODS)}.")
    return import_module(f"{__name__}.{method}").divide(view, options or Options())
