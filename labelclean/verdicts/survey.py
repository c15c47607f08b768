"""What can be said of the images before any label is trusted: their features, copies and neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import normalize

from labelclean.neighbours import nearest
from labelclean.verdicts.scores import CHUNK

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]

SAMPLE_ROWS = 3000
WIDTH = 384  # of each of the two parts of a description, at most twice this for the final features
EARLIER_WEIGHT = 0.5  # beside 1 for the final features
NEIGHBOURS = 48
NEAR = 0.1  # the largest cosine distance of near-duplicates
NEAR_SHARE = 0.2  # and of the usual distance to a far neighbour, for datasets in which all images look alike


def describe(features: NDArray[Any], earlier: NDArray[Any] | None, usable: Mask, seed: int) -> Tensor:
    """Unit vectors from the final features and from earlier depths, which know more of unusual domains."""
    sample = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(usable))[:SAMPLE_ROWS])
    torch.manual_seed(seed)
    parts = []
    for values, width, weight in ((features, 2 * WIDTH, 1), (earlier, WIDTH, EARLIER_WEIGHT)):
        if values is not None and values.shape[1]:
            seen = torch.from_numpy(values[sample]).float()
            centre, spread = seen.mean(0), seen.std(0, correction=0)
            # Depths differ in scale, so their channels are standardised; the final features keep their geometry.
            spread = spread.clamp_min(1e-4) if values is earlier else torch.ones(())
            axes = None
            if values.shape[1] > width:
                axes = torch.svd_lowrank(normalize((seen - centre) / spread), min(width, len(sample)), niter=1)[2]
            parts.append((values, centre, spread, weight, axes))
    unit = torch.empty(
        len(usable), sum(v.shape[1] if a is None else a.shape[1] for v, *_, a in parts), dtype=torch.half
    )
    for start in range(0, len(usable), CHUNK):
        pieces = []
        for values, centre, spread, weight, axes in parts:
            piece = weight * normalize((torch.from_numpy(values[start : start + CHUNK]).float() - centre) / spread)
            pieces.append(piece if axes is None else piece @ axes)
        unit[start : start + CHUNK] = normalize(torch.cat(pieces, 1))
    return unit


@dataclass
class Table:
    """The facts of each row."""

    labels: Rows  # UNKNOWN where there is none
    classes: int
    splits: Rows  # a number for each split
    trains: Mask  # in a split that is trained on
    tests: Mask  # in a split that scores a model, where a training copy would be a leak
    readable: Mask
    pictures: NDArray[np.uint64]  # equal for exact copies

    @property
    def labelled(self) -> Mask:
        return self.readable & (self.labels >= 0)

    def first_copy(self, among: Mask, merit: NDArray[Any] | None = None) -> Rows:
        """For each row, the exact copy of it `among` those that has most `merit`, else the first; -1 if none."""
        picture = np.unique(self.pictures, return_inverse=True)[1]
        rows = np.flatnonzero(among & self.readable)
        rows = rows if merit is None else rows[np.argsort(-merit[rows], kind="stable")]
        first = np.full(len(picture), -1)
        found, at = np.unique(picture[rows], return_index=True)
        first[found] = rows[at]
        return np.where(self.readable, first[picture], -1)

    @cached_property
    def learnable(self) -> Mask:
        """Labelled training rows: one of each picture, and none that an evaluation split also has."""
        training = self.labelled & self.trains
        first = self.first_copy(training)
        rows = (first == np.arange(len(first))) & (self.first_copy(self.tests) < 0)
        # Of copies with different labels, the first is no likelier to be right, so none is learnt if others can be.
        agreed = rows.copy()
        agreed[first[training & (self.labels != self.labels[first])]] = False
        return agreed if agreed.any() else rows


def find_neighbours(unit: Tensor, table: Table, seed: int) -> tuple[NDArray[np.int32], Rows]:
    """Each row's nearest rows outside its group of near-duplicates (-1 for none), and the group's first row."""
    size = len(table.labels)
    first = table.first_copy(table.readable)
    rows = np.flatnonzero(first == np.arange(size))
    similarity, index = nearest(unit.numpy()[rows] if len(rows) < size else unit.numpy(), NEIGHBOURS, seed=seed)
    graph, group = np.full((size, index.shape[1]), -1, np.int32), np.arange(size)
    if index.shape[1]:
        graph[rows] = rows[index]
        far = int(np.clip(len(rows) // table.classes // 2, 1, min(20, index.shape[1])))
        at, column = np.nonzero(1 - similarity < min(NEAR, NEAR_SHARE * float(np.median(1 - similarity[:, far - 1]))))
        links = coo_array((np.ones(len(at), bool), (at, index[at, column])), shape=(len(rows), len(rows)))
        component = connected_components(links, directed=False)[1]
        group[rows] = rows[np.unique(component, return_index=True)[1][component]]
    group[table.readable] = group[first[table.readable]]
    graph[table.readable] = graph[first[table.readable]]
    graph[group[graph] == group[:, None]] = -1
    return graph, group
