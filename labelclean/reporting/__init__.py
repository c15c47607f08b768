"""report.html: one file, with no script and nothing to fetch, that shows what a run found."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from labelclean import spotcheck
from labelclean.files import atomic
from labelclean.manifest import REASONS, load_audit
from labelclean.reporting import charts
from labelclean.reporting.pictures import galleries
from labelclean.runfolder import RunFolder
from labelclean.sources import Source
from labelclean.summary import BY_HAND, summarise

__all__ = ["report"]

FILE = "report.html"
SETTINGS = ("backbone", "image_size", "method", "effort", "threshold", "seed")  # the others may hold local paths
NOISIEST = 20


def report(run: str | Path | RunFolder, *, source: str | Path | Source | None = None) -> Path:
    """Write the run's report, with the audit so far. `source` is a dataset that has moved, or is open already."""
    folder = RunFolder.open(run)
    rows, info = load_audit(folder), folder.info
    summary = summarise(rows, info)
    classes = sorted(summary.classes, key=lambda entry: (-entry.noise, -entry.rows))
    page = _template().render(
        info=info,
        summary=summary,
        settings=_settings(info),
        meanings=REASONS | {BY_HAND: "A person overruled the machine."},
        spot=spotcheck.estimate(folder, rows),
        histogram=charts.histogram(rows),
        classes=classes,
        noisiest=classes[:NOISIEST],
        confusion=charts.confusion(summary),
        curves=charts.curves(info.get("history", [])),
        galleries=galleries(rows, source if isinstance(source, Source) else folder.source(source)),
    )
    with atomic(folder.path / FILE) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return folder.path / FILE


def _template() -> Template:
    loader = PackageLoader(__name__)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format, "chance": _chance}
    return environment.get_template("report.html")


def _chance(probability: float) -> str:
    """Never rounds a doubt to certainty."""
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


def _settings(info: dict[str, Any]) -> dict[str, str]:
    settings = info.get("settings", {})
    return {
        name.replace("_", " "): re.sub(r"^local-dir:.*", "a local model", str(settings[name]))
        for name in SETTINGS
        if settings.get(name) is not None
    }
