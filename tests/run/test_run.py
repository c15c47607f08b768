"""Whole runs on real images with a real backbone."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch
from click.testing import CliRunner
from digits import FLAGS, NAMES, SMALL, f1, write_digits
from fake_run import edit_manifest, make_images
from PIL import Image

import labelclean
from labelclean import LabelcleanError, demo
from labelclean.cli import main
from labelclean.runfolder import RunFolder
from labelclean.settings import Judging

QUICK = SMALL | {"effort": "quick"}


def test_the_default_finds_the_errors_and_leaves_the_test_split(finished, digits):
    assert f1(finished, digits[1]) > 0.9
    assert (finished.manifest.query("split == 'test'").decision == "keep").all()
    assert finished.info["estimated_noise"] == pytest.approx(1 / 7, rel=0.2)
    assert finished.info["accuracy"]["test"]["top1"] > 0.85
    scores = RunFolder(finished.path).verdicts().filter(like="score_").columns.str.removeprefix("score_")
    assert set(scores) == {"loss", "divergence", "neighbours"}
    assert (finished.path / "report.html").is_file()


@torch.no_grad()
def test_plain_timm_loads_a_fine_tuned_model_that_predicts_what_the_manifest_says(finished, digits):
    model = timm.create_model(f"local-dir:{finished.path / 'model'}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    rows = finished.manifest[::3]
    logits = model(torch.stack([prepare(Image.open(digits[0] / name).convert("RGB")) for name in rows.id]))
    names = pd.Series(model.pretrained_cfg["label_names"])[logits.argmax(1).tolist()]
    assert (names.to_numpy() == rows.predicted_label.to_numpy()).mean() > 0.97
    before = timm.create_model(SMALL["backbone"], pretrained=True, img_size=SMALL["image_size"])
    changed = [
        not torch.equal(a.mlp.fc1.weight, b.mlp.fc1.weight) for a, b in zip(model.blocks, before.blocks, strict=True)
    ]
    assert changed[-1] and not changed[0]


def test_predict_prints_a_row_for_each_file(finished, digits, tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"no image")
    printed = CliRunner().invoke(main, ["predict", str(finished.path), str(digits[0] / "test"), str(tmp_path)])
    rows = pd.read_csv(io.StringIO(printed.stdout), keep_default_na=False)
    assert len(rows) == len(list(digits[0].glob("test/*/*"))) + 1
    folders = [Path(path).parent.name for path in rows.path[:-1]]
    assert (rows.predicted_label[:-1] == folders).mean() > 0.8
    assert rows.reason.iloc[-1] == "unreadable"


@pytest.mark.parametrize("method", ["fused", "tssd", "adaptive", "dividemix", "unicon", "ce"])
def test_each_method_works_from_the_cache(method, finished, digits, tmp_path):
    result = labelclean.run(digits[0], tmp_path, method=method, **QUICK)
    assert result.info["encoded"] == 0
    assert f1(result, digits[1]) > 0.75


def test_a_resnet_is_fine_tuned_too(digits, tmp_path):
    assert f1(labelclean.run(digits[0], tmp_path, backbone="resnet18", image_size=64), digits[1]) > 0.8


def test_a_messy_folder(finished, digits, tmp_path, monkeypatch):
    root = shutil.copytree(digits[0], tmp_path / "images")
    (root / "train/=empty").mkdir()
    (root / "train/one/broken.png").write_bytes(b"\x89PNG")
    (root / "train/one/notes.txt").write_text("no image")
    shutil.copy(root / "train/one/001.png", root / "train/two/copy.png")
    Image.open(next((root / "test/two").iterdir())).save(root / "train/two/leak.bmp")
    (root / "train/two/002.png").rename(root / "train/zero/moved.png")
    monkeypatch.chdir(root)
    for _ in range(2):  # the second time, the first run's folder lies among the images
        printed = CliRunner().invoke(main, ["run", ".", "--effort", "quick", *FLAGS])
    result = labelclean.Result("labelclean-runs/images")
    rows = result.manifest.set_index("id")
    names = ["one/broken.png", "two/copy.png", "one/001.png", "two/leak.bmp", "zero/moved.png"]
    assert rows.reason[[f"train/{name}" for name in names]].tolist() == [
        "unreadable",
        "duplicate",
        "clean",
        "leak",
        "mislabelled",
    ]
    assert result.info["classes"] == sorted(["=empty", *NAMES])
    assert "1 not an image" in printed.stderr and "labelclean review labelclean-runs" in printed.stdout
    assert "\x1b" not in printed.output and "\r" not in printed.output
    labelclean.export(result, tmp_path / "out")
    assert len(list((tmp_path / "out").rglob("*.png"))) == (rows.decision != "drop").sum()


def test_a_python_dataset_comes_back_cleaned_and_gets_a_folder_of_its_own(finished, digits, tmp_path, monkeypatch):
    import datasets  # here, so that the other tests run without it

    monkeypatch.chdir(tmp_path)
    truth = digits[1][digits[1].index.str.startswith("train")]
    columns = {
        "image": [str(digits[0] / name) for name in truth.index],
        "label": [n.split("/")[1] for n in truth.index],
    }
    data = datasets.Dataset.from_dict(columns | {"true": truth.tolist()}).cast_column("image", datasets.Image())
    result = labelclean.run(data, label_column="label", **QUICK)
    cleaned = result.dataset()["train"].remove_columns("image").to_pandas()
    assert (cleaned.label == cleaned.true).mean() > 0.97
    assert labelclean.run(data.select(range(30)), label_column="label", **QUICK).path != result.path


def test_images_that_are_all_alike_leave_every_class_in_place(tmp_path):
    for name in "ab":
        (tmp_path / "images" / name).mkdir(parents=True)
        for number in range(6):
            Image.new("RGB", (8, 8)).save(tmp_path / f"images/{name}/{number}.png")
    rows = labelclean.run(tmp_path / "images", tmp_path / "run", **SMALL).manifest
    assert rows.query("decision != 'drop'").refined_label.tolist() == ["a", "b"]


def test_refine_and_a_second_run_keep_edits_and_the_threshold_needs_no_training(finished, digits, tmp_path):
    folder = RunFolder(shutil.copytree(finished.path, tmp_path / "moved"))
    before = finished.manifest.set_index("id")
    assert labelclean.refine(folder.path).manifest.decision.tolist() == before.decision.tolist()
    suspect, fine = before.index[before.decision == "relabel"][0], before.clean_prob.idxmax()
    edit_manifest(folder, {suspect: {"decision": "keep"}, fine: {"decision": "drop"}})

    strict = labelclean.refine(folder.path, threshold=0.9999).manifest.set_index("id")
    assert (strict.decision != "keep").sum() > (before.decision != "keep").sum()
    again = labelclean.run(digits[0], folder.path, seed=1, **QUICK).manifest.set_index("id")
    for rows in (strict, again):
        assert rows.decision[[suspect, fine]].tolist() == ["keep", "drop"]
        assert rows.reviewed.sum() == 2
    (folder.path / "evidence.safetensors").write_bytes(b"damaged")
    with pytest.raises(LabelcleanError, match="your edits are kept"):
        labelclean.refine(folder.path)


def test_refine_does_not_bring_back_the_copy_of_a_relabelled_row(finished, digits, tmp_path):
    root = shutil.copytree(digits[0], tmp_path / "images")
    shutil.copy(root / "train/one/001.png", root / "train/one/copy.png")
    result = labelclean.run(root, tmp_path / "run", **QUICK)
    edit_manifest(RunFolder(result.path), {"train/one/001.png": {"refined_label": "two"}})
    rows = labelclean.refine(result).manifest.set_index("id")
    assert rows.decision[["train/one/001.png", "train/one/copy.png"]].tolist() == ["relabel", "drop"]


def test_training_that_diverges_writes_no_manifest(finished, digits, tmp_path):
    with pytest.raises(LabelcleanError, match="diverged"):
        labelclean.run(digits[0], tmp_path, training={"optimizer": "sgd", "learning_rate": 1e30}, **SMALL)
    assert not (tmp_path / "manifest.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--backbone", "resnet5O"], "Did you mean 'resnet50'"),
        (["--backbone", "resnet50.a1_in1"], "Did you mean 'resnet50.a1_in1k'"),
        (["--method", "tsd"], "Did you mean 'tssd'"),
        (["--effort", "quik"], "Did you mean 'quick'"),
        (["--set", "training.epoch=3"], "Did you mean 'training.epochs'"),
        (["--recipe", "labtop"], "Did you mean 'laptop'"),
        (["--clean-split", "trian"], "Did you mean 'train'"),
        (["--device", "tpu"], "no device 'tpu'"),
        (["--threshold", "2"], "threshold cannot be 2"),
        (["-o", "."], "holds model, but no run"),
    ],
)
def test_a_mistake_gets_a_short_error_with_the_cure(arguments, message, tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    monkeypatch.chdir(tmp_path)
    printed = CliRunner().invoke(main, ["run", str(make_images(tmp_path / "images", per_class=1)), *arguments])
    assert printed.exit_code == 1
    assert message in printed.stderr.splitlines()[-1]


def test_the_help_names_the_real_threshold():
    printed = CliRunner().invoke(main, ["refine", "--help"], terminal_width=200)
    assert f"[default: {Judging().threshold}]" in printed.stdout


@pytest.mark.parametrize(("method", "epochs"), [("fused", 3), ("ce", 2), ("ce", 5)])
def test_a_half_trained_network_leaves_clean_labels_alone(method, epochs, tmp_path, monkeypatch):
    monkeypatch.setattr("digits.NAMES", tuple("abcdefghij"))
    write_digits(tmp_path / "images", train=600, wrong_every=None)
    training = {"epochs": epochs, "warmup_epochs": 1}
    result = labelclean.run(
        tmp_path / "images", tmp_path / "run", recipe="cifar10-short", method=method, training=training
    )
    assert result.info["accuracy"]["test"]["top1"] < 0.9
    assert "all labels stay" in result.info["notes"][0]
    assert (result.manifest.decision == "keep").all()
    assert (labelclean.refine(result).manifest.decision == "keep").all()


def test_too_little_memory_says_what_to_do_without_a_traceback(tmp_path, monkeypatch):
    monkeypatch.setattr("labelclean.cleaning.clean", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    printed = CliRunner().invoke(main, ["run", str(make_images(tmp_path / "images")), "-o", str(tmp_path / "run")])
    assert printed.exit_code == 1
    assert printed.stderr.splitlines()[-1].startswith("Error: Out of memory. Close other programs")


def test_the_demo_reports_what_it_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "IMAGES", 300)
    monkeypatch.setattr("labelclean.training.plan.BASE", SMALL["backbone"])
    printed = CliRunner().invoke(main, ["demo", "-o", str(tmp_path)])
    caught, planted = (int(word) for word in printed.stdout.splitlines()[-1].split()[1:5:3])
    assert 0.8 * planted < caught <= planted
    assert json.loads(Path(tmp_path, "run/run.json").read_text("utf-8"))["classes"] == list("0123456789")
