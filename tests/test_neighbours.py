import numpy as np
import pytest

from labelclean import neighbours
from labelclean.neighbours import nearest


def clustered(rows, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(50, 24))[rng.integers(50, size=rows)] + 0.7 * rng.normal(size=(rows, 24))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture
def indexed(monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 10)


def test_blocks_give_what_the_full_matrix_gives(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 1)
    features = clustered(200)
    full = features @ features.T - 9 * np.eye(200)
    similarity, index = nearest(features, 5)
    assert (similarity.dtype, index.dtype) == (np.float32, np.int32)
    assert np.array_equal(index, np.argsort(-full, axis=1)[:, :5])
    assert np.allclose(similarity, np.take_along_axis(full, index, 1), atol=1e-5)


def test_a_query_may_find_itself():
    features = clustered(30)
    features.setflags(write=False)
    assert nearest(features, 2, features[[7, 3]])[1][:, 0].tolist() == [7, 3]


@pytest.mark.parametrize(
    ("rows", "queries", "shape"), [(4, None, (4, 3)), (1, None, (1, 0)), (0, 2, (2, 0)), (4, 2, (2, 4))]
)
def test_k_is_clipped_to_what_exists(rows, queries, shape):
    similarity, index = nearest(clustered(rows), 10, queries and clustered(queries))
    assert similarity.shape == index.shape == shape


def test_a_row_among_many_copies_is_not_its_own_neighbour():
    index = nearest(clustered(1).repeat(40, axis=0), 3)[1]
    assert (index != np.arange(40)[:, None]).all()


def test_the_index_finds_nearly_all_true_neighbours_and_repeats(indexed):
    features = clustered(4000)
    similarity, index = nearest(features, 10, seed=1)
    truth = np.argsort(-(features[:300] @ features.T), axis=1)[:, 1:11]
    assert (index[:300, :, None] == truth[:, None]).any(axis=2).mean() > 0.97
    assert np.allclose(similarity, np.einsum("nd,nkd->nk", features, features[index]), atol=2e-3)
    assert (np.diff(similarity) <= 0).all()
    assert np.array_equal(index, nearest(features, 10, seed=1)[1])


def test_the_index_returns_k_distinct_rows_even_from_a_sparse_graph(indexed, monkeypatch):
    monkeypatch.setattr(neighbours, "LINKS", 2)
    features = np.vstack([clustered(1).repeat(2000, axis=0), clustered(40, seed=1)])
    index = nearest(features, 64)[1]
    assert index.min() >= 0
    assert (index != np.arange(len(features))[:, None]).all()
    assert (np.diff(np.sort(index)) > 0).all()
