import json
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, Image, Value
from pictures import labelled, parquet, picture, tree

from labelclean import LabelcleanError
from labelclean.sources import open_source, reopen, rows
from labelclean.sources.embedded import Reach


def dataset(labels, names=("zebra", "ant", "none")):
    features = Features({"img": Image(), "animal": ClassLabel(names=list(names)), "weight": Value("float32")})
    images = [{"bytes": picture(row), "path": None} for row in range(len(labels))]
    return Dataset.from_dict({"img": images, "animal": labels, "weight": range(len(labels))}, features)


@pytest.mark.parametrize("form", ["object", "stored", "saved", "parquet"])
def test_every_form_of_a_dataset_reads_alike(tmp_path, form):
    data = DatasetDict(train=dataset([0, 1, 1]).select([2, 0]), valid=dataset([-1, None, 0], ["ant", "zebra"]))
    if form == "saved":
        data.save_to_disk(tmp_path / "data")
    for split in data if form == "parquet" else ():
        data[split].to_parquet(tmp_path / "data" / f"{split}-00000-of-00001.parquet")
    keep_in = None if form == "object" else tmp_path / "run"
    source = open_source(tmp_path / "data" if form in ("saved", "parquet") else data, keep_in=keep_in)
    if keep_in:
        source = reopen(json.loads(json.dumps(source.spec)), keep_in)
    assert source.classes == ["zebra", "ant", "none"]
    assert source.ids == ["train/0", "train/1", "validation/0", "validation/1", "validation/2"]
    assert list(labelled(source).values()) == ["ant", "zebra", None, None, "ant"]
    assert list(source.read([3, 0, 1])) == [picture(1), picture(2), picture(0)]
    assert source.other_columns([3, 0]).to_pydict() == {"weight": [1, 2]}


def test_an_object_over_files_is_stored_whole_and_by_content(tmp_path):
    files = tree(tmp_path / "files", "1.png", "2.png")
    data = Dataset.from_dict({"image": [str(files / f"{n}.png") for n in (1, 2, 3)], "label": ["a", "b", "a"]})
    data = data.cast_column("image", Image()).with_transform(lambda batch: 1 / 0)
    spec = open_source(data, keep_in=tmp_path / "run").spec
    assert open_source(data, keep_in=tmp_path / "run").spec == spec
    (files / "1.png").write_bytes(picture("other"))
    assert open_source(data, keep_in=tmp_path / "run").spec != spec
    (tmp_path / "run").rename(tmp_path / "moved")
    assert list(reopen(spec, tmp_path / "moved").read(range(3))) == [picture("1.png"), picture("2.png"), None]


def test_a_streamed_dataset_is_refused():
    with pytest.raises(LabelcleanError, match="streaming=True"):
        open_source(dataset([0, 1]).to_iterable_dataset())


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["b", "", None, "007"], ["b", None, None, "007"]),
        ([10, -1, None, 9], ["10", None, None, "9"]),
        ([1.0, np.nan, None, 0.0], ["1", None, None, "0"]),
        ([True, False], ["true", "false"]),
        (pa.array(["b", "a"]).dictionary_encode(), ["b", "a"]),
    ],
)
def test_label_types(tmp_path, values, expected):
    assert list(labelled(open_source(parquet(tmp_path / "a.parquet", kind=values))).values()) == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": [[0, 1], [1]]}, "several labels"),
        ({"label": [0.5, 1.0]}, "fractions"),
        ({"label": [-1, -1]}, "has a label"),
        ({"label": [0, 1], "class": [0, 1]}, "--label-column"),
        ({"x": [0, 1], "y": [0, 1]}, "no label column"),
        ({"caption": [str(n) + "x" for n in range(30)]}, "holds no classes"),
        ({"label": [0, 1], "img": [b"", b""]}, "--image-column"),
    ],
)
def test_unusable_columns(tmp_path, columns, message):
    with pytest.raises(LabelcleanError, match=message):
        open_source(parquet(tmp_path / "a.parquet", **columns))


def test_a_damaged_file_is_named(tmp_path):
    path = parquet(tmp_path / "a.parquet", label=[0, 1])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(LabelcleanError, match=r"a\.parquet cannot be read"):
        open_source(tmp_path)


def test_splits_from_names_columns_and_cards(tmp_path):
    parquet(tmp_path / "a/x-train-0.parquet", label=[0, 1])
    parquet(tmp_path / "a/x-test.parquet", other=["u"])
    assert labelled(open_source(tmp_path / "a", label_column="label")) == {
        "train/0": "0",
        "train/1": "1",
        "test/0": None,
    }
    path = parquet(tmp_path / "b/all.parquet", label=[0, 1, 0], split=["train", "val", "train"])
    assert open_source(path).ids == ["train/0", "validation/0", "train/1"]

    configs = [{"config_name": name, "data_files": [{"split": "train", "path": f"{name}/*"}]} for name in "ab"]
    (tmp_path / "README.md").write_text(f"---\n{json.dumps({'configs': configs})}\n---\n")
    with pytest.raises(LabelcleanError, match="--config: a, b"):
        open_source(tmp_path)
    source = open_source(tmp_path, config="b")
    assert len(source) == 3 and sum(source.skipped.values()) == 3


def test_large_row_groups_are_read_in_any_order_from_any_thread_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(rows, "CACHE_BYTES", 4000)
    source = open_source(parquet(tmp_path / "a.parquet", row_group_size=150, label=[0, 1] * 200))
    orders = [range(400), *np.random.default_rng(0).integers(0, 400, (4, 30)).tolist()]
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(lambda order: list(source.read(order)), orders))
    assert read == [[picture(("a.parquet", row)) for row in order] for order in orders]
    assert sum(chunk.nbytes for chunk in source.parts[0]._cache.chunks.values()) <= 4000


def test_paths_in_a_table_stay_inside_the_dataset(tmp_path):
    tree(tmp_path, "data/1.png", "private.png")
    cells = [{"bytes": None, "path": path} for path in ("1.png", "../private.png", str(tmp_path / "private.png"))]
    source = open_source(parquet(tmp_path / "data/a.parquet", image=cells, label=[0, 1, 1]))
    assert list(source.read(range(3))) == [picture("data/1.png"), None, None]
    path = parquet(tmp_path / "data/a.parquet", image=cells[1:], label=[0, 1])
    with pytest.raises(LabelcleanError, match="--image-root"):
        open_source(path)
    assert list(open_source(path, image_root=tmp_path).read([0, 1])) == [picture("private.png")] * 2


def test_images_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("cat/1.png", picture(1))
    path = f"zip://cat/1.png::{tmp_path / 'a.zip'}"
    assert Reach(folders=[tmp_path]).read(path) == picture(1)
    assert Reach(folders=[tmp_path / "other"]).read(path) is None


def test_a_saved_dataset_cannot_name_files_outside_it(tmp_path):
    for name in ("private", "theirs"):
        dataset([0, 1]).save_to_disk(tmp_path / name)
    assert len(open_source(tmp_path / "theirs")) == 2
    state = tmp_path / "theirs/state.json"
    state.write_text(state.read_text().replace('"data-0', '"../private/data-0'))
    with pytest.raises(LabelcleanError, match="lies outside"):
        open_source(tmp_path / "theirs")


def test_parquet_needs_neither_datasets_nor_torch(tmp_path):
    script = "import sys, labelclean.exporting as e; e.plan.sources.open_source(sys.argv[1]); print(*sys.modules)"
    path = parquet(tmp_path / "a.parquet", label=[0, 1])
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert "pyarrow" in modules and not {"datasets", "torch"} & set(modules)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a memory cap")
def test_tables_past_the_limits_are_refused_under_a_memory_cap(tmp_path):
    def no_images(count):
        return pa.nulls(count, pa.binary())

    rows = parquet(tmp_path / "rows.parquet", image=no_images(12_000_001), label=pa.nulls(12_000_001, pa.int8()))
    classes = parquet(tmp_path / "classes.parquet", image=no_images(100_001), label=np.arange(100_001))
    script = """
import resource, sys, psutil
from labelclean import LabelcleanError, sources
cap = psutil.Process().memory_info().data + (300 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for path in sys.argv[1:]:
    try:
        sources.open_source(path)
    except LabelcleanError as error:
        print(error)
"""
    env = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1"}  # others reserve gigabytes
    output = subprocess.check_output([sys.executable, "-c", script, rows, classes], text=True, env=env)
    assert "12,000,001 images, and the limit" in output and "100,001 classes, and the limit" in output
