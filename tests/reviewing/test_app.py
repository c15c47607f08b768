import errno
import io
import socket
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from fake_run import edit_manifest, make_images, make_run
from PIL import Image

from labelclean import LabelcleanError, spotcheck
from labelclean.cli import main
from labelclean.manifest import load_audit
from labelclean.reviewing import desk as desk_module
from labelclean.reviewing.app import create_app
from labelclean.reviewing.desk import Desk


@pytest.fixture
def run(tmp_path):
    return make_run(make_images(tmp_path / "images", per_class=4), tmp_path / "run")


@pytest.fixture
def desk(run):
    return Desk(run)


@pytest.fixture
def client(run, desk):
    return create_app(desk, run.source(), "token").test_client()


def verdict(item, **change):
    seen = {name: item[name] for name in ("decision", "label", "reviewed")}
    return {"row": item["row"], "seen": seen, "to": seen | {"reviewed": True} | change}


def suspects(client):
    return client.get("/token/api/page?show=relabel").json["rows"]


def post(client, *edits, **options):
    return client.post("/token/api/verdicts", json={"edits": edits}, **options)


def in_csv(run, id_):
    return pd.read_csv(run.manifest_path, index_col="id").loc[id_]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example"},
        {"Host": "127.0.0.1.elsewhere.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_foreign_request_can_neither_read_nor_write_even_with_the_token(run, client, headers):
    assert post(client, verdict(suspects(client)[0]), headers=headers).status_code in (400, 403)
    for path in ("image/0/small", "api/page"):
        assert client.get(f"/token/{path}").status_code == 200
        assert client.get(f"/token/{path}", headers=headers).status_code in (400, 403)
    assert not load_audit(run).reviewed.any()


def test_nothing_is_served_without_the_token(client):
    for path in ("/", "/image/0/small", "/wrong/api/page", "/tökén/", "/static/main.js"):
        response = client.get(path)
        assert response.status_code == 403
        assert "token" not in response.text


def test_only_the_images_that_were_judged_are_served_and_re_encoded(run, client, tmp_path):
    assert Image.open(io.BytesIO(client.get("/token/image/0/large").data)).format == "JPEG"
    Image.new("RGB", (8, 8)).save(tmp_path / "images" / run.verdicts().id[1])
    (tmp_path / "images" / run.verdicts().id[2]).unlink()
    for path in ("image/1/small", "image/2/small", "image/12/small", "image/-1/small", "static/../app.py"):
        assert client.get(f"/token/{path}").status_code == 404, path


def test_a_bad_batch_is_refused_whole(run, client):
    first, second = suspects(client)
    for bad in (verdict(second, label="caat"), verdict(second, decision="burn"), verdict(second) | {"row": 12}):
        assert post(client, verdict(first), bad).status_code in (400, 404)
    assert client.post("/token/api/verdicts", data='{"edits": []}', content_type="text/plain").status_code == 415
    assert not load_audit(run).reviewed.any()


def test_a_verdict_does_not_overwrite_an_edit_that_the_page_has_not_shown(run, client):
    first, second = suspects(client)
    edit_manifest(run, {first["id"]: {"decision": "keep"}})
    reply = post(client, verdict(first, decision="drop"), verdict(second, decision="drop")).json
    assert reply["conflicts"] == [first["row"]]
    assert [item["decision"] for item in reply["rows"]] == ["keep", "drop"]
    assert load_audit(run).decision[[first["row"], second["row"]]].tolist() == ["keep", "drop"]


def test_a_verdict_sent_twice_is_no_conflict(client):
    edit = verdict(suspects(client)[0], decision="drop")
    assert [post(client, edit).json["conflicts"] for _ in range(2)] == [[], []]


def test_a_full_disk_is_an_error_and_not_a_saved_verdict(client, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    response = post(client, verdict(suspects(client)[0]))
    assert response.status_code == 500
    assert "No space left" in response.text
    assert not suspects(client)[0]["reviewed"]


def test_the_manifest_is_written_in_a_pause_and_not_between_verdicts(run, desk, client, monkeypatch):
    item = suspects(client)[0]
    post(client, verdict(item, decision="drop"))
    for pause, expected in ((1000, "relabel"), (-1, "drop")):
        monkeypatch.setattr(desk_module, "PAUSE_SECONDS", pause)
        desk.sync()
        assert in_csv(run, item["id"]).decision == expected


def test_a_mistake_in_the_manifest_is_shown_costs_no_verdict_and_is_not_overwritten(run, desk, client):
    first, second = suspects(client)
    edit_manifest(run, {first["id"]: {"decision": "kepe"}})
    with pytest.raises(LabelcleanError, match="Your verdicts are safe"), desk.syncing():
        assert "kepe" in post(client, verdict(second, decision="drop")).json["status"]["problem"]
    assert in_csv(run, first["id"]).decision == "kepe"

    edit_manifest(run, {first["id"]: {"decision": "keep"}})
    with desk.syncing():
        desk.sync()
    assert desk.status()["problem"] == ""
    assert [in_csv(run, item["id"]).decision for item in (first, second)] == ["keep", "drop"]


def test_a_spot_check_carries_on_after_a_restart_and_ignores_other_verdicts(run, client):
    first, second, third = client.post("/token/api/spot", json={"size": 3}).json["sample"]
    post(client, verdict(first, decision="drop") | {"answer": "wrong"}, verdict(second, decision="drop"))
    sample = Desk(run).spot_check()["sample"]
    assert [(item["drawn"], item["answer"]) for item in sample] == [
        (first["label"], "wrong"),
        (second["label"], None),
        (third["label"], None),
    ]
    assert spotcheck.estimate(run, load_audit(run)).checked == 1


def test_a_busy_port_is_explained(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["review", str(run.path), "--no-browser", "--port", taken.getsockname()[1]])
    assert result.exit_code == 1
    assert "Choose another --port" in result.output


def test_review_and_report_need_no_torch():
    code = "import sys, labelclean.reviewing, labelclean.reporting; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
