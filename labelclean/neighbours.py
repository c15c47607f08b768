"""Nearest neighbours by cosine similarity: exact while that is quick, then through a graph index (HNSW)."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Neighbours = tuple[NDArray[np.float32], NDArray[np.int32]]

EXACT_UP_TO = 30_000  # rows or queries; with few of either, building an index costs more than it saves
BLOCK = 2**23  # similarities held at once
LINKS = 16  # of each row in the graph
BREADTH = 64  # candidates followed at once, in building it and in searching it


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
    graph: Any = faiss.index_factory(width, f"HNSW{LINKS},SQfp16", faiss.METRIC_INNER_PRODUCT)
    graph.hnsw.rng = faiss.RandomGenerator(seed % 2**31)  # type: ignore[attr-defined]
    graph.hnsw.efConstruction, graph.hnsw.efSearch = BREADTH, max(BREADTH, k // 2)
    graph.train(features)
    graph.add(features)

    similarity, index = _empty(len(queries), k)
    step = max(64, BLOCK // max(width, k))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        similarity[block], index[block] = graph.search(queries[block], k)
    short = np.flatnonzero(index[:, -1] < 0)  # the search reached fewer than k rows, as it can among copies
    similarity[short], index[short] = _exact(features, queries[short], k)
    return similarity, index
