import os
import sys

import pytest
from pictures import labelled, picture, tree

from labelclean import LabelcleanError
from labelclean.sources import labels, list_images, open_source, reopen

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes or any bytes in a name")


def test_the_class_is_the_top_folder(tmp_path):
    source = open_source(tree(tmp_path, "dog/1.jpg", "cat/indoor/old/1.jpg", "cat/2.jpg"))
    assert labelled(source) == {"cat/2.jpg": "cat", "cat/indoor/old/1.jpg": "cat", "dog/1.jpg": "dog"}
    assert set(source.splits) == {"train"}
    assert list(source.read([2, 0])) == [picture("dog/1.jpg"), picture("cat/2.jpg")]


@pytest.mark.parametrize("names", ["train val test", "Train valid Testing", "training_set validation test_set"])
def test_split_folders_share_one_vocabulary(tmp_path, names):
    train, val, test = names.split()
    source = open_source(tree(tmp_path, f"{train}/b/1.png", f"{train}/c/1.png", f"{val}/c/1.png", f"{test}/a/1.png"))
    assert source.classes == ["a", "b", "c"]
    found = sorted(zip(source.splits, source.labels.tolist(), strict=True))
    assert found == [("test", 0), ("train", 1), ("train", 2), ("validation", 2)]


@pytest.mark.parametrize(
    "paths",
    [
        ["train/1.png", "car/test_1.png", "bullet_train/1.png", "test_tube/1.png"],
        ["train/1.png", "test/1.png"],
        ["train/steam/1.png", "train/diesel/1.png", "car/suv/1.png"],
    ],
)
def test_classes_and_files_named_like_splits(tmp_path, paths):
    source = open_source(tree(tmp_path, *paths))
    assert labelled(source) == {path: path.split("/")[0] for path in paths} and set(source.splits) == {"train"}


def test_splits_under_unusual_names_get_a_warning(tmp_path):
    source = open_source(tree(tmp_path, "seg_train/a/1.png", "seg_train/b/1.png", "seg_x/a/1.png", "seg_x/b/1.png"))
    assert "If they are splits" in source.warnings[0]


@pytest.mark.parametrize("path", ["test/1.png", "test/images/1.png", "test/test/1.png"])
def test_a_flat_test_folder_is_unlabelled(tmp_path, path):
    source = open_source(tree(tmp_path, "train/a/1.png", "train/b/1.png", path))
    assert labelled(source)[path] is None and source.splits[0] == "test" and source.classes == ["a", "b"]


def test_choosing_splits(tmp_path):
    tree(tmp_path, "train/a/1.png", "train/b/1.png", "val/a/1.png")
    source = open_source(tmp_path, splits=["train"])
    assert len(source) == 2 and sum(source.skipped.values()) == 1
    assert reopen(source.spec, tmp_path / "run").ids == source.ids
    with pytest.raises(LabelcleanError, match="Did you mean 'train'"):
        open_source(tmp_path, splits=["trian"])


def test_rows_and_skipped_files_add_up(tmp_path):
    junk = [".DS_Store", "a/._1.jpg", "__MACOSX/a/1.jpg", "a/.ipynb_checkpoints/1.jpg", "b/Thumbs.db", "notes.txt"]
    junk += ["docs/about.pdf", "out/old/run.json", "out/old/manifest.csv", "out/old/x/1.png", "running/1.png"]
    good = [f"a/1{suffix}" for suffix in (".JPG", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".avif", ".heic")]
    source = open_source(tree(tmp_path, *junk, *good, "b/1.png"), keep_in=tmp_path / "running")
    assert source.classes == ["a", "b"] and source.ids == [*sorted(good), "b/1.png"]
    assert sum(source.skipped.values()) == len(junk)


def test_an_empty_class_keeps_its_id(tmp_path):
    source = open_source(tree(tmp_path, "a/1.png", "b/", "c/1.png"))
    assert source.classes == ["a", "b", "c"] and source.labels.tolist() == [0, 2]


@posix
def test_names_stay_text_and_alike_classes_stay_apart(tmp_path):
    classes = ["NA", "null", "007", "1-2", "TRUE", "=x", "<b>", 'é "猫", x', "Cat", "cat", "cat "]
    source = open_source(tree(tmp_path, *(f"{name}/@1.png" for name in classes)))
    assert labelled(source) == {f"{name}/@1.png": name for name in classes}
    assert source.warnings == ["The classes 'Cat', 'cat', 'cat ' look like one class, but are kept apart."]


@posix
def test_a_name_that_is_not_utf8(tmp_path):
    path = os.fsdecode(b"caf\xe9/1.png")
    source = open_source(tree(tmp_path, path, "tea/1.png"))
    assert source.ids[0] == "caf\\xe9/1.png" and next(source.read([0])) == picture(path)


@posix
def test_links_are_followed_once(tmp_path):
    root = tree(tmp_path / "data", "b/1.png")
    elsewhere = tree(tmp_path / "elsewhere", "1.png")
    for link, target in {"a": root / "b", "c": elsewhere, "b/loop": root, "b/up": tmp_path}.items():
        (root / link).symlink_to(target)
    (root / "b/2.png").symlink_to(elsewhere / "1.png")
    source = open_source(root)
    assert source.ids == ["b/1.png", "b/2.png", "c/1.png"] and source.classes == ["b", "c"]
    assert sum(source.skipped.values()) == 3 and "lead out of the folder" in source.warnings[0]


@posix
def test_files_that_cannot_be_read_are_still_rows(tmp_path):
    tree(tmp_path, "a/1.png", "b/locked.png")
    (tmp_path / "b/dead.png").symlink_to("nowhere")
    (tmp_path / "b/itself.png").symlink_to("itself.png")
    os.mkfifo(tmp_path / "b/pipe.png")
    (tmp_path / "b/locked.png").chmod(0)
    locked = picture("b/locked.png") if os.geteuid() == 0 else None
    assert list(open_source(tmp_path).read(range(5))) == [picture("a/1.png"), None, None, locked, None]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["a/"], "no images"),
        (["a/1.png", "b/"], "one class, 'a'"),
        (["images/a/1.png", "images/b/1.png"], "images holds the classes"),
        (["1.png", "labels.csv"], "labels.csv holds the labels"),
        (["images/1.png", "images/2.png", "labels.csv"], "labels.csv holds the labels"),
        (["train/1.png", "test/1.png", "train.csv"], "train.csv holds the labels"),
        (["run.json", "manifest.csv"], "is a run folder"),
    ],
)
def test_unusable_folders(tmp_path, paths, message):
    with pytest.raises(LabelcleanError, match=message):
        open_source(tree(tmp_path, *paths))


def test_the_class_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(labels, "MAX_CLASSES", 2)
    with pytest.raises(LabelcleanError, match="3 classes, and the limit is 2"):
        open_source(tree(tmp_path, "a/1.png", "b/1.png", "c/1.png"))


@pytest.mark.parametrize(
    ("typed", "meant"), [("dta", "data"), ("data/imgs", "images"), ("dta/images", "data"), ("./data/imges/a", "images")]
)
def test_a_mistyped_path_is_not_taken_to_the_hub(tmp_path, monkeypatch, typed, meant):
    monkeypatch.chdir(tree(tmp_path, "data/images/a/1.png"))
    monkeypatch.delattr("labelclean.sources.hub.open_hub")
    with pytest.raises(LabelcleanError, match=f"Did you mean '{meant}'") as error:
        open_source(typed)
    assert "Hub" not in str(error.value)


def test_a_moved_dataset_can_be_pointed_at(tmp_path):
    source = open_source(tree(tmp_path / "old", "a/1.png", "b/1.png"))
    (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(LabelcleanError, match="--source"):
        reopen(source.spec, tmp_path / "run")
    assert next(reopen(source.spec, tmp_path / "run", tmp_path / "new").read([0])) == picture("a/1.png")


@pytest.mark.parametrize(
    "spec",
    [
        [],
        {"kind": "pickle"},
        {"kind": "local", "path": 3},
        {"kind": "local", "path": ".", "choices": {"trust_remote_code": "yes"}},
        {"kind": "stored", "name": "x", "folder": "../other", "parts": ["train"]},
    ],
)
def test_a_crafted_description_is_refused(tmp_path, spec):
    with pytest.raises(LabelcleanError, match=r"damaged|not its own copy"):
        reopen(spec, tmp_path)


def test_list_images(tmp_path):
    tree(tmp_path, "a/1.png", "a/._1.png", "a/b/2.JPG", "odd.name")
    found = list_images([tmp_path / "odd.name", tmp_path / "a"])
    assert found == [tmp_path / "odd.name", tmp_path / "a/1.png", tmp_path / "a/b/2.JPG"]
