import json
import shutil
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pictures import labelled, picture, tree

from labelclean import LabelcleanError
from labelclean.sources import open_source, reopen

LABELS = {"img/1.jpg": "NA", "img/2 b.jpg": "007", "img/3.jpg": None, "img/é.jpg": "café au lait"}
CSV = "path,label\nimg/1.jpg,NA\nimg/2 b.jpg,007\nimg/3.jpg,\nimg/é.jpg,café au lait\n"
ROWS = CSV.partition("\n")[2]


def table(root, text, name="labels.csv", images=LABELS):
    tree(root, *images)
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root / name


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace(",", ", ").encode("utf-8-sig"),
        "My labels,\n\nFile Name,CLASS\n,\n" + ROWS + "\n,\n",
        "picture,animal\n" + ROWS,
        "path,label\n" + "\n".join(reversed(ROWS.splitlines())),
        CSV.replace("img/", ".\\IMG\\").replace("é.", "e\u0301."),
        CSV.replace("img/", "").replace(".jpg", ""),
        CSV.replace("3.jpg,", "3.jpg,-1"),
        CSV.replace("café", "cafe\u0301"),
        CSV + "img/1.jpg,NA\n",
        ROWS,
        ROWS.replace(",", " "),
        "# path label\n" + ROWS.replace(",", "\t"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    source = open_source(table(tmp_path, text))
    assert list(labelled(source).items()) == list(LABELS.items())
    assert next(source.read([3])) == picture("img/é.jpg")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_metadata_beside_the_images(tmp_path, suffix):
    rows = [{"file_name": "1.png", "label": "NA", "by": "x"}, {"file_name": "sub/2.png", "label": "007", "by": "y"}]
    for split in ("train", "val"):
        path = tree(tmp_path / split, "1.png", "sub/2.png", "unlisted.png") / f"metadata.{suffix}"
        if suffix == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
        else:
            lines = map(json.dumps, rows) if suffix == "jsonl" else map(",".join, [rows[0], *map(dict.values, rows)])
            path.write_text("\n".join(lines))
    source = open_source(tmp_path)
    assert list(labelled(source).values()) == ["NA", "007"] * 2 and source.ids[1] == "train/sub/2.png"
    assert source.splits == ["train", "train", "validation", "validation"]
    assert source.other_columns([3, 0]).to_pydict() == {"by": ["y", "x"]}
    assert source.skipped == {"not an image": 2, "not in the label table": 2} and "left out: 2" in source.warnings[0]


@pytest.mark.parametrize("text", ["file_name,caption\na/1.png,hello\n", "class,about\na,hello\n"])
def test_metadata_without_labels_leaves_them_to_the_folders(tmp_path, text):
    table(tmp_path, text, "metadata.csv", ["a/1.png", "b/1.png"])
    source = open_source(tmp_path)
    assert labelled(source) == {"a/1.png": "a", "b/1.png": "b"} and "folders give the classes" in source.warnings[0]


def test_a_webvision_list(tmp_path):
    images = ["google/q0001/a.jpg", "google/q0002/b.jpg"]
    path = table(tmp_path, f"{images[0]} 2\n{images[1]} 10\n", "info/train_filelist_google.txt", images)
    assert open_source(path).classes == ["2", "10"]
    (tmp_path / "info/synsets.txt").write_text("".join(f"n{number} fish, tench\n" for number in range(11)))
    source = open_source(path)
    assert source.labels.tolist() == [2, 10] and labelled(source)[images[0]] == "n2 fish, tench"


def test_whole_numbers_that_pandas_or_numpy_wrote_as_floats(tmp_path):
    source = open_source(table(tmp_path, ",path,label\n0,img/1.jpg,10.0\n1,img/3.jpg,\n2,img/é.jpg,9.000e+00\n"))
    assert source.classes == ["9", "10"] and source.labels.tolist() == [1, -1, 0]


def test_splits_from_a_column_or_from_folders(tmp_path):
    images = ["x/test/1.png", "x/train/1.png"]
    path = table(tmp_path, "path,label,part\nx/test/1.png,a,Train\nx/train/1.png,b,val\n", images=images)
    assert open_source(path).splits == ["test", "train"]
    assert open_source(path, split_column="part").splits == ["train", "validation"]
    path.write_text("path,label\nx/test/1.png,test\nx/train/1.png,train\n")
    assert open_source(path).splits == ["train", "train"]


def test_a_listed_image_that_is_missing_is_a_row(tmp_path):
    source = open_source(table(tmp_path, CSV + "img/4.jpg,NA\n"))
    assert next(source.read([source.ids.index("img/4.jpg")])) is None and "'img/4.jpg'" in source.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("path,label\n", "lists no images"),
        ("path,label\nimg/1.jpg,a\nimg/3.jpg,0,5\n", "line 3"),
        ("path,label\nimg/1.jpg,a\n,b\n", "line 3: .* names no image"),
        ("path,label\nimg/1.jpg,0.5\nimg/3.jpg,1.25\n", "fractions"),
        ("path,label\nimg/1.jpg,a\nimg/3.jpg,b\nimg/é.jpg,a|b\n", "several labels"),
        ("img/1.jpg 0 1\nimg/3.jpg 1 1\n", "several labels"),
        ("img/1.jpg,a,train\nimg/3.jpg,b,test\n", "line 1: .* header"),
        ("path,label\nimg/1.jpg,a\nimg/3.jpg,b\nimg/1.jpg,b\n", "line 4: .* line 2"),
        ("path,label,class\nimg/1.jpg,a,b\n", "several label columns.*--label-column"),
        ("path,mask,label\nimg/1.jpg,img/3.jpg,a\n", "several image columns.*--image-column"),
        ("path,label\nimg/1.jpg,1\nimg/3.jpg,2\nTotal,3\n", "line 4: 'Total' is no image"),
        ("path,label\nx/7.jpg,a\nx/8.jpg,b\n", "None of the listed images"),
    ],
)
def test_unusable_tables(tmp_path, text, message):
    with pytest.raises(LabelcleanError, match=message):
        open_source(table(tmp_path, text))


def test_a_mistyped_column(tmp_path):
    with pytest.raises(LabelcleanError, match="Did you mean 'label'"):
        open_source(table(tmp_path, CSV), label_column="lable")


@pytest.mark.parametrize("absolute", [False, True])
def test_a_table_reaches_outside_its_folder_only_when_the_user_says_so(tmp_path, absolute):
    home = tree(tmp_path / "home", "private/1.png")
    outside = home / "private/1.png" if absolute else "../private/1.png"
    path = table(home / "data", f"file_name,label\n2.png,a\n{outside},b\n", "metadata.csv", ["2.png"])
    for source in (path, path.parent):
        with pytest.raises(LabelcleanError, match=r"line 3: .* lies outside"):
            open_source(source)
    source = open_source(path, image_root=home)
    assert labelled(source) == {"data/2.png": "a", "private/1.png": "b"}


def test_images_move_along_with_their_table(tmp_path):
    tree(tmp_path / "old/files", *LABELS)
    source = open_source(table(tmp_path / "old", CSV, "csv/a.csv", []), image_root=tmp_path / "old/files")
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert next(reopen(source.spec, tmp_path, tmp_path / "new/csv/a.csv").read([0])) == picture("img/1.jpg")


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["a.csv", "a.txt", "a.jsonl"]),
    st.lists(st.tuples(st.integers(0, 120), st.sampled_from([*'",;\n\r\t\0/\\ ', "../", "-1", "\\ud800", "[1]"]))),
)
def test_a_mangled_table_is_read_or_refused_clearly(tmp_path, name, insertions):
    lines = "\n".join(json.dumps({"path": path, "label": label}) for path, label in LABELS.items())
    text = {"a.csv": CSV, "a.txt": ROWS.replace(",", " "), "a.jsonl": lines}[name]
    for place, inserted in insertions[:3]:
        text = text[:place] + inserted + text[place:]
    with suppress(LabelcleanError):
        source = open_source(table(tmp_path, text, name))
        assert len(set(source.ids)) == len(source.labels) == len(source.splits)
        assert not any(path.startswith(("/", "../")) for path in source.ids)
