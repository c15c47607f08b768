import numpy as np
import pytest
from fake_run import edit_manifest, make_bare_run, make_info, make_verdicts
from scipy.stats import binom, binomtest

from labelclean import LabelcleanError, spotcheck
from labelclean.manifest import load_audit

CLASSES = ["a", "b", "c"]


def table(count=200):
    given = [("a", "b", "c", "")[row % 4] for row in range(count)]
    splits = ["test" if row % 5 == 0 else "train" for row in range(count)]
    return make_verdicts([str(row) for row in range(count)], given, CLASSES, splits)


def answered(run, answers):
    sample = spotcheck.draw(load_audit(run), run.info, 10, seed=0)
    for entry, answer in zip(sample.drawn, answers, strict=False):
        entry.answer = answer
    sample.save(run)
    return sample


@pytest.mark.parametrize(("wrong", "checked"), [(0, 1), (1, 1), (0, 200), (3, 200), (50, 50)])
def test_the_interval_is_the_exact_binomial_one(wrong, checked):
    assert spotcheck.interval(wrong, checked) == pytest.approx(tuple(binomtest(wrong, checked).proportion_ci()))


@pytest.mark.parametrize("rate", [0.001, 0.02, 0.3])
def test_the_interval_holds_the_true_rate_as_often_as_it_says(rate):
    intervals = [spotcheck.interval(wrong, 100) for wrong in range(101)]
    assert (
        sum(binom.pmf(wrong, 100, rate) for wrong, (low, high) in enumerate(intervals) if low <= rate <= high) >= 0.95
    )


def test_the_sample_is_of_the_cleaned_data_with_its_cleaned_labels():
    rows = table()
    cleaned = rows[(rows.split == "train") & (rows.decision != "drop") & (rows.given_label != "")]
    sample = spotcheck.draw(rows, make_info(CLASSES), 1000)
    assert sorted((entry.id, entry.label) for entry in sample.drawn) == sorted(
        zip(cleaned.id, cleaned.refined_label, strict=True)
    )


def test_the_start_of_a_sample_favours_no_rows():
    rows, info = table(20), make_info(CLASSES)
    population = len(spotcheck.draw(rows, info, 20).drawn)
    starts = [entry.id for seed in range(150) for entry in spotcheck.draw(rows, info, 8, seed).drawn[:3]]
    counts = np.unique(starts, return_counts=True)[1] / (len(starts) / population)
    assert len(counts) == population
    assert 0.6 < counts.min() < counts.max() < 1.4


def test_only_answers_before_the_first_gap_count(tmp_path):
    run = make_bare_run(tmp_path)
    assert spotcheck.estimate(run, load_audit(run)) is None
    answered(run, [])
    assert spotcheck.estimate(run, load_audit(run)) is None
    answered(run, ["right", "wrong", "right", "right", None, "wrong"])
    result = spotcheck.estimate(run, load_audit(run))
    assert (result.checked, result.wrong, result.rate) == (4, 1, 0.25)
    assert "1 of 4" in str(result)


def test_other_reviewing_changes_no_figure_and_outside_the_sample_outdates_it(tmp_path):
    run = make_bare_run(tmp_path)
    sampled = [entry.id for entry in answered(run, ["right", "wrong"]).drawn]
    before = spotcheck.estimate(run, load_audit(run))
    edit_manifest(run, {id_: {"decision": "drop"} for id_ in sampled})
    assert spotcheck.estimate(run, load_audit(run)) == before
    assert not before.outdated

    other = load_audit(run).query("decision == 'keep'").id.iloc[0]
    edit_manifest(run, {other: {"decision": "drop"}})
    after = spotcheck.estimate(run, load_audit(run))
    assert (after.rate, after.outdated) == (before.rate, True)
    assert "has changed since" in str(after)


def test_nothing_to_draw_and_a_damaged_file_are_explained(tmp_path):
    with pytest.raises(LabelcleanError, match="no labelled image"):
        spotcheck.draw(table().assign(decision="drop"), make_info(CLASSES), 5)
    run = make_bare_run(tmp_path)
    (tmp_path / spotcheck.FILE).write_text('{"drawn": 3')
    with pytest.raises(LabelcleanError, match=r"spotcheck\.json is damaged"):
        spotcheck.estimate(run, load_audit(run))
