"""Nearest neighbours by cosine similarity: exact while that is quick, then through an inverted-file index."""

import numpy as np
import torch
from numpy.typing import NDArray

Neighbours = tuple[NDArray[np.float32], NDArray[np.int32]]

EXACT_UP_TO = 30_000  # rows or queries; with few of either, building an index costs more than it saves
BLOCK = 2**23  # similarities held at once
CELL_ROWS = 384  # cells keep this size as the data grows, so a query scans the same number of rows at any scale
CELLS_PROBED = 12


def nearest(
    features: NDArray[np.float32], k: int, queries: NDArray[np.float32] | None = None, seed: int = 0
) -> Neighbours:
    """The similarity and the index of each query's `k` nearest rows of `features`, most similar first.

    Rows have unit length. Without `queries`, every row is a query and is not its own neighbour. Where there are
    fewer than `k` candidates, the result has as many columns as there are.
    """
    own = queries is None
    features = np.require(features, np.float32, ["C", "W"])
    queries = features if queries is None else np.require(queries, np.float32, ["C", "W"])
    k = max(0, min(k, len(features) - own))
    if k == 0 or len(queries) == 0:
        return _empty(len(queries), k)
    if min(len(features), len(queries)) <= EXACT_UP_TO:
        similarity, index = _exact(features, queries, k + own)
    else:
        similarity, index = _indexed(features, queries, k + own, seed)
    if not own:
        return similarity, index
    # Among exact copies a row need not come first in its own list, or be in it at all.
    other = index != np.arange(len(index))[:, None]
    other[other.all(axis=1), -1] = False
    return similarity[other].reshape(-1, k), index[other].reshape(-1, k)


def _empty(rows: int, k: int) -> Neighbours:
    return np.empty((rows, k), np.float32), np.empty((rows, k), np.int32)


def _exact(features: NDArray[np.float32], queries: NDArray[np.float32], k: int) -> Neighbours:
    similarity, index = _empty(len(queries), k)
    candidates = torch.from_numpy(features).T
    step = max(64, BLOCK // len(features))
    with torch.autocast("cpu", enabled=False):
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            best = (torch.from_numpy(queries[block]) @ candidates).topk(k)
            similarity[block], index[block] = best.values.numpy(), best.indices.numpy()
    return similarity, index


def _indexed(features: NDArray[np.float32], queries: NDArray[np.float32], k: int, seed: int) -> Neighbours:
    import faiss

    width = features.shape[1]
    cells = max(1, len(features) // CELL_ROWS)
    centres = faiss.IndexFlatIP(width)
    half_precision = faiss.ScalarQuantizer.QT_fp16
    inverted = faiss.IndexIVFScalarQuantizer(centres, width, cells, half_precision, faiss.METRIC_INNER_PRODUCT, False)
    inverted.cp.seed = seed % 2**31
    inverted.cp.niter, inverted.cp.max_points_per_centroid = 8, 48
    inverted.train(features)
    inverted.add(features)
    inverted.nprobe = min(cells, max(CELLS_PROBED, 4 * k // CELL_ROWS))
    inverted.max_codes = 4 * inverted.nprobe * CELL_ROWS  # a huge cell of copies must not make the search quadratic

    similarity, index = _empty(len(queries), k)
    step = max(64, BLOCK // max(width, k))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        similarity[block], index[block] = inverted.search(queries[block], k)
    short = np.flatnonzero(index[:, -1] < 0)  # the probed cells held fewer than k rows
    similarity[short], index[short] = _exact(features, queries[short], k)
    return similarity, index
