"""Thumbnails of a run's rows: one for the review page, and the report's galleries."""

from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from labelclean import images
from labelclean.sources import Source

GALLERY = 24
GALLERY_PIXELS = 240
NOTHING_TO_SEE = ("unreadable", "too_large")
COPIES = ("duplicate", "leak")


def thumbnail(data: bytes | None, digest: str, size: int) -> bytes | None:
    """A JPEG of the image that the run judged; None if it cannot be read or another has taken its place."""
    if data is None or images.digest(data) != digest:
        return None
    try:
        return images.thumbnail(data, size)
    except images.BadImage:
        return None


def galleries(rows: pd.DataFrame, source: Source) -> dict[str, list[dict[str, Any]]]:
    """The surest relabels and the most doubted drops, each as its row with a base64 `picture`."""
    relabels = rows[(rows.decision == "relabel") & (rows.given_label != "")]
    drops = rows[(rows.decision == "drop") & ~rows.reason.isin(NOTHING_TO_SEE)]
    # The machine's confidence says nothing about a label that a person chose. Copies show no mistake, so come last.
    ranks = {
        "relabel": -relabels.confidence.where(relabels.refined_label == relabels.machine_label, 0),
        "drop": drops.clean_prob.fillna(1) + drops.reason.isin(COPIES),
    }
    chosen = {decision: rank.nsmallest(GALLERY).index for decision, rank in ranks.items()}
    wanted = sorted(row for index in chosen.values() for row in index)
    with ThreadPoolExecutor() as pool:
        sizes = [GALLERY_PIXELS] * len(wanted)
        jpegs = dict(zip(wanted, pool.map(thumbnail, source.read(wanted), rows.digest[wanted], sizes), strict=True))
    return {
        decision: [
            entry | {"picture": b64encode(jpegs[row] or b"").decode()}
            for row, entry in rows.loc[index].to_dict("index").items()
        ]
        for decision, index in chosen.items()
    }
