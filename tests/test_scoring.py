import pytest
from fake_run import edit_manifest, make_bare_run

from labelclean import LabelcleanError
from labelclean.scoring import score

TRUTH = """id,given,true
train/1,a,a
train/2,a,a
train/3,b,b
train/4,b,b
train/5,a,b
train/6,b,a
train/7,a,b
train/8,a,(none)
test/1,a,a
test/2,b,b
"""
VERDICTS = """id,given_label,refined_label,decision,clean_prob,predicted_label
test/1,a,a,keep,0.9,a
test/2,b,b,keep,0.1,a
train/1,a,a,keep,1.0,a
train/2,a,a,keep,0.9,a
train/3,b,b,keep,0.95,b
train/4,b,a,relabel,0.25,a
train/5,a,b,relabel,0.05,b
train/6,b,a,drop,0.2,a
train/7,a,a,keep,0.6,a
train/8,a,a,drop,0.0,a
"""


def scored(folder, truth=TRUTH, verdicts=VERDICTS, encoding="utf-8"):
    (folder / "truth.csv").write_text(truth, encoding)
    (folder / "verdicts.csv").write_text(verdicts, "utf-8")
    return score(folder / "truth.csv", folder / "verdicts.csv")


def test_every_figure_of_a_worked_example(tmp_path):
    assert scored(tmp_path) == {
        "noise": 50,
        "flagged": 50,
        "dropped": 25,
        "precision": 75,
        "recall": 75,
        "f1": 75,
        "ap": 95,  # (1 + 1 + 1 + 4/5) / 4
        "ece": pytest.approx(100 * (0.05 + 0.55 + 0.6 + 0.15) / 8, abs=0.01),
        "relabels_right": 50,
        "wrong_after": 28.57,  # rows 4 and 7 of seven
        "wrong_exported": 33.33,  # the same of six
        "worst_class_kept": 50,
        "foreign_dropped": 100,
        "test_accuracy": 50,
    }


def test_a_truth_saved_by_a_spreadsheet_scores_the_same(tmp_path):
    saved = "Checked labels\n\n" + TRUTH.replace(",", ";").replace("id;given;true", "ID;Given;TRUE")
    assert scored(tmp_path, saved, encoding="utf-16") == scored(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"truth": TRUTH + "train/9,a,a\n"}, "line 12: 'train/9' is not in the run"),
        ({"truth": TRUTH + "train/1,a,a\n"}, "line 12: 'train/1' is listed twice"),
        ({"truth": TRUTH.replace("train/2,a,a\n", "")}, "lacks 1 of the run's images, such as 'train/2'"),
        ({"truth": TRUTH.replace("train/2,a", "train/2,b")}, "line 3: 'b' is not the label that the run was given"),
        ({"truth": TRUTH.replace("train/2,a,a", "train/2,a,")}, "line 3: 'train/2' has no true label"),
        ({"truth": TRUTH.replace("true", "real")}, "no column 'true'"),
        ({"verdicts": VERDICTS.replace("0.95", "95")}, "line 6: '95' is not a probability"),
        ({"verdicts": VERDICTS.replace("drop", "remove")}, "line 9: 'remove' is not one of"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(tmp_path, change, message):
    with pytest.raises(LabelcleanError, match=message):
        scored(tmp_path, **change)


def test_a_run_is_scored_with_its_audit_and_clean_data_has_no_f1(tmp_path):
    run = make_bare_run(tmp_path / "run", rows=10)
    rows = run.verdicts()
    truth = tmp_path / "truth.csv"
    rows.assign(given=rows.given_label, true=rows.given_label).to_csv(truth, columns=["id", "given", "true"])
    before = score(truth, run.path)
    assert (before["noise"], before["flagged"]) == (0, 30) and "f1" not in before
    edit_manifest(run, {rows.id[rows.decision == "drop"].iloc[0]: {"decision": "keep"}})
    assert score(truth, run.manifest_path)["flagged"] == 20
