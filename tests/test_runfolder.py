import errno
import itertools
import json
import os
import shutil

import pytest
from fake_run import edit_manifest, make_bare_run, make_images, make_info, make_run, make_verdicts
from sheets import Spreadsheet

from labelclean import LabelcleanError, files
from labelclean.manifest import Audit, Edit, load_audit
from labelclean.runfolder import RunFolder

CLASSES = ("bird", "cat", "dog")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def judged(run):
    rows = load_audit(run)
    return {row.id: (row.decision, row.refined_label) for row in rows[rows.reviewed].itertuples()}


def publish(run, images, classes=CLASSES):
    """`images` is {id: (given label, digest)}."""
    given, digests = zip(*images.values(), strict=True)
    run.publish(make_verdicts(list(images), given, classes, digests=digests, relabel=0, drop=0), make_info(classes))


@pytest.fixture
def audited(tmp_path):
    run = RunFolder(tmp_path / "run")
    publish(run, {"a": ("bird", "1"), "b": ("cat", "2"), "c": ("cat", "3")})
    edit_manifest(run, {"a": {"refined_label": "dog", "note": "a puppy"}})
    Audit(run).record([Edit(1, "drop", "cat")])
    return run


def test_the_same_verdicts_give_the_same_manifest(tmp_path):
    first, second = make_bare_run(tmp_path / "1"), make_bare_run(tmp_path / "2", seed=1)
    make_bare_run(second.path)
    assert first.manifest_path.read_bytes() == second.manifest_path.read_bytes()


def test_a_second_run_keeps_edits_and_notes_even_of_images_that_moved(audited):
    publish(audited, {"new": ("cat", "9"), "c": ("cat", "2"), "b": ("cat", "3"), "dog/a": ("dog", "1")})
    assert judged(audited) == {"c": ("drop", "cat"), "dog/a": ("keep", "dog")}
    assert {row["id"]: row["note"] for row in Spreadsheet(audited).rows if row["note"]} == {"dog/a": "a puppy"}


def test_deleting_a_dropped_image_is_no_obstacle(audited):
    publish(audited, {"a": ("bird", "1"), "c": ("cat", "3")})
    assert judged(audited) == {"a": ("relabel", "dog")}


@pytest.mark.parametrize(
    ("images", "classes", "message"),
    [
        ({"b": ("cat", "2")}, CLASSES, "'a' is gone"),
        ({"a": ("bird", "1"), "b": ("cat", "8")}, CLASSES, "'b' has changed"),
        ({"a": ("bird", "1"), "b": ("cat", "2")}, CLASSES[:2], "'dog', which is no longer a class"),
        ({"a": ("cat", "1"), "b": ("cat", "2")}, CLASSES, "is now given as 'cat'"),
    ],
)
def test_a_second_run_that_would_lose_an_edit_changes_nothing(audited, images, classes, message):
    before = contents(audited.path)
    with pytest.raises(LabelcleanError, match=message):
        publish(audited, images, classes)
    assert contents(audited.path) == before


def test_a_manifest_that_is_unreadable_or_not_ours_is_not_replaced(audited, tmp_path):
    edit_manifest(audited, {"c": {"decision": "dorp"}})
    with pytest.raises(LabelcleanError, match="dorp"):
        audited.check_publishable()
    (tmp_path / "manifest.csv").write_text("mine")
    with pytest.raises(LabelcleanError, match="someone's work"):
        make_bare_run(tmp_path)
    assert (tmp_path / "manifest.csv").read_text() == "mine"


def test_a_kill_at_any_step_of_publishing_leaves_the_old_state_or_the_new(audited, tmp_path, monkeypatch):
    copies = []

    def copy_first(function):
        def step(*args, **options):
            copies.append(shutil.copytree(audited.path, tmp_path / f"killed{len(copies)}"))
            return function(*args, **options)

        return step

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "rmdir"):
            patch.setattr(os, name, copy_first(getattr(os, name)))
        publish(audited, {"moved": ("bird", "1"), "b": ("cat", "2")}, (*CLASSES, "fish"))

    outcomes = set()
    for run in map(RunFolder.open, copies):
        as_left = len(run.info["classes"]), tuple(judged(run).items())
        with run.lock():
            assert (len(run.info["classes"]), tuple(judged(run).items())) == as_left
        assert set(contents(run.path)) == set(contents(audited.path))
        outcomes.add(as_left)
    assert outcomes == {
        (3, (("a", ("relabel", "dog")), ("b", ("drop", "cat")))),
        (4, (("moved", ("relabel", "dog")), ("b", ("drop", "cat")))),
    }


def test_a_full_disk_at_any_file_leaves_everything_as_it_was(audited, monkeypatch):
    before = contents(audited.path)
    for room in range(4):
        calls = itertools.count()

        def sync(_, calls=calls, room=room):
            if next(calls) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(files, "sync_file", sync)
        with pytest.raises(OSError, match="No space"):
            audited.publish(audited.verdicts(), audited.info | {"name": "new"})
        assert contents(audited.path) == before


def test_a_manifest_that_excel_holds_open_stops_publishing_whole(audited, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    before = contents(audited.path)
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(LabelcleanError, match="Close it and try again"):
        audited.publish(audited.verdicts(), audited.info | {"name": "new"})
    assert contents(audited.path) == before


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() == 0, reason="permissions do not bind this user")
def test_a_read_only_folder_can_be_read_and_says_so_to_writers(audited):
    (audited.path / ".lock").unlink(missing_ok=True)
    audited.path.chmod(0o555)
    try:
        assert len(judged(RunFolder.open(audited.path))) == 2
        with pytest.raises(LabelcleanError, match="read-only"):
            Audit(audited)
    finally:
        audited.path.chmod(0o755)


def test_a_moved_run_and_a_moved_dataset_work_and_a_changed_one_is_named(tmp_path):
    make_run(make_images(tmp_path / "images", per_class=2), tmp_path / "run")
    run = RunFolder.open((tmp_path / "run").rename(tmp_path / "elsewhere"))
    assert run.source().ids == load_audit(run).id.tolist()
    moved = (tmp_path / "images").rename(tmp_path / "photos")
    assert len(run.source(moved)) == 6
    (moved / "cat/001.png").unlink()
    with pytest.raises(LabelcleanError, match=r"cat/001\.png"):
        run.source(moved)


def test_what_is_not_a_run_of_this_format_is_refused(audited):
    with pytest.raises(LabelcleanError, match=r"no run folder .* Did you mean .*run'"):
        RunFolder.open(audited.path.with_name("rnu"))
    with pytest.raises(LabelcleanError, match="holds no finished run"):
        RunFolder.open(audited.path.parent)
    audited.verdicts_path.write_bytes(b"not parquet")
    with pytest.raises(LabelcleanError, match=r"verdicts\.parquet is damaged"):
        load_audit(audited)
    for text, message in ((json.dumps({"format_version": 2}), "Upgrade labelclean"), ("[", "damaged")):
        (audited.path / "run.json").write_text(text)
        with pytest.raises(LabelcleanError, match=message):
            RunFolder.open(audited.path)


def test_a_nan_never_reaches_a_manifest(audited):
    with pytest.raises(ValueError, match="clean_prob"):
        audited.publish(audited.verdicts().assign(clean_prob=float("nan")), audited.info)


def test_links_in_a_run_folder_lead_no_write_outside_it(audited, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "run.json").write_text("mine")
    for name in (".next", ".staging"):
        (audited.path / name).symlink_to(outside)
    Audit(audited).flush()
    audited.journal_path.unlink()
    audited.journal_path.symlink_to(outside / "run.json")
    with pytest.raises(LabelcleanError, match="is a link"):
        Audit(audited)
    assert contents(outside) == {"run.json": b"mine"}


def test_an_atomic_write_that_fails_leaves_the_old_file_and_no_other(tmp_path):
    with files.atomic(tmp_path / "file") as temporary:
        temporary.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.atomic(tmp_path / "file") as temporary:
        temporary.write_text("new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"file": b"old"}
