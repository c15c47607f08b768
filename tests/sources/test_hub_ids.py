import io
import json
import zipfile

import pytest
from hub_standin import standin
from pictures import parquet, picture

from labelclean.images import digest

SCRIPT = """
import json
from labelclean import LabelcleanError, images, sources

def attempt(source, **options):
    try:
        opened = sources.reopen(source, None) if isinstance(source, dict) else sources.open_source(source, **options)
    except LabelcleanError as error:
        return str(error)
    read = opened.read(range(len(opened)))
    return {"spec": opened.spec, "classes": opened.classes, "digests": [data and images.digest(data) for data in read]}

print(json.dumps({name: attempt(source, **options) for name, (source, options) in CASES.items()}))
"""


def card(**patterns):
    configs = [{"config_name": name, "data_files": pattern} for name, pattern in patterns.items()]
    return f"---\n{json.dumps({'configs': configs})}\n---\n".encode()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """What each case gives, from one process, since `datasets` is slow to import."""
    folder = tmp_path_factory.mktemp("hub")
    private = parquet(folder / "private.parquet", label=["a", "b"])
    newer = parquet(folder / "newer.parquet", label=["c", "d"])
    (folder / "photo.png").write_bytes(picture("photo"))
    paths = parquet(
        folder / "paths.parquet", image=[{"bytes": None, "path": str(folder / "photo.png")}] * 2, label=[0, 1]
    )
    files = {f"{name}/1.png": picture(name) for name in ("cat", "dog")}
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        for name, data in files.items():
            writer.writestr(name, data)
        writer.writestr("metadata.csv", "file_name,label\ncat/1.png,cat\ndog/1.png,dog\n")

    with standin(folder) as hub:
        both = {"README.md": card(big="big.parquet", small="small.parquet"), "big.parquet": paths.read_bytes()}
        repo = hub.add("me/pets", both | {"small.parquet": private.read_bytes()})
        old = repo.head
        repo.commit(both | {"small.parquet": newer.read_bytes()})
        hub.add("me/files", files)
        hub.add("me/zipped", {"train.zip": archive.getvalue()})
        hub.add("me/words", {"train.csv": b"text,label\na,b\n"})
        hub.add("me/card", {"README.md": card(default=str(private))})
        cases = {
            "latest": ("me/pets", {"config": "small"}),
            "pinned": ({"kind": "hub", "repo_id": "me/pets", "choices": {"config": "small", "revision": old}}, {}),
            "files": ("hf://datasets/me/files", {}),
            "zipped": ("me/zipped", {}),
            "no config": ("me/pets", {}),
            "wrong config": ("me/pets", {"config": "smal"}),
            "wrong revision": ("me/pets", {"revision": "v9"}),
            "missing": ("me/nothing", {}),
            "words": ("me/words", {}),
            "card": ("me/card", {}),
            "paths": ("me/pets", {"config": "big"}),
            "down": ("me/down", {}),
        }
        hub.faults["me/down"] = "drop"
        return json.loads(hub.python(f"CASES = {cases!r}\n{SCRIPT}")) | {"head": repo.head}


def test_the_revision_is_pinned(results):
    assert results["latest"]["spec"]["choices"] == {"config": "small", "revision": results["head"]}
    assert (results["latest"]["classes"], results["pinned"]["classes"]) == (["c", "d"], ["a", "b"])


@pytest.mark.parametrize("case", ["files", "zipped"])
def test_image_folders_on_the_hub(results, case):
    assert results[case]["classes"] == ["cat", "dog"]
    assert results[case]["digests"] == [digest(picture("cat")), digest(picture("dog"))]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("no config", "--config"),
        ("wrong config", "Did you mean 'small'?"),
        ("wrong revision", "no revision 'v9'"),
        ("missing", "no file or folder 'me/nothing', and no such dataset"),
        ("words", "not an image dataset"),
        ("card", "outside the dataset"),
        ("paths", "paths outside the dataset"),
        ("down", "cannot be reached"),
    ],
)
def test_refusals(results, case, message):
    assert message in results[case]
