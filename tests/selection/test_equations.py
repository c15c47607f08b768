"""Each step against a small example worked from the papers' equations."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.distance import jensenshannon
from scipy.special import expit, logit
from sklearn.mixture import GaussianMixture

from labelclean.selection import Options, View, adaptive, divide, measures, tssd
from labelclean.selection.meta import meta_score
from labelclean.selection.mixture import low_odds
from labelclean.selection.ranking import lowest_share


def view_of(labels, given_prob=None, **fields):
    rows, classes = len(labels), max(labels) + 1
    given_prob = np.full(rows, 0.9) if given_prob is None else np.asarray(given_prob)
    plain = {
        "history": given_prob[None],
        "features": np.ones((rows, 2), np.float32),
        "neighbours": np.full((rows, 1), -1, np.int32),
        "progress": 0.5,
        "class_noise": np.full(classes, 0.25),
        "class_shares": np.full(classes, 1 / classes),
    }
    return View(np.array(labels), given_prob, **plain | {name: np.array(value) for name, value in fields.items()})


@np.vectorize
def prob_at(divergence):
    return brentq(lambda p: jensenshannon([1, 0], [p, 1 - p], base=2) ** 2 - divergence, 0, 1)


def rows(mask):
    return np.flatnonzero(mask).tolist()


def test_divergence_needs_only_the_given_labels_probability():
    predictions = np.array([[1, 0, 0], [0, 0.4, 0.6], [0.5, 0.5, 0], [0.5, 0.2, 0.3], [0.1, 0.8, 0.1]])
    expected = [jensenshannon([1, 0, 0], p, base=2) ** 2 for p in predictions]
    assert measures.divergence(predictions[:, 0]) == pytest.approx(expected)


def test_similarity_is_the_cosine_to_the_mean_of_the_given_class():
    view = view_of([0, 2, 0, 2], features=np.float32([[3, 0], [0, 1], [0, 4], [0, 2]]))
    assert measures.centre_similarity(view) == pytest.approx([0.6, 1, 0.8, 1])


def test_mixtures_fitted_together_match_scikit_learn_class_by_class():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=900)
    high = rng.random(900) < 0.2 + 0.2 * labels
    values = 0.1 * labels + np.where(high, rng.normal(0.5, 0.08, 900), rng.normal(0.1, 0.06, 900))
    values = (values - values.min()) / np.ptp(values)
    found = expit(low_odds(values, labels))
    for label in range(3):
        x = values[labels == label, None]
        mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=0).fit(x)
        expected = mixture.predict_proba(x)[:, mixture.means_.argmin()]
        assert found[labels == label] == pytest.approx(expected, abs=0.03)


def test_a_wide_noisy_component_does_not_claim_the_very_best_row():
    rng = np.random.default_rng(0)
    values = np.concatenate([[-0.3], rng.normal(0, 0.01, 300), rng.normal(0.6, 0.2, 200)])
    odds = low_odds(values)
    assert (np.diff(odds[np.argsort(values)]) <= 0).all()
    assert odds[0] > 0 > odds[-200:].mean()


def test_a_class_too_small_for_a_mixture_is_judged_with_all_rows():
    values = np.concatenate([np.linspace(0, 0.2, 30), np.linspace(3, 4, 10), [0.05, 0.1, 0.15]])
    assert rows(low_odds(values, np.repeat([0, 1], [40, 3])) < 0) == list(range(30, 40))


def test_percentiles_are_per_group_and_keep_ties_together():
    values, groups = np.array([4.0, 1, 3, 2, 5, 5, 5, 5, 0, 0, 1, 2]), np.repeat([0, 1, 3], 4)
    assert rows(lowest_share(values, groups, 0.5)) == [1, 3, 8, 9]
    assert rows(lowest_share(values, groups, 0.2)) == [1]
    assert rows(lowest_share(values, groups, 1.0)) == [1, 2, 3, 8, 9, 10]


P_LOSS = np.array([0.99, 0.90, 0.95, 0.60, 0.40, 0.20, 0.30, 0.01])
P_FEATURE = np.array([0.99, 0.80, 0.15, 0.20, 0.90, 0.22, 0.45, 0.02])  # their mean: .99 .85 .55 .4 .65 .21 .375 .015


@pytest.mark.parametrize(
    ("settings", "clean"),
    [
        # Cut at 0.5, rows 0 and 1 are positive, 2 to 4 uncertain and 5 to 7 negative.
        ({"certain_threshold": "half", "purify_threshold": "half"}, [0, 1, 2, 4]),
        ({"certain_threshold": "half", "purify_threshold": "rate"}, [0, 1, 2, 3, 4]),
        ({"certain_threshold": "half", "purify_threshold": "half", "loss_share": 0.9}, [0, 1, 2, 3]),
        # Cut at the rate of 0.25, row 6 turns positive.
        ({"certain_threshold": "rate", "purify_threshold": "half"}, [0, 1, 2, 4, 6]),
        # The lowest quarter is rows 5 and 7 by loss and by the mean, and rows 2 and 7 by feature.
        ({"certain_threshold": "percentile", "purify_threshold": "percentile"}, [0, 1, 2, 3, 4, 6]),
        ({"certain_threshold": "percentile", "purify_threshold": "percentile", "loss_share": 0}, [0, 1, 3, 4, 5, 6]),
    ],
)
def test_tssd_divides_and_purifies_by_each_rule(settings, clean):
    odds = {"loss": logit(P_LOSS), "feature": logit(P_FEATURE)}
    found, _, _ = tssd.distil(view_of([0] * 8), Options(combine="mean", **settings), odds, by_class=False)
    assert rows(found) == clean


def test_the_meta_classifier_learns_which_stream_separates_the_certain_rows():
    pairs = np.random.default_rng(0).random((2000, 2))
    certain = abs(pairs[:, 1] - 0.5) > 0.2
    score = meta_score(pairs, certain, pairs[:, 1] > 0.5, seed=0)
    assert ((score > 0.5) == (pairs[:, 1] > 0.5))[~certain].mean() > 0.9
    assert abs(score - (pairs[:, 1] > 0.5))[certain].mean() < 0.05


@pytest.mark.parametrize(("progress", "clean"), [(0.0, [0, 1, 2]), (0.5, [0, 1, 2]), (0.9, [0, 1])])
def test_the_steadiness_test_tightens_as_training_goes_on(progress, clean):
    # s = .0 .0 .13 .27, so mean(s) = 0.1; with mean(d) = 0.2 the limit is 0.1 + 0.08 * (1 - progress).
    history = prob_at([[0.2, 0.2, 0.46, 0.74], [0.2, 0.2, 0.2, 0.2]])
    view = view_of([0] * 4, history[-1], history=history, progress=progress)
    result = divide("adaptive", view, Options(knn=False, unsteadiness="std"))
    assert result.scores["unsteadiness"] == pytest.approx([0, 0, 0.13, 0.27], abs=1e-6)
    assert rows(result.clean) == clean
    assert divide("adaptive", view, Options(knn=False, steadiness=False)).clean.all()


def test_a_row_is_steady_only_if_its_divergence_has_stayed_small():
    history = prob_at([[0.1, 0.7, 0.9], [0.1, 0.1, 0.9]])
    assert measures.unsteadiness(history, "rms") == pytest.approx([0.1, 0.5, 0.9])


def test_the_knn_stage_adds_agreeing_rows_and_removes_only_unsteady_dissenters():
    # mean(s) = 0.1 and mean(d) = 0.2: rows are steady up to s = 0.14, and removable from s = 0.09.
    unsteadiness = np.array([0.1, 0.1, 0.12, 0.08, 0.1, 0.1, 0.1])
    history = prob_at([0.2 + 2 * unsteadiness, np.full(7, 0.2)])
    neighbours = [[1, 2], [5, 0], [0, 3], [0, 2], [5, 0], [4, 1], [5, -1]]
    view = view_of([0, 0, 1, 1, 0, 1, 1], history[-1], history=history, neighbours=neighbours)
    first = np.array([1, 1, 1, 1, 0, 0, 1], bool)
    options = Options(knn_scale=0.45, unsteadiness="std")  # k = 0.45 * sqrt(5) = 1
    clean, _ = adaptive.revise(view, options, first, np.full(7, 0.2))
    assert rows(clean) == [0, 1, 3, 4, 6]  # 2 goes, 3 is steady, 4 joins, and nobody votes on 6


def test_a_plurality_of_the_k_nearest_voters_wins():
    labels = [0, 0, 1, 1, 1, 2, 3, 0, 0]
    neighbours = [[0, 1, 2, 5, 6, 3, 4], [0, 1, 2, 3, 4, 5, 6]]
    view = view_of(labels, neighbours=[[-1] * 7] * 7 + neighbours)
    wins, loses, share = measures.neighbour_vote(view, np.arange(9) < 7, 5)
    assert (rows(wins), rows(loses), share[6:].tolist()) == ([7], [8], [0.5, 0.4, 0.4])


@pytest.mark.parametrize(
    ("divergence", "shares", "clean"),
    [
        ([0.1, 0.2, 0.3, 0.35, 0.6, 0.7, 0.8, 0.9], [0.5, 0.5], [0, 1, 4, 5]),  # four rows lie under the mean
        ([0.1, 0.2, 0.3, 0.35, 0.6, 0.7, 0.8, 0.9], [0.75, 0.25], [0, 1, 2, 4]),
        ([0.3, 0.4, 0.75, 0.76, 0.98, 0.97, 0.99, 0.99], [0.5, 0.5], [0, 5]),  # the cut falls from 0.768 to 0.674
    ],
)
def test_unicon_shares_its_clean_count_among_the_classes(divergence, shares, clean):
    result = divide("unicon", view_of([0] * 4 + [1] * 4, prob_at(divergence), class_shares=shares))
    assert rows(result.clean) == clean
    weights = [0.328 if divergence[row] == 0.97 else 1 for row in clean]  # 0.97 bits are 0.672 nats
    assert result.weight[clean] == pytest.approx(weights, abs=1e-3)


def test_dividemix_has_one_mixture_where_tssd_has_one_for_each_class():
    # Class 1 is hard: the loss of its right labels is that of class 0's wrong ones.
    losses = np.repeat([0.1, 3.0, 3.0, 4.0], [16, 4, 16, 4]) + np.linspace(0, 0.01, 40)
    view = view_of([0] * 20 + [1] * 20, np.exp(-losses))
    assert rows(divide("dividemix", view).clean) == [*range(16), 20]  # row 20 only so that its class lives on
    by_class = divide("tssd", view, Options(streams="loss", certain_threshold="half"))
    assert rows(by_class.clean) == [*range(16), *range(20, 36)]
