"""A run folder as an earlier release left it, with its dataset. Every command must still take it whole."""

import shutil
from pathlib import Path

import datasets
import pytest

import labelclean
from labelclean import spotcheck
from labelclean.manifest import load_audit
from labelclean.runfolder import RunFolder

STORED = Path(__file__).parent.parent / "data" / "format-1"
SOURCE = STORED / "digits.parquet"
CLASSES = ["007", "café", "two"]
# Row 2 is only in the journal, and row 4 only in the manifest.
JUDGED = {
    "train/0": ("drop", "007"),
    "train/1": ("relabel", "two"),
    "train/2": ("keep", "two"),
    "train/4": ("drop", "café"),
}


@pytest.fixture
def run(tmp_path):
    return RunFolder.open(shutil.copytree(STORED / "run", tmp_path / "run"))


def judged(run):
    return {row.id: (row.decision, row.refined_label) for row in load_audit(run).query("reviewed").itertuples()}


def test_its_edits_and_spot_check_are_there_and_survive_refine(run):
    assert run.info["classes"] == CLASSES
    assert judged(run) == JUDGED
    checked = spotcheck.estimate(run, load_audit(run))
    assert (checked.checked, checked.wrong, checked.outdated) == (3, 0, False)

    rows = labelclean.refine(run.path, source=SOURCE).manifest
    assert judged(run) == JUDGED
    assert (rows.decision[3::10] == "relabel").all()  # the planted errors
    assert "typed in a sheet" in run.manifest_path.read_text("utf-8")
    assert "café" in (run.path / "report.html").read_text("utf-8")


def test_it_exports_and_its_model_predicts(run, tmp_path):
    labelclean.export(run.path, tmp_path / "out", format="imagefolder", source=SOURCE)
    rows = load_audit(run).query("decision != 'drop'").set_index("id")
    exported = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=str(tmp_path / "cache"))
    assert {row["source_id"]: CLASSES[row["label"]] for row in exported} == rows.refined_label.to_dict()

    predicted = labelclean.predict(run.path, tmp_path / "out")
    assert sorted(predicted.predicted_label) == sorted(rows.predicted_label)
