"""The review page and a spreadsheet, working on one run at the same time."""

import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from fake_run import make_bare_run
from sheets import Spreadsheet

from labelclean import LabelcleanError
from labelclean.manifest import Audit, Edit, load_audit, writing
from labelclean.manifest import audit as audit_module
from labelclean.reviewing import desk as desk_module


@pytest.fixture
def run(tmp_path):
    """Row 0 is a bird, 1 a cat, 2 a dog, and so on; the machine keeps them all."""
    run = make_bare_run(tmp_path / "run", rows=9)
    republish(run)
    return run


def republish(run, **relabels):
    verdicts = run.verdicts()
    verdicts = verdicts.assign(decision="keep", refined_label=verdicts.given_label)
    for label, row in relabels.items():
        verdicts.loc[row, ["decision", "refined_label", "clean_prob"]] = ["relabel", label, 0.01]
    run.publish(verdicts, run.info)


def judged(rows):
    return {row.Index: (row.decision, row.refined_label) for row in rows[rows.reviewed].itertuples()}


def test_a_verdict_is_stored_without_rewriting_the_manifest(run):
    audit, before = Audit(run), run.manifest_path.read_bytes()
    audit.record([Edit(0, "relabel", "cat"), Edit(1, "drop", "cat")])
    assert run.manifest_path.read_bytes() == before
    assert judged(load_audit(run)) == judged(audit.rows) == {0: ("relabel", "cat"), 1: ("drop", "cat")}
    audit.flush()
    row = Spreadsheet(run).row("train/0")
    assert (row["decision"], row["refined_label"], row["reviewed"]) == ("relabel", "cat", "yes")
    assert not audit.refresh()


def test_a_killed_server_loses_nothing_and_frees_the_lock(run):
    script = f"""
from labelclean.manifest import Audit, Edit
from labelclean.runfolder import RunFolder
run = RunFolder.open({str(run.path)!r})
with run.lock():
    Audit(run).record([Edit(2, "drop", "dog")])
    print("saved", flush=True)
    input()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline().strip() == b"saved"
        with pytest.raises(LabelcleanError, match="Another labelclean command"):
            republish(run)
        assert judged(load_audit(run)) == {2: ("drop", "dog")}  # reading needs no lock
        server.kill()
    assert judged(Audit(run).rows) == {2: ("drop", "dog")}


def test_a_verdict_that_the_disk_has_no_room_for_is_not_shown_as_saved(run):
    resource = pytest.importorskip("resource")
    audit, limits = Audit(run), resource.getrlimit(resource.RLIMIT_FSIZE)
    audit.record([Edit(0, "drop", "bird")])
    resource.setrlimit(resource.RLIMIT_FSIZE, (run.journal_path.stat().st_size + 10, limits[1]))
    try:
        for call in (lambda: audit.record([Edit(1, "drop", "cat")]), audit.flush):
            with pytest.raises(OSError, match="too large"):
                call()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    audit.record([Edit(2, "drop", "dog")])
    assert list(judged(audit.rows)) == list(judged(load_audit(run))) == [0, 2]


def test_a_half_written_verdict_is_ignored_and_a_damaged_one_reported(run):
    Audit(run).record([Edit(0, "drop", "bird")])
    run.journal_path.write_bytes(run.journal_path.read_bytes() + b'[["train/1","dr')
    Audit(run).record([Edit(2, "drop", "dog")])
    assert list(judged(load_audit(run))) == [0, 2]
    run.journal_path.write_bytes(b"[[1]]\n" + run.journal_path.read_bytes())
    with pytest.raises(LabelcleanError, match="line 1 is damaged"):
        load_audit(run)


@pytest.mark.parametrize("bad", [Edit(9, "keep", "cat"), Edit(1, "hold", "cat"), Edit(1, "relabel", "fish")])
def test_a_batch_with_a_bad_verdict_stores_none(run, bad):
    audit = Audit(run)
    with pytest.raises(LabelcleanError):
        audit.record([Edit(0, "drop", "bird"), bad])
    assert judged(audit.rows) == judged(load_audit(run)) == {}


def test_an_undone_row_follows_the_machine_again(run):
    audit = Audit(run)
    audit.record([Edit(0, "drop", "bird")])
    audit.flush()
    audit.record([Edit(0, "keep", "bird", reviewed=False)])
    republish(run, dog=0)
    assert audit.refresh()
    assert (judged(audit.rows), audit.rows.refined_label[0]) == ({}, "dog")


def test_a_csv_edit_made_meanwhile_is_neither_overwritten_nor_ignored(run):
    audit = Audit(run)
    Spreadsheet(run).type("train/1", decision="drop", note="blurred").save()
    audit.record([Edit(0, "drop", "bird")])
    assert audit.refresh()
    audit.flush()
    assert list(judged(audit.rows)) == list(judged(load_audit(run))) == [0, 1]
    assert Spreadsheet(run).row("train/1")["note"] == "blurred"


def test_a_save_during_a_flush_is_not_overwritten(run, monkeypatch):
    audit, sheets, write = Audit(run), [Spreadsheet(run).type("train/1", decision="drop")], audit_module.write_manifest
    monkeypatch.setattr(audit_module, "write_manifest", lambda *args: (write(*args), sheets and sheets.pop().save()))
    audit.record([Edit(0, "drop", "bird")])
    audit.flush()
    assert dropped_in_file(run) == ["train/0", "train/1"]


def during_the_next_write(monkeypatch, action):
    """Hold up the write until another thread has done `action`. The timeout only ends a deadlock."""

    def write(*args):
        monkeypatch.setattr(audit_module, "write_manifest", writing.write_manifest)
        ThreadPoolExecutor(1).submit(action).result(timeout=30)
        writing.write_manifest(*args)

    monkeypatch.setattr(audit_module, "write_manifest", write)


def dropped_in_file(run):
    return sorted(row["id"] for row in Spreadsheet(run).rows if row["decision"] == "drop")


def test_verdicts_during_a_write_are_durable_at_once_and_in_the_next_write(run, monkeypatch):
    audit = Audit(run)
    audit.record([Edit(0, "drop", "bird")])
    during_the_next_write(monkeypatch, lambda: audit.record([Edit(0, "relabel", "cat"), Edit(1, "drop", "cat")]))
    audit.flush()
    assert dropped_in_file(run) == ["train/0"]
    assert Spreadsheet(run).row("train/0")["stamp"].endswith("-1")
    assert judged(load_audit(run)) == judged(audit.rows) == {0: ("relabel", "cat"), 1: ("drop", "cat")}
    assert not audit.refresh()
    audit.flush()
    assert dropped_in_file(run) == ["train/1"]


def test_the_review_takes_a_verdict_during_its_write(run, monkeypatch):
    def drop(row):
        seen = desk.board.state(row)
        to = seen.model_copy(update={"decision": "drop", "reviewed": True})
        assert desk.decide([desk_module.Verdict(row=row, seen=seen, to=to)])["conflicts"] == []

    desk = desk_module.Desk(run)
    monkeypatch.setattr(desk_module, "PAUSE_SECONDS", -1)
    drop(0)
    during_the_next_write(monkeypatch, lambda: drop(1))
    desk.sync()
    assert (list(judged(load_audit(run))), desk.status()["problem"]) == ([0, 1], "")


@pytest.mark.parametrize("stamps", [True, False])
def test_a_save_and_then_a_verdict_during_a_write_both_hold(run, monkeypatch, stamps):
    audit = Audit(run)
    sheet = Spreadsheet(run).type("train/0", decision="drop").type("train/1", decision="drop", note="blurred")
    if not stamps:  # putting them back is a second write, inside the first
        sheet.delete_column("stamp")
    audit.record([Edit(0, "drop", "bird")])
    during_the_next_write(monkeypatch, lambda: (sheet.save(), audit.record([Edit(2, "drop", "dog")])))
    audit.flush()
    assert dropped_in_file(run) == ["train/0", "train/1", "train/2"]
    assert Spreadsheet(run).row("train/1")["note"] == "blurred"
    assert not list(run.path.glob(".staging*"))


def test_a_mistake_saved_during_a_write_is_not_overwritten(run, monkeypatch):
    audit, sheet = Audit(run), Spreadsheet(run).type("train/1", decision="dorp")
    audit.record([Edit(0, "drop", "bird")])
    during_the_next_write(monkeypatch, lambda: (sheet.save(), audit.record([Edit(2, "drop", "dog")])))
    with pytest.raises(LabelcleanError, match="dorp"):
        audit.flush()
    assert b"dorp" in run.manifest_path.read_bytes()


def test_the_file_is_the_same_however_many_chunks_it_is_written_in(run, monkeypatch):
    sheet = Spreadsheet(run).type("train/7", decision="drop", note="blurred").save()
    Audit(run).flush()
    whole = run.manifest_path.read_bytes()
    monkeypatch.setattr(writing, "CHUNK", 2)
    sheet.save()
    Audit(run).flush()
    assert run.manifest_path.read_bytes() == whole


def test_a_broken_manifest_costs_no_verdict_and_is_left_for_its_author(run):
    audit, sheet = Audit(run), Spreadsheet(run).type("train/1", decision="dorp").save()
    audit.record([Edit(0, "drop", "bird")])
    for call in (audit.refresh, audit.flush):
        with pytest.raises(LabelcleanError, match="dorp"):
            call()
    assert b"dorp" in run.manifest_path.read_bytes()
    sheet.type("train/1", decision="drop").save()
    assert audit.refresh()
    assert list(judged(audit.rows)) == [0, 1]


def test_an_old_copy_saved_after_a_review_keeps_the_review(run):
    sheet, audit = Spreadsheet(run), Audit(run)
    audit.record([Edit(0, "relabel", "dog")])
    audit.flush()
    sheet.type("train/1", decision="drop").save()
    assert judged(load_audit(run)) == {0: ("relabel", "dog"), 1: ("drop", "cat")}


def test_an_old_copy_saved_after_a_refine_does_not_bring_old_verdicts_back(run):
    republish(run, dog=0)
    sheet = Spreadsheet(run)
    republish(run, bird=1)
    sheet.type("train/2", decision="drop").save()
    rows = load_audit(run)
    assert rows.refined_label[:2].tolist() == ["bird", "bird"]
    assert judged(rows) == {2: ("drop", "dog")}


def test_the_later_of_two_verdicts_holds_however_often_the_sheet_is_saved(run):
    audit, sheet = Audit(run), Spreadsheet(run).type("train/0", decision="drop").save()
    audit.record([Edit(0, "relabel", "cat")])
    audit.flush()
    sheet.save()
    assert judged(load_audit(run)) == {0: ("relabel", "cat")}
    sheet.type("train/0", decision="keep", refined_label="dog").save()
    assert judged(load_audit(run)) == {0: ("relabel", "dog")}


def test_an_edit_taken_back_in_the_sheet_is_taken_back(run):
    audit, sheet = Audit(run), Spreadsheet(run)
    audit.record([Edit(1, "relabel", "dog")])
    sheet.type("train/0", decision="drop").type("train/1", decision="drop").save()
    audit.flush()
    sheet.type("train/0", decision="keep").type("train/1", decision="keep").save()
    audit.flush()
    assert judged(load_audit(run)) == {1: ("relabel", "dog")}


def test_clearing_reviewed_withdraws_a_confirmation_but_loses_no_correction(run):
    audit = Audit(run)
    audit.record([Edit(0, "keep", "bird"), Edit(1, "drop", "cat")])
    audit.flush()
    Spreadsheet(run).type("train/0", reviewed="").type("train/1", reviewed="no").save()
    assert judged(load_audit(run)) == {1: ("drop", "cat")}


def test_an_old_copy_without_stamps_is_an_error_not_a_set_of_edits(run):
    sheet, audit = Spreadsheet(run).delete_column("stamp"), Audit(run)
    audit.record([Edit(0, "drop", "bird")])
    republish(run, dog=1)
    sheet.save()
    with pytest.raises(LabelcleanError) as error:
        load_audit(run)
    assert f"line {sheet.line('train/0')}: a person's verdict on this image is drop" in str(error.value)
    assert f"line {sheet.line('train/1')}: this row has no stamp and an old clean_prob" in str(error.value)


def test_stamps_are_put_back_before_the_review_goes_on(run):
    Spreadsheet(run).delete_column("stamp").type("train/0", decision="drop").save()
    Audit(run).record([Edit(0, "relabel", "dog")])
    assert judged(load_audit(run)) == {0: ("relabel", "dog")}


def test_the_manifest_alone_carries_an_audit_to_another_folder(run, tmp_path):
    audit = Audit(run)
    audit.record([Edit(0, "relabel", "dog")])
    audit.flush()
    other = make_bare_run(tmp_path / "other", rows=9, seed=5)
    shutil.copy(run.manifest_path, other.manifest_path)
    for _ in range(2):
        assert judged(Audit(other).rows) == {0: ("relabel", "dog")}


def test_a_deleted_manifest_stops_readers_and_is_written_again_by_a_review(run):
    Audit(run).record([Edit(0, "drop", "bird")])
    run.manifest_path.unlink()
    with pytest.raises(LabelcleanError, match="is missing"):
        load_audit(run)
    Audit(run)
    assert Spreadsheet(run).row("train/0")["decision"] == "drop"


def test_a_review_that_changes_nothing_leaves_the_file_as_its_author_saved_it(run):
    Spreadsheet(run).type("train/0", decision="drop", reviewed="yes").save(separator=";")
    before = run.manifest_path.read_bytes()
    Audit(run).flush()
    assert run.manifest_path.read_bytes() == before


@pytest.mark.parametrize("seed", range(2))
def test_in_any_order_of_events_each_row_holds_its_latest_verdict(run, seed):
    rng, classes = random.Random(seed), run.info["classes"]
    audit, sheet, expected = Audit(run), Spreadsheet(run), {}
    for _ in range(25):
        row, label = rng.randrange(3), rng.choice(classes)
        verdict = ("keep" if label == classes[row] else "relabel", label)
        shown = sheet.row(f"train/{row}")
        match rng.choice(["browser", "browser", "type", "type", "save", "reopen", "flush", "refine", "restart"]):
            case "browser":
                expected[row] = rng.choice([verdict, ("drop", label)])
                audit.record([Edit(row, *expected[row])])
            case "type" if shown["refined_label"] != label and shown["decision"][0] + "n" == shown["stamp"][:2]:
                sheet.type(shown["id"], decision=verdict[0], refined_label=label, reviewed="yes").save()
                expected[row] = verdict
            case "save":
                sheet.save()
            case "reopen":
                sheet = Spreadsheet(run)
            case "flush":
                audit.flush()
            case "refine":
                republish(run, **({label: row} if verdict[0] == "relabel" else {}))
            case "restart":
                audit = Audit(run)
        assert judged(load_audit(run)) == expected
