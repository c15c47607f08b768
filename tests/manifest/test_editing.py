"""What typing into manifest.csv means."""

import pytest
from fake_run import make_info, make_verdicts
from sheets import Spreadsheet

from labelclean import LabelcleanError
from labelclean.manifest import COLUMNS, load_audit
from labelclean.runfolder import RunFolder

CLASSES = ["bird", "cat", "dog"]


@pytest.fixture
def run(tmp_path):
    """Three cats, named for what the machine did with them, and an unlabelled image."""
    verdicts = make_verdicts(["kept", "moved", "dropped", "blank"], ["cat", "cat", "cat", ""], CLASSES)
    verdicts["decision"] = ["keep", "relabel", "drop", "keep"]
    verdicts["refined_label"] = ["cat", "dog", "dog", ""]
    verdicts["clean_prob"] = [1 - 2e-9, 3e-12, 0.3, float("nan")]
    run = RunFolder(tmp_path / "run")
    run.publish(verdicts, make_info(CLASSES))
    return run


def test_the_file_has_the_columns_and_the_suspects_first(run):
    rows = Spreadsheet(run).rows
    assert run.manifest_path.read_bytes().startswith(b"\xef\xbb\xbfid,")
    assert list(rows[0]) == [*COLUMNS, "stamp"]
    assert [row["id"] for row in rows] == ["moved", "dropped", "kept", "blank"]
    assert [row["clean_prob"] for row in rows] == ["3e-12", "0.3", "0.999999998", ""]
    assert not load_audit(run).reviewed.any()


@pytest.mark.parametrize(
    ("id_", "cells", "expected"),
    [
        ("kept", {"refined_label": "dog"}, ("relabel", "dog")),
        ("kept", {"refined_label": " Dog"}, ("relabel", "dog")),
        ("kept", {"decision": "relabel", "refined_label": "dog"}, ("relabel", "dog")),
        ("kept", {"decision": "", "refined_label": "dog"}, ("relabel", "dog")),
        ("kept", {"decision": "DROP"}, ("drop", "cat")),
        ("kept", {"decision": "drop", "refined_label": "bird"}, ("drop", "bird")),
        ("kept", {"reviewed": "x"}, ("keep", "cat")),
        ("moved", {"decision": "Keep "}, ("keep", "cat")),
        ("moved", {"decision": "keep", "refined_label": ""}, ("keep", "cat")),
        ("moved", {"decision": "keep", "refined_label": "cat"}, ("keep", "cat")),
        ("moved", {"refined_label": "cat"}, ("keep", "cat")),
        ("moved", {"refined_label": "bird"}, ("relabel", "bird")),
        ("moved", {"decision": "drop"}, ("drop", "dog")),
        ("moved", {"reviewed": "TRUE"}, ("relabel", "dog")),
        ("dropped", {"decision": "keep"}, ("keep", "cat")),
        ("dropped", {"decision": "relabel"}, ("relabel", "dog")),
        ("dropped", {"refined_label": "bird"}, ("relabel", "bird")),
        ("dropped", {"refined_label": "cat"}, ("keep", "cat")),
        ("blank", {"refined_label": "bird"}, ("relabel", "bird")),
        ("blank", {"decision": "drop"}, ("drop", "")),
    ],
)
def test_an_edit_means_what_it_says_and_touches_no_other_row(run, id_, cells, expected):
    Spreadsheet(run).type(id_, **cells).save()
    rows = load_audit(run).set_index("id")
    assert (rows.decision[id_], rows.refined_label[id_]) == expected
    assert rows.index[rows.reviewed].tolist() == [id_]
    assert rows.machine_decision.tolist() == ["keep", "relabel", "drop", "keep"]


@pytest.mark.parametrize(
    ("id_", "cells", "message"),
    [
        ("kept", {"decision": "relabel"}, "relabel needs a new class"),
        ("kept", {"decision": "dorp"}, "decision 'dorp' is not one of .* Did you mean 'drop'"),
        ("kept", {"decision": ""}, "the decision is empty"),
        ("kept", {"refined_label": "dgo"}, "refined_label 'dgo' is not a class. Did you mean 'dog'"),
        ("kept", {"refined_label": "02-Jan"}, ".*with an apostrophe"),
        ("kept", {"refined_label": ""}, "refined_label is empty"),
        ("kept", {"given_label": "dog"}, "given_label is 'dog', but this image's is 'cat'"),
        ("kept", {"reviewed": "maybe"}, "reviewed 'maybe' is neither yes nor no"),
        ("kept", {"id": "kpet"}, "'kpet' is not an image of this run. Did you mean 'kept'"),
        ("kept", {"id": ""}, "the id is empty"),
        ("moved", {"decision": "keep", "refined_label": "bird"}, "keep means the given label 'cat'"),
    ],
)
def test_an_unclear_edit_is_an_error_with_its_line(run, id_, cells, message):
    sheet = Spreadsheet(run)
    line = sheet.line(id_)
    sheet.type(id_, **cells).save()
    with pytest.raises(LabelcleanError, match=f"line {line}: {message}"):
        load_audit(run)


def test_missing_and_repeated_rows_are_named(run):
    sheet = Spreadsheet(run)
    sheet.rows[3] = sheet.rows[0]
    sheet.save()
    with pytest.raises(LabelcleanError, match=r"(?s)line 5: 'moved' is also on line 2.*1 of the 4 .* such as 'blank'"):
        load_audit(run)


def test_a_sort_of_only_some_columns_is_noticed(run):
    sheet = Spreadsheet(run)
    sheet.rows[0]["stamp"], sheet.rows[1]["stamp"] = sheet.rows[1]["stamp"], sheet.rows[0]["stamp"]
    sheet.save()
    with pytest.raises(LabelcleanError, match="line 2: the stamp is not this row's"):
        load_audit(run)


def test_a_damaged_stamp_does_not_pass_for_an_edit(run):
    sheet = Spreadsheet(run)
    sheet.type("moved", stamp="k" + sheet.row("moved")["stamp"][1:]).save()
    with pytest.raises(LabelcleanError, match="line 2: the stamp is not this row's"):
        load_audit(run)


def test_a_deleted_column_matters_only_if_it_holds_decisions(run):
    sheet = Spreadsheet(run).type("moved", decision="keep")
    for name in ("stamp", "reviewed", "clean_prob", "confidence", "reason"):
        sheet.delete_column(name).save()
        assert load_audit(run).refined_label.tolist() == ["cat", "cat", "dog", ""]
    sheet.delete_column("decision").save()
    with pytest.raises(LabelcleanError, match="has no column 'decision'"):
        load_audit(run)
