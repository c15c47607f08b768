"""Find and fix wrong labels in image datasets.

The verbs load on first use, so that those which need no torch do not import it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from labelclean.errors import LabelcleanError

if TYPE_CHECKING:
    from labelclean.exporting import export
    from labelclean.hub import push
    from labelclean.pipeline import run
    from labelclean.prediction import predict
    from labelclean.refining import refine
    from labelclean.reporting import report
    from labelclean.result import Result
    from labelclean.reviewing import review

__all__ = ["LabelcleanError", "Result", "export", "predict", "push", "refine", "report", "review", "run"]

_HOMES = {
    "Result": "result",
    "export": "exporting",
    "predict": "prediction",
    "push": "hub",
    "refine": "refining",
    "report": "reporting",
    "review": "reviewing",
    "run": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labelclean' has no attribute {name!r}")
    return getattr(import_module(f"labelclean.{_HOMES[name]}"), name)
