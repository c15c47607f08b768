"""Verdicts from made-up features: Gaussian clusters, with the truth kept for the asserts."""

import numpy as np
import pytest
import torch
from hypothesis import given as for_any
from hypothesis import settings
from hypothesis import strategies as st
from torch.nn.functional import one_hot

from labelclean.planting import noisy_labels
from labelclean.verdicts import judge, noise
from labelclean.verdicts.decide import DECISION_OF, decide
from labelclean.verdicts.guards import Guesses
from labelclean.verdicts.probe import Probe
from labelclean.verdicts.scores import UNKNOWN, Scores, shortlist
from labelclean.verdicts.survey import Table, describe, find_neighbours

WIDTH = 64


def clusters(sizes, apart=6.0, seed=0, width=WIDTH):
    """Class centres lie about `apart` standard deviations from one another."""
    rng = np.random.default_rng(seed)
    true = np.repeat(np.arange(len(sizes)), sizes)
    centres = rng.normal(size=(len(sizes), width)) * apart / np.sqrt(2 * width)
    return (centres[true] + rng.normal(size=(len(true), width))).astype(np.float32), true


def clean(features, labels, classes=None, threshold=0.5, test=None, pictures=None, truth=None, unlabelled=False):
    count = len(labels)
    test = np.zeros(count, bool) if test is None else test
    pictures = np.arange(count) if pictures is None else pictures
    everyone = np.ones(count, bool)
    table = Table(labels, classes or labels.max() + 1, test * 1, ~test, test, everyone, pictures.astype(np.uint64))
    truth = torch.full((count,), UNKNOWN) if truth is None else torch.from_numpy(truth)
    unit = describe(features, None, everyone, 0)
    _, group = find_neighbours(unit, table, 0)
    judgement = judge.judge(judge.probe(unit, table, group, truth, 0), table, group, truth)
    return decide(judgement, table, group, ~test, threshold, unlabelled), judgement


def flagged(made):
    return made.among(*DECISION_OF)


def assert_no_harm(made, labels, true):
    exported = ~flagged(made) | made.among("mislabelled")
    assert (made.refined != true)[exported].sum() <= (labels != true).sum()
    assert set(made.refined[exported]) == set(labels)


@pytest.mark.parametrize(("rate", "pairs"), [(0.2, None), (0.7, None), (0.35, {0: 1, 1: 2, 2: 3})])
def test_planted_errors_are_found_and_counted(rate, pairs):
    features, true = clusters([150] * 6, apart=7)
    labels = noisy_labels(true, 6, rate, pairs=pairs)
    made, _ = clean(features, labels)
    wrong = labels != true
    assert 2 * (flagged(made) & wrong).sum() / (flagged(made).sum() + wrong.sum()) > 0.95
    assert 1 - made.clean_prob.mean() == pytest.approx(wrong.mean(), rel=0.1)
    assert (made.refined == true)[made.among("mislabelled")].mean() > 0.95


def test_every_class_gets_a_landmark_where_there_are_few_to_go_round(monkeypatch):
    monkeypatch.setattr("labelclean.verdicts.probe.LANDMARKS", (64, 128))
    features, true = clusters([12] * 100, apart=16, width=384)
    unit, labels = describe(features, None, np.ones(len(true), bool), 0), torch.from_numpy(true)
    probe = Probe(unit, labels, torch.full_like(labels, UNKNOWN), 100, 0)
    assert np.bincount(true, probe.first_guess.numpy() == true).min() >= 10


def test_verdicts_on_small_classes_hang_less_on_the_seed_than_one_probe_does(monkeypatch):
    for module in ("probe", "judge"):
        monkeypatch.setattr(f"labelclean.verdicts.{module}.LANDMARKS", (64, 128))
    features, true = clusters([25] * 12, apart=8, width=256)
    everyone, each, truth = np.ones(300, bool), np.arange(300), torch.full((300,), UNKNOWN)
    table = Table(noisy_labels(true, 12, 0.2), 12, 0 * true, everyone, ~everyone, everyone, each.astype(np.uint64))
    unit = describe(features, None, everyone, 0)

    def spread(**options):
        found = [judge.judge(judge.probe(unit, table, each, truth, s, **options), table, each, truth) for s in (0, 9)]
        return (found[0].probs.values[:, 0] - found[1].probs.values[:, 0]).square().mean()

    assert spread() < 0.6 * spread(draws=1)


def test_errors_among_many_small_classes_are_found_though_few_classes_are_listed():
    features, true = clusters([10] * 300, apart=16, width=384)
    labels = noisy_labels(true, 300, 0.1)
    made, _ = clean(features, labels)
    assert flagged(made)[labels != true].mean() > 0.96
    assert flagged(made)[labels == true].mean() < 0.005


def among_1000_classes(rate, height):
    """A probe's evidence with the true class at `height`, the table, and the truth."""
    true, everyone = np.arange(4000) % 1000, np.ones(4000, bool)
    labels, luck = noisy_labels(true, 1000, rate), torch.Generator().manual_seed(0)
    values = 0.005 * torch.randn(4000, 1000, generator=luck) + height * one_hot(torch.from_numpy(true))
    scores = shortlist(values, torch.from_numpy(labels))
    table = Table(labels, 1000, 0 * true, everyone, ~everyone, everyone, np.arange(4000, dtype=np.uint64))
    return judge.Evidence(scores, 1.0, Guesses(scores.best, scores.classes[:, 0])), table, true


@pytest.mark.parametrize("rate", [0, 0.2, 0.8])
def test_random_labels_among_many_classes_are_not_taken_for_doubt(rate):
    evidence, table, true = among_1000_classes(rate, height=0.12)
    belief = noise.infer(evidence.scores, torch.full((1000,), 0.001), torch.full((4000,), UNKNOWN), evidence.apart)
    assert 1 - belief.probs[:, 0].mean() == pytest.approx((table.labels != true).mean(), abs=0.03)


def test_heavy_noise_is_found_among_many_classes_that_overlap():
    features, true = clusters([300] * 40, apart=5.5)
    labels = noisy_labels(true, 40, 0.8)
    made, _ = clean(features, labels)
    assert 1 - made.clean_prob.mean() == pytest.approx((labels != true).mean(), rel=0.05)
    assert (made.refined == true)[made.among("mislabelled")].mean() > 0.9


@settings(max_examples=40, deadline=None, derandomize=True)
@for_any(st.sampled_from([24, 100, 1000]), st.sampled_from([30, 200, 3000]), st.floats(0, 5), st.integers(0, 99))
def test_a_weak_classifier_alone_sets_no_floor_under_the_noise(classes, rows, strength, seed):
    luck = torch.Generator().manual_seed(seed)
    true = torch.randint(classes, (rows,), generator=luck)
    values = torch.randn(rows, classes, generator=luck) + strength * one_hot(true, classes)
    assert noise.least_noise(shortlist(values, true), classes) == 0


def test_networks_do_not_favour_a_label_for_being_on_their_shortlist():
    evidence, table, true = among_1000_classes(0.2, height=0.12)
    logits = torch.randn(4000, 1000, generator=torch.Generator().manual_seed(1)) + 6 * one_hot(torch.from_numpy(true))
    networks = shortlist(logits.softmax(1), torch.from_numpy(table.labels))
    for blend in (judge.with_networks(evidence, networks, table), judge.networks_alone(None, networks, table)):
        assert blend.scores.values[table.labels != true, 0].median() == pytest.approx(0, abs=0.002)


@pytest.mark.parametrize("rate", [0, 0.2])
@pytest.mark.parametrize(
    ("sizes", "apart"),
    [
        ([10] * 5, 7),
        ([40] * 5, 6),
        ([100] * 10, 5),
        ([600, 30], 6),
        ([600, 6], 6),
        ([10] * 200, 11),
        ([60, 60, 1, 2, 3, 4], 6),
        ([150] * 4, 2),  # a backbone that knows little of the domain
        ([150] * 4, 0),  # and one that knows nothing
    ],
    ids=["50", "200", "1000", "20to1", "100to1", "200x10", "rare", "weak", "blind"],
)
def test_no_harm(sizes, apart, rate):
    features, true = clusters(sizes, apart)
    labels = noisy_labels(true, len(sizes), rate)
    assert_no_harm(clean(features, labels, len(sizes))[0], labels, true)


def test_random_labels_stay_and_the_run_says_why():
    features, _ = clusters([100] * 5)
    made, judgement = clean(features, np.random.default_rng(0).integers(5, size=500))
    assert judgement.weakness == "chance"
    assert not flagged(made).any()


def test_two_classes_that_look_the_same_keep_their_labels_while_the_others_are_cleaned():
    features, true = clusters([300] + [150] * 8, apart=9)
    true[:300:2] = 9
    labels = true.copy()
    labels[300:310] = 2
    made, judgement = clean(features, labels)
    assert not flagged(made)[:300].any()
    assert made.among("mislabelled")[300:310].all()
    assert judgement.blind_pairs == [(0, 9)]


def test_a_class_of_four_is_not_judged():
    features, true = clusters([80, 80], apart=8)
    labels = true.copy()
    labels[:4] = 2
    assert clean(features, labels)[0].reasons[:4].tolist() == ["rare_class"] * 4


def test_images_of_no_class_are_dropped_and_not_relabelled():
    features, true = clusters([150] * 6 + [3] * 40, apart=14)
    foreign = true >= 6
    labels = np.where(foreign, np.random.default_rng(0).integers(6, size=len(true)), true)
    made, _ = clean(features, labels)
    assert made.among("foreign")[foreign].mean() > 0.8
    assert not flagged(made)[~foreign].any()


def test_networks_do_not_find_a_class_for_an_image_of_none():
    labels = torch.arange(400) % 4
    values = one_hot(labels) * 0.5 + torch.rand(400, 4, generator=torch.Generator().manual_seed(0)) * 0.6
    values[:10], everyone = 0.02, np.ones(400, bool)
    table = Table(labels.numpy(), 4, np.zeros(400, int), everyone, ~everyone, everyone, np.arange(400, dtype=np.uint64))
    probed = judge.Evidence(shortlist(values, labels), 1.0, Guesses(labels, labels))
    blend = judge.with_networks(probed, shortlist((4.0 * one_hot(labels)).softmax(1), labels), table).scores
    assert blend.margin[10:].min() > probed.scores.margin[10:].min()  # the networks were heard
    assert blend.values[:10].max() < 0.06


@pytest.mark.parametrize(("better", "heard"), [(1, False), (40, True)])
def test_networks_are_not_heard_for_a_gain_that_could_be_luck(better, heard):
    labels, everyone = torch.arange(400) % 4, np.ones(400, bool)
    table = Table(labels.numpy(), 4, np.zeros(400, int), everyone, ~everyone, everyone, np.arange(400, dtype=np.uint64))
    right, wrong = (0.7 * one_hot(guess) + 0.1 * (1 - one_hot(guess)) for guess in (labels, (labels + 1) % 4))
    probe, networks = right.clone(), right.clone()
    probe[: 10 + better], networks[-10:] = wrong[: 10 + better], wrong[-10:]
    probed = judge.Evidence(shortlist(probe, labels), 1.0, Guesses(labels, labels))
    blend = judge.with_networks(probed, shortlist(networks, labels), table).scores
    assert torch.equal(blend.values, probed.scores.values) != heard


def test_copies_leaks_evaluation_splits_and_unlabelled_rows():
    features, true = clusters([100] * 3, apart=9)
    pictures, test, labels = np.arange(300), np.arange(300) % 10 == 9, noisy_labels(true, 3, 0.1)
    labels[:30] = 0
    for copy, original in ((1, 2), (3, 9)):
        pictures[copy], features[copy] = pictures[original], features[original]
    labels[1], labels[19], labels[20] = 1, 2, UNKNOWN
    features[5] = features[4] + 0.01
    made, _ = clean(features, labels, test=test, pictures=pictures)
    reasons = dict(enumerate(made.reasons))
    expected = {1: "duplicate", 2: "clean", 3: "leak", 9: "clean", 5: "clean", 19: "held_out", 20: "unlabelled"}
    assert {row: reasons[row] for row in expected} == expected
    assert made.duplicate_of[[1, 2, 3, 5]].tolist() == [2, -1, 9, 4]
    assert made.refined[[19, 20]].tolist() == [2, UNKNOWN]
    asked, _ = clean(features, labels, test=test, pictures=pictures, unlabelled=True)
    assert (asked.reasons[20], asked.refined[20]) == ("predicted", 0)


def test_of_copies_under_two_labels_the_right_one_stays():
    features, true = clusters([60] * 3, apart=9)
    rows = np.concatenate([np.arange(60, 90), np.arange(180)])
    made, _ = clean(features[rows], np.concatenate([np.zeros(30, int), true]), pictures=rows)
    assert made.reasons.tolist() == ["duplicate"] * 30 + ["clean"] * 180


def test_near_duplicates_do_not_vouch_for_one_another():
    features, true = clusters([100] * 3, apart=8)
    features[1:12] = features[0] + np.random.default_rng(0).normal(size=(11, WIDTH)) * 0.02
    labels = noisy_labels(true, 3, 0.1)
    labels[:12] = 1
    assert clean(features, labels)[0].refined[:12].tolist() == [0] * 12


@pytest.mark.parametrize("seed", [0, 1])
def test_clean_video_frames_stay(seed):
    scenes, true = clusters([8] * 5, seed=seed)
    frames = np.repeat(scenes, 20, 0) + 0.05 * np.random.default_rng(seed).normal(size=(800, WIDTH))
    assert not flagged(clean(frames.astype(np.float32), np.repeat(true, 20))[0]).any()


@pytest.mark.parametrize(("alike", "doubted"), [(120, []), (150, [0])])
def test_a_class_that_is_mostly_one_scene_is_not_swallowed(alike, doubted):
    features, true = clusters([150] * 5, apart=9, seed=1)
    rng = np.random.default_rng(1)
    features[:alike] = 1.5 * rng.normal(size=WIDTH) + 0.05 * rng.normal(size=(alike, WIDTH))
    labels = noisy_labels(true, 5, 0.1, 1)
    made, judgement = clean(features, labels)
    assert not flagged(made)[labels == true].any()
    assert flagged(made)[(labels != true) & (true > 0) & (labels > 0)].all()
    assert judgement.alike_classes == doubted


def test_the_threshold_trades_precision_for_recall():
    features, true = clusters([200] * 4, apart=4.5)
    labels = noisy_labels(true, 4, 0.3)
    few, usual, many = (flagged(clean(features, labels, threshold=t)[0]) for t in (0.1, 0.5, 0.9))
    assert (few <= usual).all() and (usual <= many).all()
    assert few.sum() < usual.sum() < many.sum()


def test_settled_rows_teach_what_the_given_labels_could_not():
    features, true = clusters([100, 100, 40], apart=9)  # the third cluster belongs to class 1, but is all labelled 0
    labels, true = np.where(true == 2, 0, true), np.minimum(true, 1)
    truth = np.full(len(true), UNKNOWN)
    truth[200:228] = 1
    assert not flagged(clean(features, labels)[0])[228:].any()
    assert (clean(features, labels, truth=truth)[0].refined[228:] == 1).mean() > 0.9


def test_leaving_a_row_out_by_formula_hides_its_label():
    features, true = clusters([30] * 3, apart=3)
    unit, given = describe(features, None, np.ones(90, bool), 0), torch.from_numpy(true)
    probe, seen = Probe(unit, given, torch.full((90,), UNKNOWN), 3, 0), []
    for label in range(3):
        choice = probe.choice
        probe._learn(Scores(given.index_fill(0, torch.tensor([0]), label)[:, None], torch.ones(90, 1)))
        probe.choice = choice
        seen.append(probe.scores(unit[[0, 0]], twin=torch.tensor([0, -1])))
    assert torch.allclose(seen[0][0], seen[1][0], atol=1e-3) and torch.allclose(seen[0][0], seen[2][0], atol=1e-3)
    assert (seen[0][1] - seen[1][1]).abs().max() > 0.02


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@for_any(
    st.lists(st.integers(UNKNOWN, 14), min_size=1, max_size=60),
    st.sampled_from([0.0, 1e-20, 1.0, 1e10]),
    st.integers(1, 8),
    st.integers(0, 99),
)
def test_any_labels_and_features_give_finite_probabilities_and_one_decision(labels, scale, width, seed):
    labels, rng = np.array([0, 1, *labels]), np.random.default_rng(seed)
    features = (rng.integers(3, size=(len(labels), width)) * scale).astype(np.float32)
    made, _ = clean(features, labels, classes=15)
    labelled = labels >= 0
    assert ((made.clean_prob[labelled] >= 0) & (made.clean_prob[labelled] <= 1)).all()
    assert ((made.confidence[labelled] >= 0) & (made.confidence[labelled] <= 1 + 1e-6)).all()
    assert len(made.reasons) == len(labels)
    assert (made.refined == labels)[~flagged(made)].all()
    assert set(labels[~flagged(made)]) == set(labels)
