from fake_run import edit_manifest, make_info, make_verdicts

from labelclean.manifest import load_audit
from labelclean.runfolder import RunFolder
from labelclean.summary import summarise


def test_the_figures_of_a_small_audit(tmp_path):
    classes = ["cat", "dog", "empty"]
    verdicts = make_verdicts(list("abcdefg"), ["cat"] * 4 + ["dog"] * 2 + [""], classes).assign(
        decision=["relabel", "relabel", "drop", "keep", "relabel", "keep", "keep"],
        refined_label=["dog", "dog", "cat", "cat", "cat", "dog", ""],
        reason=["mislabelled", "mislabelled", "duplicate", "clean", "mislabelled", "clean", "unlabelled"],
    )
    run = RunFolder(tmp_path)
    run.publish(verdicts, make_info(classes))
    edit_manifest(run, {"a": {"reviewed": "yes"}, "f": {"decision": "drop"}})

    summary = summarise(load_audit(run), run.info)
    assert (summary.kept, summary.relabelled, summary.dropped, summary.unlabelled) == (2, 3, 2, 1)
    assert (summary.reviewed, summary.overruled, summary.flagged, summary.flagged_reviewed) == (2, 1, 4, 1)
    assert summary.drop_reasons == {"duplicate": 1, "reviewer": 1}
    assert summary.pairs == [("cat", "dog", 2), ("dog", "cat", 1)]
    assert summary.classes == [("cat", 4, 1, 2, 1, 1, 0.5), ("dog", 2, 0, 1, 1, 2, 1.0), ("empty", 0, 0, 0, 0, 0, 0)]
    assert summary.splits == {"train": {"keep": 2, "relabel": 3, "drop": 2}}
    assert summarise(verdicts, run.info).dropped == 1
