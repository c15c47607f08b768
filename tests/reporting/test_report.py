import base64
import io
import re

import numpy as np
import pytest
from browser import NARROW, chromium, open_page
from click.testing import CliRunner
from fake_run import edit_manifest, make_images, make_info, make_run, make_verdicts
from PIL import Image

from labelclean import LabelcleanError, spotcheck
from labelclean.cli import main
from labelclean.manifest import load_audit
from labelclean.reporting import charts, report
from labelclean.summary import summarise

MARKUP = '<b onclick="x">'


@pytest.fixture
def run(tmp_path):
    return make_run(make_images(tmp_path / "images", ("cat", "dog", MARKUP), per_class=10), tmp_path / "run")


def section(html, name):
    return re.search(rf'<section id="{name}">(.*?)</section>', html, re.DOTALL)[1]


def written(run, **options):
    return report(run.path, **options).read_text(encoding="utf-8")


def test_each_picture_is_the_image_of_its_row_surest_first(run, tmp_path):
    html, rows = written(run), run.verdicts()
    relabels = rows[rows.decision == "relabel"].sort_values("confidence", ascending=False)
    drops = rows[rows.decision == "drop"].sort_values("clean_prob")
    for name, expected in (("relabels", relabels), ("drops", drops)):
        pictures = re.findall(r'base64,([^"]+)', section(html, name))
        for picture, id_ in zip(pictures, expected.id, strict=True):
            shown, original = Image.open(io.BytesIO(base64.b64decode(picture))), Image.open(tmp_path / "images" / id_)
            assert np.abs(np.asarray(shown, float) - np.asarray(original)).mean() < 5


def test_it_holds_no_local_path_and_no_markup_of_the_user(run, tmp_path):
    settings = {"backbone": f"local-dir:{tmp_path}", "cache_dir": str(tmp_path)}
    run.publish(run.verdicts(), run.info | {"name": MARKUP, "notes": [f"{MARKUP} is small."], "settings": settings})
    html = written(run)
    assert str(tmp_path) not in html
    assert "<b onclick" not in html
    assert "&lt;b onclick=&#34;x&#34;&gt; is small." in section(html, "notes")


def test_the_command_brings_in_the_audit_and_the_spot_check(run):
    assert "No person" in section(written(run), "audit")
    edit_manifest(run, {run.verdicts().query("decision == 'keep'").id.iloc[0]: {"decision": "drop"}})
    sample = spotcheck.draw(load_audit(run), run.info, 5)
    sample.drawn[0].answer = "wrong"
    sample.save(run)
    assert CliRunner().invoke(main, ["report", str(run.path)]).output.strip() == str(run.path / "report.html")
    html = (run.path / "report.html").read_text(encoding="utf-8")
    assert re.search(r"overruled the machine on\s+1\.", section(html, "audit"))
    assert "1 of 1 randomly drawn" in section(html, "spot")
    assert "4 of 4" in section(html, "drops")


def test_a_moved_dataset_leaves_the_old_report_until_it_is_pointed_at(run, tmp_path):
    before = written(run)
    moved = (tmp_path / "images").rename(tmp_path / "moved")
    with pytest.raises(LabelcleanError):
        report(run.path)
    assert (run.path / "report.html").read_text(encoding="utf-8") == before == written(run, source=moved)


def test_a_run_that_found_nothing_and_did_not_train_has_a_report(tmp_path):
    run = make_run(make_images(tmp_path / "images"), tmp_path / "run", relabel=0, drop=0)
    for history in ([], [{"epoch": 1, "loss": 0.0, "clean_share": None}]):
        run.publish(run.verdicts(), run.info | {"history": history})
        html = written(run)
        assert "No image was moved" in html
        assert not re.search(r"\bnan\b|<figure", html)


def test_the_charts_count_every_row_and_fit_a_thousand_classes():
    classes = [f"class {number}" for number in range(1000)]
    rows = make_verdicts([str(row) for row in range(5000)], classes * 5, classes)
    rows.loc[rows.given_label == "class 7", ["decision", "refined_label"]] = "relabel", "class 900"
    bins = charts.histogram(rows).bins
    for decision, count in rows.decision.value_counts().items():
        assert sum(bin_.counts[decision] for bin_ in bins) == count
    confusion = charts.confusion(summarise(rows, make_info(classes)))
    assert len(confusion.classes) <= charts.MAP_CLASSES
    assert confusion.counts[confusion.classes.index("class 7")][confusion.classes.index("class 900")] == 5


def test_in_a_browser_it_fetches_nothing_and_fits_a_phone(run):
    with chromium() as browser, open_page(browser, "about:blank", NARROW) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := report(run.path).as_uri())
        assert requests == [url]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [32] * 9
        assert page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"]
