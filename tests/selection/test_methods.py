"""Whole divisions, on simulated networks and on degenerate input."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.special import softmax

from labelclean import LabelcleanError
from labelclean.neighbours import nearest
from labelclean.selection import METHODS, Options, View, divide

ABLATIONS = [
    {"streams": "loss"},
    {"streams": "divergence"},
    {"streams": "feature"},
    {"combine": "mean"},
    {"certain_threshold": "half"},
    {"certain_threshold": "rate"},
    {"purify_threshold": "half"},
    {"purify_threshold": "percentile"},
    {"steadiness": False},
    {"unsteadiness": "std"},
    {"knn": False},
    {"knn_scale": 1.0},
]


def simulate(true, labels, spread=1.3):
    """The view of a network that knows the class centres, and which labels are right."""
    rng = np.random.default_rng(0)
    rows, classes = len(true), true.max() + 1
    centres = rng.normal(size=(classes, 16))
    points = centres[true] + spread * rng.normal(size=(rows, 16))
    logits = (points @ centres.T - (centres**2).sum(axis=1) / 2) / spread**2
    history = softmax(logits + 0.3 * rng.normal(size=(4, rows, classes)), axis=2)[:, np.arange(rows), labels]
    features = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    noise = np.bincount(labels, labels != true) / np.bincount(labels)
    view = View(labels, history[-1], history, features, nearest(features, 64)[1], 0.5, noise, np.bincount(true) / rows)
    return view, labels == true


def symmetric(rate, **how):
    rng = np.random.default_rng(1)
    true = np.arange(1000) % 5
    return simulate(true, np.where(rng.random(1000) < rate, rng.integers(5, size=1000), true), **how)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "ce"])
@pytest.mark.parametrize("rate", [0.3, 0.7])
def test_every_method_selects_mostly_right_labels(method, rate):
    view, right = symmetric(rate)
    result = divide(method, view)
    assert right[result.clean].mean() > 0.93
    assert result.clean[right].mean() > 0.85
    assert result.weight[right].mean() > 0.8 > 0.2 > result.weight[~right].mean()


def test_cross_entropy_believes_every_label():
    result = divide("ce", symmetric(0.5)[0])
    assert result.clean.all() and (result.weight == 1).all()


def test_fused_leaves_clean_data_whole_where_the_papers_split_it():
    view = replace(symmetric(0, spread=2)[0], class_noise=np.full(5, 0.002))
    assert divide("fused", view).clean.mean() > 0.99
    assert divide("dividemix", view).clean.mean() < 0.9


def test_fused_doubts_only_the_class_that_is_noisy():
    true = np.arange(1000) % 5
    view, right = simulate(true, np.where((true == 1) & (np.arange(1000) < 400), 0, true))
    clean = divide("fused", view).clean
    assert clean[view.labels != 0].all()
    assert clean[~right].mean() < 0.2 and clean[right & (true == 0)].mean() > 0.9


def test_fused_does_not_let_a_large_class_outvote_a_small_one():
    true = np.repeat([0, 1], [1000, 4])
    view = replace(simulate(true, true)[0], class_noise=np.array([0.05, 0.05]))
    assert divide("fused", view, Options(knn_scale=2)).clean[true == 1].all()


@pytest.mark.parametrize("ablation", ABLATIONS, ids=str)
def test_every_ablation_changes_what_fused_selects_and_still_works(ablation):
    view, right = symmetric(0.4, spread=2)
    # The later stages can undo a change in the first, so the first is compared without them.
    base = (
        {}
        if {"steadiness", "unsteadiness", "knn", "knn_scale"} & set(ablation)
        else {"steadiness": False, "knn": False}
    )
    clean = divide("fused", view, Options(**base, **ablation)).clean
    assert (clean != divide("fused", view, Options(**base)).clean).any()
    assert right[clean].mean() > 0.85


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_view_gives_finite_repeatable_results_and_no_class_is_emptied(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    rows, classes = data.draw(st.integers(1, 60)), data.draw(st.integers(1, 8))

    def values(*shape):  # few distinct values, so that ties, zeros and ones are common
        return rng.choice(data.draw(st.lists(st.floats(0, 1, width=32), min_size=1, max_size=5)), shape).astype("f")

    labels = rng.integers(classes, size=rows, dtype=np.int32)
    history = values(data.draw(st.integers(1, 3)), rows)
    neighbours = rng.integers(-1, rows, (rows, data.draw(st.integers(0, 6))), dtype=np.int32)
    shares = rng.dirichlet(np.ones(classes))
    view = View(labels, history[-1], history, values(rows, 3), neighbours, rng.random(), values(classes), shares)
    options = Options(**data.draw(st.sampled_from([{}, *ABLATIONS])))
    for method in METHODS:
        result = divide(method, view, options)
        assert result.clean.dtype == bool and set(labels[result.clean]) == set(labels)
        for score in (result.weight, *result.scores.values()):
            assert (score.dtype, score.shape) == (np.float32, (rows,))
            assert ((score >= 0) & (score <= 1)).all()
        assert np.array_equal(result.weight, divide(method, view, options).weight)


@pytest.mark.parametrize("method", METHODS)
def test_rows_that_cannot_be_told_apart_all_stay(method):
    prob, none = np.full(40, 0.3), np.full((40, 1), -1, np.int32)
    view = View(np.arange(40) % 2, prob, prob[None], np.ones((40, 2), "f"), none, 0.5, np.full(2, 0.6), np.full(2, 0.5))
    assert divide(method, view).clean.all()


def test_mistakes_are_refused():
    with pytest.raises(LabelcleanError, match="Did you mean 'tssd'"):
        divide("tsd", symmetric(0)[0])
    with pytest.raises(ValidationError, match="steadyness"):
        Options(steadyness=False)


def test_the_options_load_without_numpy():
    code = "import sys, labelclean.selection; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
