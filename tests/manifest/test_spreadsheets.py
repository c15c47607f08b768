"""Names and edits survive whatever opens and saves the manifest."""

import csv
import re
import shutil
import subprocess

import pandas as pd
import pytest
from fake_run import make_bare_run
from hypothesis import given, settings
from hypothesis import strategies as st
from sheets import Spreadsheet

from labelclean import LabelcleanError
from labelclean.manifest import Audit, Edit, load_audit

AWKWARD = (
    *("007", "7", "12", "NA", "null", "1-2", "TRUE", "=x", "+1", "-a", "@b", "1e5", "1.50", "50%", "$5", "(3)", "3/4"),
    *("Mar-1", "1 May", "10:30", "1234567890123456", "'q", "#N/A", "<b>", "a;=1", 'a,"b"', "Cat", "cat", "cat ", "猫"),
    *("café", "two\nlines"),
)


def outcome(run):
    return load_audit(run)[["id", "decision", "refined_label", "reviewed"]].to_numpy().tolist()


def awkward_run(folder):
    return make_bare_run(folder, AWKWARD, ids=[*AWKWARD, *(f"{name}/1.jpg" for name in AWKWARD)])


def test_ordinary_names_are_written_as_they_are(tmp_path):
    names = ("cat", "3", "0", "maple_tree", "Golden-Delicious", "n01440764", "may", "4x4", "A300", "猫")
    run = make_bare_run(tmp_path, names, ids=[f"train/{name}/1.jpg" for name in names])
    assert {(row["id"], row["given_label"]) for row in Spreadsheet(run).rows} == {
        (f"train/{n}/1.jpg", n) for n in names
    }


def test_no_cell_can_run_as_a_formula(tmp_path):
    run = awkward_run(tmp_path)
    Spreadsheet(run).type("cat", **{"=note": "=1+1", "score": "-0.5"}).save()
    audit = Audit(run)
    audit.record([Edit(0, "relabel", "=x")])
    audit.flush()
    sheet = Spreadsheet(run)
    assert sheet.row("cat").pop("score") == "-0.5"
    cells = [cell for row in sheet.rows for pair in row.items() for cell in pair]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if re.search(r"(^\s*|[;\t\n])[=+@-]", cell)]


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice (soffice) is not installed")
def test_a_round_trip_through_libreoffice(tmp_path):
    run = awkward_run(tmp_path / "run")
    Spreadsheet(run).type("cat", refined_label="'1-2").type("Cat", decision="drop").save()
    expected = outcome(run)
    shutil.copy(run.manifest_path, tmp_path / "protected.csv")
    (tmp_path / "bare.csv").write_bytes(re.sub(rb"(?m)(^|,)'", rb"\1", run.manifest_path.read_bytes()))
    subprocess.run(
        [
            *("soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"),
            "--infilter=CSV:44,34,76,1,,1033,false,true",  # detect dates and other special numbers
            *("--convert-to", "csv:Text - txt - csv (StarCalc):59,34,76", "--outdir", "saved"),
            *("protected.csv", "bare.csv"),
        ],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    shutil.copy(tmp_path / "saved/protected.csv", run.manifest_path)
    assert b"stamp" in run.manifest_path.read_bytes().split(b";")[11]
    assert outcome(run) == expected
    # Without the apostrophes LibreOffice does rewrite the names, and that must not pass for edits.
    shutil.copy(tmp_path / "saved/bare.csv", run.manifest_path)
    with pytest.raises(LabelcleanError, match=r"line \d+"):
        load_audit(run)


@pytest.mark.parametrize("classes", [AWKWARD, ("0", "1", "2", "")], ids=["awkward", "numbers and gaps"])
def test_a_round_trip_through_pandas_with_its_defaults(tmp_path, classes):
    run = make_bare_run(tmp_path, classes, rows=40)
    expected = outcome(run)
    pd.read_csv(run.manifest_path).to_csv(run.manifest_path)
    assert outcome(run) == expected


def test_a_typed_name_that_the_spreadsheet_converted(tmp_path):
    run = make_bare_run(tmp_path / "one", ("cat", "007", "true"))
    Spreadsheet(run).type("train/0", refined_label="7").type("train/3", refined_label="TRUE").save()
    assert load_audit(run).refined_label[[0, 3]].tolist() == ["007", "true"]

    run = make_bare_run(tmp_path / "two", ("cat", "007", "7"))
    Spreadsheet(run).type("train/0", refined_label="7").save()
    with pytest.raises(LabelcleanError, match="'7' could be more than one class"):
        load_audit(run)


def test_trimming_that_turns_one_class_into_another_is_no_edit(tmp_path):
    run = make_bare_run(tmp_path, ("cat", "cat "))
    run.manifest_path.write_bytes(run.manifest_path.read_bytes().replace(b"cat ", b"cat"))
    with pytest.raises(LabelcleanError, match="given_label is 'cat', but this image's is 'cat '"):
        load_audit(run)


def test_the_windows_code_page_keeps_accents_and_its_losses_are_reported(tmp_path):
    run = make_bare_run(tmp_path / "latin", ("café", "œuf"), ids=["é.jpg", "€.jpg"])
    expected = outcome(run)
    Spreadsheet(run).save(separator=";", encoding="cp1252", newline="\r\n")
    assert outcome(run) == expected

    run = make_bare_run(tmp_path / "cjk", ("猫", "犬"))
    run.manifest_path.write_bytes(run.manifest_path.read_text("utf-8-sig").encode("cp1252", "replace"))
    with pytest.raises(LabelcleanError, match=r"line 2: .*CSV UTF-8"):
        load_audit(run)


names = st.one_of(
    st.sampled_from(AWKWARD),
    st.text("07.,-=';\"\t\n\r eE", min_size=1, max_size=4),
    st.text(st.characters(codec="utf-8"), min_size=1, max_size=6),
)
dialects = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "above": st.sampled_from(["", "Audit, second pass\n\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "blanks": st.booleans(),
    }
)


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    st.lists(names, min_size=2, max_size=8, unique=True),
    st.lists(names, min_size=8, max_size=16, unique=True),
    dialects,
)
def test_any_names_survive_any_dialect(tmp_path_factory, classes, ids, dialect):
    run = make_bare_run(tmp_path_factory.mktemp("run"), classes, ids=ids)
    verdicts = run.verdicts()
    expected = [[*row, False] for row in verdicts[["id", "decision", "refined_label"]].to_numpy().tolist()]
    kept = verdicts[verdicts.decision == "keep"].sort_values("clean_prob")
    edited, donor = kept.index[-1], kept.index[0]

    sheet = Spreadsheet(run)
    sheet.rows[-1].update(decision="Drop ", refined_label=sheet.rows[-len(kept)]["given_label"])
    expected[edited][1:] = ["drop", verdicts.given_label[donor], True]
    for row in sheet.rows:
        row.update(clean_prob=row["clean_prob"].replace(".", ","), note="")
    sheet.rows.reverse()
    sheet.save(**dialect)
    assert outcome(run) == expected
