import io
import json

import pytest
from click.testing import CliRunner
from fake_run import edit_manifest, make_images, make_run
from hub_standin import TOKEN, standin
from huggingface_hub import DatasetCard
from huggingface_hub.utils import _http
from PIL import ExifTags, Image

from labelclean import LabelcleanError, push
from labelclean.cli import main
from labelclean.hub.gps import has_gps
from labelclean.manifest import load_audit

pytestmark = pytest.mark.filterwarnings("ignore:Use .content=:DeprecationWarning")  # inside the Hub client

PETS = ("dataset", "me/pets")
SHARD = "data/train-00000-of-00001.parquet"
POSITION = {ExifTags.GPS.GPSLatitudeRef: "N", ExifTags.GPS.GPSLatitude: (48.0, 51.0, 30.0)}


@pytest.fixture
def hub(tmp_path):
    with standin(tmp_path) as hub:
        yield hub


@pytest.fixture
def run(tmp_path):
    images = make_images(tmp_path / "alice", ("007", "[b](c)<i>|", "café"), per_class=4, splits=("train", "test"))
    run = make_run(images, tmp_path / "run", relabel=0.5)
    run.publish(run.verdicts(), run.info | {"settings": {"backbone": f"local-dir:{tmp_path}/net", "cache": "/alice"}})
    run.model_path.mkdir()
    config = {"architecture": "resnet18", "pretrained_cfg": {"file": str(tmp_path), "mean": [0.5]}}
    (run.model_path / "config.json").write_text(json.dumps(config))
    (run.model_path / "model.safetensors").write_bytes(b"weights")
    (run.model_path / ".env").write_text("secret")
    return run


def photo(format="JPEG", gps=POSITION, **options):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ExifTags.IFD.GPSInfo] = gps
    Image.new("RGB", (16, 16)).save(buffer, format, exif=exif.tobytes(), **options)
    return buffer.getvalue()


def writes(hub):
    return [request for request in hub.requests if request[0] not in ("GET", "HEAD")]


def test_a_push_loads_back_by_its_id_and_can_be_cleaned_again(hub, run, tmp_path):
    edit_manifest(run, {"test/007/000.png": {"refined_label": "café"}, "test/007/001.png": {"decision": "drop"}})
    push(run.path, "me/pets", license="cc-by-4.0")
    assert hub.repos[PETS].private
    assert len(hub.repos[PETS].commits) == 2  # the Hub's own first commit, and ours

    loaded, opened = json.loads(
        hub.python(f"""
import json, datasets, fake_run, labelclean
from labelclean import images, sources
loaded = {{
    row["source_id"]: [split, part.features["label"].names[row["label"]], images.digest(row["image"]["bytes"])]
    for split, part in datasets.load_dataset("me/pets").cast_column("image", datasets.Image(decode=False)).items()
    for row in part
}}
again = fake_run.make_run(sources.open_source("me/pets"), {str(tmp_path / "again")!r})
labelclean.push(again.path, "me/pets-2")
print(json.dumps([loaded, again.verdicts()[["split", "given_label", "digest"]].to_numpy().tolist()]))
""")
    )
    rows = load_audit(run).query("decision != 'drop'")
    assert loaded == {row.id: [row.split, row.refined_label, row.digest] for row in rows.itertuples()}
    assert loaded["test/007/000.png"][1] == "café"
    assert sorted(opened) == sorted(loaded.values())
    inherited = DatasetCard(hub.repos["dataset", "me/pets-2"].files["README.md"].decode()).data
    assert (inherited.license, inherited.source_datasets) == ("cc-by-4.0", ["me/pets"])


def test_the_card_tells_the_audit_and_nothing_private_goes_up(hub, run, tmp_path):
    edit_manifest(run, {"test/007/001.png": {"decision": "drop", "note": "ask alice"}})
    card = push(run.path, "me/pets", model_repo="me/net").card
    assert "Of the source's 24 images, 16 kept their label, 6 were relabelled and 2 were dropped" in card
    assert "A person reviewed 1 of the 24 images, including 0 of the 7 that the machine flagged" in card
    assert "| &#91;b&#93;(c)&#60;i&#62;&#124; |" in card
    model = hub.repos["model", "me/net"]
    assert model.private
    assert set(model.files) == {".gitattributes", "README.md", "config.json", "labelclean.json", "model.safetensors"}
    assert json.loads(model.files["config.json"])["pretrained_cfg"] == {"mean": [0.5]}
    sent = b"".join(data for repo in hub.repos.values() for data in repo.files.values())
    assert not [secret for secret in (tmp_path.name, "alice", TOKEN) if secret.encode() in sent]


def test_a_second_push_replaces_the_first_and_a_third_does_nothing(hub, run):
    push(run.path, "me/pets")
    edit_manifest(run, {id_: {"decision": "drop"} for id_ in run.verdicts().query("split == 'test'").id})
    assert push(run.path, "me/pets").uploads[0].deleted == ["data/test-00000-of-00001.parquet"]
    assert [path for path in hub.repos[PETS].files if path.startswith("data/")] == [SHARD]
    assert push(run.path, "me/pets").uploads[0].commit is None
    assert len(hub.repos[PETS].commits) == 3


def test_visibility_is_never_a_surprise(hub, run):
    hub.add("me/open", {}, private=False, kind="model")
    hub.add("me/closed", {})
    with pytest.raises(LabelcleanError, match="me/open exists and is public"):
        push(run.path, "me/pets", model_repo="me/open")
    with pytest.raises(LabelcleanError, match="me/closed exists and is private"):
        push(run.path, "me/closed", public=True)
    assert not writes(hub)
    push(run.path, "me/pets", model_repo="me/open", public=True)
    assert not hub.repos[PETS].private


def test_other_files_stop_a_push_and_only_those_in_the_way_are_removed(hub, run):
    repo = hub.add("me/pets", {"data/train-old.parquet": b"1", "data/extra.parquet": b"2", "labelclean.json": b"[]"})
    with pytest.raises(LabelcleanError, match=r"did not put there.*data/extra\.parquet"):
        push(run.path, "me/pets")
    assert not writes(hub)
    push(run.path, "me/pets", overwrite=True)
    assert "data/train-old.parquet" not in repo.files
    assert repo.files["data/extra.parquet"] == b"2"


def test_a_card_edited_on_the_hub_is_not_overwritten(hub, run):
    push(run.path, "me/pets")
    repo = hub.repos[PETS]
    repo.commit(repo.files | {"README.md": b"My own words"})
    with pytest.raises(LabelcleanError, match=r"edited since: 'README\.md'\. "):
        push(run.path, "me/pets")


def test_a_commit_by_someone_else_during_the_push_is_not_overwritten(hub, run):
    repo = hub.add("me/pets", {})
    hub.faults["/commit/"] = lambda: repo.commit({"README.md": b"theirs"})
    with pytest.raises(LabelcleanError, match="Someone else"):
        push(run.path, "me/pets")
    assert repo.files == {"README.md": b"theirs"}


def test_gps_tags_stop_a_public_push_until_allowed(hub, tmp_path):
    images = make_images(tmp_path / "images", per_class=2)
    (images / "cat/home.jpg").write_bytes(photo())
    run = make_run(images, tmp_path / "run", drop=0)
    with pytest.raises(LabelcleanError, match=r"GPS tags .*cat/home\.jpg.*--allow-gps"):
        push(run.path, "me/pets", public=True)
    assert not writes(hub)
    assert "GPS" in push(run.path, "me/private").notes[0]
    push(run.path, "me/pets", public=True, allow_gps=True)
    assert photo() in hub.repos[PETS].files[SHARD]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_position_is_found_in_every_format_and_an_empty_gps_block_is_not_one(format):
    assert has_gps(photo(format))
    assert not has_gps(photo(format, gps={ExifTags.GPS.GPSVersionID: b"\2\2\0\0"}))


def test_a_position_in_xmp_is_found():
    assert has_gps(photo(gps={}, xmp=b'<rdf:Description exif:GPSLatitude="48,51.5N"/>'))


@pytest.mark.parametrize(
    ("where", "fault", "message"),
    [
        ("/api/datasets/", "drop", "connection to the Hub failed"),
        ("/repos/create", 429, "rate limit"),
        ("/preupload/", 403, "refused to write"),
        ("/large/", "drop", "connection to the Hub failed"),
        ("/commit/", 429, "rate limit"),
        ("/commit/", 503, "could not take the push"),
    ],
)
def test_a_failure_is_explained_leaves_no_repo_and_can_be_retried(hub, run, monkeypatch, where, fault, message):
    monkeypatch.setattr(_http.time, "sleep", lambda _: None)  # the client's own retries
    hub.faults[where] = fault
    with pytest.raises(LabelcleanError, match=message):
        push(run.path, "me/pets")
    assert not hub.repos
    hub.faults.clear()
    push(run.path, "me/pets")
    assert SHARD in hub.repos[PETS].files


def test_a_failure_leaves_an_existing_repo_as_it_was(hub, run):
    repo = hub.add("me/pets", {})
    hub.faults["/commit/"] = "drop"
    with pytest.raises(LabelcleanError, match="connection"):
        push(run.path, "me/pets")
    assert hub.repos == {PETS: repo}
    assert len(repo.commits) == 1


def test_a_commit_whose_answer_was_lost_stays_and_is_not_repeated(hub, run):
    hub.faults["/commit/"] = "drop the answer"
    with pytest.raises(LabelcleanError, match="safe to run the same command again"):
        push(run.path, "me/pets")
    hub.faults.clear()
    assert push(run.path, "me/pets").uploads[0].commit is None


def test_mistakes_in_the_token_and_the_name(hub, run, monkeypatch):
    for name, token, message in (
        ("pets", None, "not a repo id"),
        ("them/pets", None, "refused to write to them/pets"),
        ("me/pets", "hf_wrong", "does not accept your token"),
    ):
        with pytest.raises(LabelcleanError, match=message):
            push(run.path, name, token=token)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(LabelcleanError, match="needs a Hugging Face token"):
        push(run.path, "me/pets")
    assert not hub.repos


def test_weights_that_link_out_of_the_run_folder_are_not_sent(hub, run, tmp_path):
    weights = run.model_path / "model.safetensors"
    weights.symlink_to(weights.rename(tmp_path / "private"))
    with pytest.raises(LabelcleanError, match="a link out of the run folder"):
        push(run.path, "me/pets", model_repo="me/net")


def test_a_dry_run_shows_the_files_the_card_and_what_would_stop_it(hub, run):
    hub.add("me/pets", {}, private=False)
    output = CliRunner().invoke(main, ["push", str(run.path), "me/pets", "--dry-run"]).output
    for expected in (SHARD, "## What changed", "The push would stop: The dataset me/pets exists and is public"):
        assert expected in output
    assert not writes(hub)
    output = CliRunner().invoke(main, ["push", str(run.path), "me/pets", "--public"]).output
    assert output.startswith("Pushed to")  # and no progress bar before it
