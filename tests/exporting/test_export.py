import errno
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from fake_run import edit_manifest, make_run
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pictures import labelled, parquet, picture, tree
from torchvision.datasets import ImageFolder

from labelclean import LabelcleanError
from labelclean.cli import main
from labelclean.exporting import export, plan, staging, to_dataset_dict
from labelclean.manifest import load_audit
from labelclean.sources import open_source

both_formats = pytest.mark.parametrize("format", ["imagefolder", "parquet"])
PETS = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(5)]


@pytest.fixture
def run(tmp_path):
    """Every row kept."""
    return make_run(tree(tmp_path / "pets", *PETS), tmp_path / "run", relabel=0, drop=0)


def inside(folder):
    return sorted(path.name for path in folder.iterdir())


def audited(run):
    """{(split, image bytes): label} of the rows that the manifest keeps."""
    rows = load_audit(run)
    data = run.source().read(range(len(rows)))
    return {
        (row.split, image): row.refined_label or None
        for row, image in zip(rows.itertuples(), data, strict=True)
        if row.decision != "drop"
    }


def by_datasets(data, image="image", label="label"):
    data = data if isinstance(data, dict) else datasets.load_dataset(str(data))
    found = []
    for split, dataset in data.items():
        names = getattr(dataset.features[label], "names", None)
        for row in dataset.cast_column(image, datasets.Image(decode=False)):
            name = [*names, None][row[label]] if names else row[label]
            found.append(((split, row[image]["bytes"] or Path(row[image]["path"]).read_bytes()), name))
    assert len(dict(found)) == len(found)
    return dict(found)


def by_torchvision(folder, split="train", **options):
    data = ImageFolder(folder, **options)
    return {(split, Path(path).read_bytes()): data.classes[number] for path, number in data.samples}


@both_formats
@pytest.mark.parametrize("splits", [[""], ["train/", "test/"]])
def test_loaders_read_the_audited_labels_also_after_a_second_export(tmp_path, format, splits):
    names = [
        f"{name}/{file}" for name in ("train", "test_tube", "é [1]") for file in ("test_1.png", "a/b.jfif", "3.JPG")
    ]
    source = tree(tmp_path / "data", *(split + name for split in splits for name in names))
    run, out = make_run(source, tmp_path / "run"), tmp_path / "out"
    for label in ("train", "test_tube"):
        edit_manifest(run, {f"{splits[0]}é [1]/3.JPG": {"decision": "relabel", "refined_label": label}})
        shutil.rmtree(out, ignore_errors=True)
        notes = " ".join(export(run.path, out, format=format).notes)
        assert ("would mislead it" in notes) == (format == "imagefolder")
        expected = audited(run)
        assert expected["train", picture(f"{splits[0]}é [1]/3.JPG")] == label
        assert by_datasets(out) == expected
        if format == "imagefolder":
            read = [by_torchvision(out / split, split[:-1] or "train", allow_empty=True) for split in splits]
            assert read[0] | read[-1] == expected
    again = open_source(out)
    keys = zip(again.splits, again.read(range(len(again))), strict=True)
    assert dict(zip(keys, labelled(again).values(), strict=True)) == expected


@pytest.mark.parametrize("split", ["", "train/"])
def test_the_plain_imagefolder_loader_reads_ordinary_names(tmp_path, split):
    run = make_run(tree(tmp_path / "pets", *(split + path for path in PETS)), tmp_path / "run")
    assert export(run.path, tmp_path / "out").notes == []
    assert by_datasets(datasets.load_dataset("imagefolder", data_dir=tmp_path / "out")) == audited(run)


def test_colliding_names_an_emptied_class_and_the_record(run, tmp_path):
    changes = {path: {"refined_label": "dog"} for path in PETS[:4]} | {PETS[4]: {"decision": "drop"}}
    edit_manifest(run, changes)
    result = export(run.path, tmp_path / "out")
    assert (result.splits, result.relabelled, result.dropped) == ({"train": 9}, 4, 1)
    assert "allow_empty=True" in result.notes[0]
    assert by_torchvision(result.path, allow_empty=True) == audited(run)
    assert set(ImageFolder(result.path, allow_empty=True).targets) == {1}
    assert datasets.load_dataset(str(result.path))["train"]["label"] == [1] * 9
    record = pd.read_csv(result.path / "changes.csv")
    assert record.id.tolist() == PETS[:5] and record.decision.tolist() == ["relabel"] * 4 + ["drop"]


def test_columns_class_ids_and_unlabelled_rows_survive(tmp_path):
    names = ["zebra", "../up", "a/b", "a_b"]
    kinds = {
        "img": datasets.Image(),
        "animal": datasets.ClassLabel(names=names),
        "mask": datasets.List(datasets.Image()),
    }
    kinds |= {"site": datasets.ClassLabel(names=["x", "y"]), "file_name": datasets.Value("string")}
    files = tree(tmp_path / "private-folder", *(f"{row}.png" for row in range(10)))
    paths = sorted(map(str, files.iterdir()))
    columns = {"img": paths, "animal": [0, 1, 2, 3, -1] * 2, "mask": [[path] for path in paths]}
    data = datasets.Dataset.from_dict(columns | {"site": [0, 1] * 5, "file_name": list("abcdefghij")})
    data = datasets.DatasetDict(train=data.cast(datasets.Features(kinds)))
    run = make_run(data, tmp_path / "run", label_column="animal")
    kept = load_audit(run).query("decision != 'drop'")

    assert export(run.path, tmp_path / "shards").format == "parquet"
    for result in (datasets.load_dataset(str(tmp_path / "shards")), to_dataset_dict(run.path)):
        assert by_datasets(result, "img", "animal") == audited(run)
        train = result["train"]
        assert {name: train.features[name] for name in kinds} == kinds
        assert train["source_id"] == kept.id.tolist()
        assert train["original_animal"] == [columns["animal"][row] for row in kept.index]
        assert train["file_name"] == ["abcdefghij"[row] for row in kept.index]
        assert train[0]["mask"][0].tobytes() == train[0]["img"].tobytes()

    notes = " ".join(export(run.path, tmp_path / "files", format="imagefolder").notes)
    assert by_datasets(tmp_path / "files") == audited(run)
    assert ImageFolder(tmp_path / "files", allow_empty=True).classes == ["_._up", "a_b", "a_b_2", "zebra"]
    assert all(words in notes for words in ("a/b -> a_b_2", "sorted folder name", "unlabelled", "'file_name_'"))
    for path in [*tmp_path.glob("shards/**/*.*"), *tmp_path.glob("files/**/*.*")]:
        assert path.is_dir() or not any(word in path.read_bytes() for word in (b"private-", tmp_path.name.encode()))


@pytest.mark.parametrize("values", [pa.array([5, 2, None] * 3, pa.int8()), pa.array(["NA", "007", None] * 3)])
def test_plain_labels_keep_their_type_and_values(tmp_path, values):
    run = make_run(parquet(tmp_path / "a.parquet", kind=values), tmp_path / "run", relabel=0, drop=0)
    edit_manifest(run, {"train/0": {"refined_label": str(values[1])}})
    table = to_dataset_dict(run.path)["train"].data
    assert table["original_kind"].combine_chunks() == values
    assert table["kind"].combine_chunks() == values.take([1, *range(1, 9)])


@both_formats
def test_a_label_table_with_an_unlabelled_split_and_unsafe_split_names(tmp_path, format):
    splits = ["train"] * 6 + ["test"] * 2 + ["../all", "all"]
    rows = [f"{path},{'' if split == 'test' else path[:3]},{split}" for path, split in zip(PETS, splits, strict=True)]
    (tree(tmp_path, *PETS) / "labels.csv").write_text("\n".join(["path,label,split", *rows]))
    run = make_run(tmp_path / "labels.csv", tmp_path / "run")
    result = export(run.path, tmp_path / "out", format=format)
    renamed = {"all": "all_2", "../all": "all_3"}
    expected = {(renamed.get(split, split), data): label for (split, data), label in audited(run).items()}
    assert by_datasets(result.path) == expected and "'all_2'" in " ".join(result.notes)


def test_formats_that_torchvision_passes_over_are_told(tmp_path):
    (tree(tmp_path / "data", *PETS) / "cat/moving.gif").write_bytes(picture(0, "GIF"))
    run = make_run(tmp_path / "data", tmp_path / "run", relabel=0, drop=0)
    assert ".gif files unless given `is_valid_file`" in export(run.path, tmp_path / "out").notes[0]
    assert by_torchvision(tmp_path / "out", is_valid_file=lambda path: True) == audited(run)


def test_formats_that_datasets_does_not_know_are_told(tmp_path):
    for path in tree(tmp_path / "data", *(path.replace(".png", ".avif") for path in PETS)).glob("*/*"):
        path.write_bytes(picture(path, "AVIF"))
    run = make_run(tmp_path / "data", tmp_path / "run")
    assert "--format parquet" in export(run.path, tmp_path / "files").notes[0]
    assert by_datasets(export(run.path, tmp_path / "shards", format="parquet").path) == audited(run)


def test_rows_are_spread_over_shards(run, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "BATCH_BYTES", 3 * len(picture(PETS[0])) - 20)
    monkeypatch.setattr("labelclean.exporting.parquet.SHARD_BYTES", 1)
    export(run.path, tmp_path / "out", format="parquet")
    assert inside(tmp_path / "out/data") == [f"train-0000{n}-of-00004.parquet" for n in range(4)]
    assert by_datasets(tmp_path / "out") == audited(run)


@both_formats
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: path.write_bytes(picture("other")), "'dog/4.png' has changed"),
        (lambda path: path.rename(path.with_name("new.png")), "'dog/4.png' has moved to 'dog/new.png'"),
        (lambda path: path.unlink(), "Gone from the source since the run: 'dog/4.png'"),
    ],
)
def test_a_changed_source_stops_the_export(run, tmp_path, format, change, message):
    change(tmp_path / "pets/dog/4.png")
    with pytest.raises(LabelcleanError, match=message):
        export(run.path, tmp_path / "out", format=format)
    assert inside(tmp_path) == ["pets", "run"]
    edit_manifest(run, {"dog/4.png": {"decision": "drop"}})
    assert export(run.path, tmp_path / "out", format=format).splits == {"train": 9}


def test_the_command_takes_a_moved_source(run, tmp_path):
    moved = tree((tmp_path / "pets").rename(tmp_path / "moved"), "cat/new.png")
    command = ["export", str(run.path), str(tmp_path / "out")]
    refused = CliRunner().invoke(main, command)
    assert refused.exit_code == 1 and "--source" in refused.output
    output = CliRunner().invoke(main, [*command, "--source", str(moved)]).output
    assert "Exported 10 images" in output and "left out: 'cat/new.png'" in output


def test_an_unreadable_image_cannot_be_kept(tmp_path):
    def unreadable(verdicts):
        verdicts.loc[0, ["decision", "reason"]] = "drop", "unreadable"

    run = make_run(tree(tmp_path / "pets", *PETS), tmp_path / "run", change=unreadable)
    edit_manifest(run, {PETS[0]: {"decision": "keep"}})
    with pytest.raises(LabelcleanError, match=r"could not be read.*cat/0\.png"):
        export(run.path, tmp_path / "out")


def test_the_source_and_full_folders_are_refused(run, tmp_path):
    tree(tmp_path, "full/.hidden", "empty/")
    for name, message in {"pets": "inside", "pets/cat/new": "inside", "full": "holds", "full/.hidden": "holds"}.items():
        with pytest.raises(LabelcleanError, match=message):
            export(run.path, tmp_path / name)
    assert export(run.path, tmp_path / "empty").splits == {"train": 10}
    assert open_source(tmp_path / "pets").ids == PETS


def test_a_crafted_run_exports_nothing_from_outside(tmp_path):
    tree(tmp_path, "private.png")

    def point_outside(verdicts):
        verdicts.loc[0, "id"] = "../private.png"

    run = make_run(tree(tmp_path / "pets", *PETS), tmp_path / "run", relabel=0, drop=0, change=point_outside)
    with pytest.raises(LabelcleanError, match=r"'\.\./private\.png'"):
        export(run.path, tmp_path / "out")

    masks = [{"bytes": None, "path": "../private.png"}] * 2
    data = parquet(tmp_path / "data/a.parquet", label=[0, 1], mask=masks)
    with pytest.raises(LabelcleanError, match="lies outside"):
        export(make_run(data, tmp_path / "run2").path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@both_formats
@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_failing_disk_leaves_nothing(run, tmp_path, format):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError) as error:
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
            export(run.path, tmp_path / "out", format=format)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG and inside(tmp_path) == ["pets", "run"]


def test_a_killed_export_leaves_no_dataset_and_the_next_one_tidies_up(run, tmp_path):
    script = (
        "import sys, labelclean.exporting as e; e.write_readme = lambda *_: print(flush=True) or sys.stdin.read();"
        "e.export(*sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, run.path, tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        with pytest.raises(LabelcleanError, match="Another export"):
            export(run.path, tmp_path / "out")
        process.kill()
    assert not (tmp_path / "out").exists()
    export(run.path, tmp_path / "out", format="parquet")
    assert inside(tmp_path) == ["out", "pets", "run"] and by_datasets(tmp_path / "out") == audited(run)
    assert inside(tmp_path / "out") == ["README.md", "changes.csv", "data"]


def test_a_destination_that_fills_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(OSError), staging.staged(tmp_path / "out"):
        tree(tmp_path, "out/theirs.png")
    assert inside(tmp_path / "out") == ["theirs.png"]


AWKWARD = ["..", ".", "/", "a::b", "NA", "007", "=x", "train", "Cat", "cat", "README.md", "__x__", "猫" * 120, "$HOME"]
NAMES = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"), min_size=1, max_size=6).filter(str.strip)


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(NAMES, min_size=2, max_size=5, unique=True), st.lists(NAMES, min_size=1, max_size=4))
@example(AWKWARD, AWKWARD)
def test_any_class_and_file_names_survive(tmp_path, classes, files):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    count = 2 * len(classes)
    cells = [{"bytes": picture(row), "path": f"{files[row % len(files)]}.png"} for row in range(count)]
    run = make_run(parquet(folder / "a.parquet", image=cells, label=classes * 2), folder / "run")
    export(run.path, folder / "out", format="imagefolder")
    assert by_datasets(folder / "out") == by_datasets(to_dataset_dict(run.path)) == audited(run)
    assert by_torchvision(folder / "out", allow_empty=True).keys() == audited(run).keys()
    assert inside(folder) == ["a.parquet", "out", "run"]
