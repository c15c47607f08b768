import json
import shutil
import subprocess
import sys

from browser import choose_class, chromium, focus, open_page, press, review_server, shown_ids
from click.testing import CliRunner
from digits import NAMES
from fake_run import edit_manifest
from hub_standin import standin
from torchvision.datasets import ImageFolder

import labelclean
from labelclean.cli import main
from labelclean.runfolder import RunFolder


def command(*arguments):
    printed = CliRunner().invoke(main, list(map(str, arguments)))
    assert printed.exit_code == 0, printed.output


def test_every_decision_reaches_the_hub(finished, digits, tmp_path):
    run = RunFolder(shutil.copytree(finished.path, tmp_path / "run"))
    machine = finished.manifest.set_index("id")
    retyped, removed = machine.query("split == 'train' and given_label == 'one'").clean_prob.nlargest(2).index
    edit_manifest(run, {retyped: {"refined_label": "three"}, removed: {"decision": "Drop "}})

    with chromium() as browser, review_server(run.path) as server, open_page(browser, server.url) as page:
        accepted, restored, dropped, renamed = [i for i in shown_ids(page) if machine.decision[i] == "relabel"][:4]
        for name, key in ((accepted, "a"), (restored, "k"), (dropped, "d")):
            focus(page, name)
            press(page, key)
        third = next(
            name for name in NAMES if name not in machine.loc[renamed, ["given_label", "refined_label"]].tolist()
        )
        focus(page, renamed)
        choose_class(page, third)

    command("refine", run.path)
    rows = labelclean.Result(run.path).manifest.set_index("id")
    expected = rows.refined_label[rows.decision != "drop"].to_dict()
    by_hand = {retyped: "three", accepted: machine.refined_label[accepted], restored: machine.given_label[restored]}
    by_hand |= {renamed: third, removed: None, dropped: None}
    assert {name: expected.get(name) for name in rows.index[rows.reviewed]} == by_hand

    command("export", run.path, tmp_path / "cleaned")
    exported = {}
    for split in ("train", "test"):
        folder = ImageFolder(tmp_path / "cleaned" / split, loader=lambda path: path)
        exported |= {path[-7:]: folder.classes[label] for path, label in folder}
    assert exported == {name[-7:]: label for name, label in expected.items()}

    with standin(tmp_path) as hub:
        command("push", run.path, "me/digits")
        loaded = hub.python(f"""
import json, datasets, labelclean
parts = datasets.load_dataset("me/digits").values()
labelclean.run("me/digits", {str(tmp_path / "again")!r}, backbone={f"local-dir:{run.model_path}"!r}, effort="quick")
print(json.dumps({{row["source_id"]: part.features["label"].names[row["label"]] for part in parts for row in part}}))
""")
    assert json.loads(loaded) == expected
    assert len(labelclean.Result(tmp_path / "again").manifest) == len(expected)


def test_commands_after_the_run_do_not_import_torch(finished, tmp_path):
    run = str(shutil.copytree(finished.path, tmp_path / "run"))
    code = f"""
import sys, labelclean, labelclean.cli
labelclean.cli.main(["--help"], standalone_mode=False)
assert "pandas" not in sys.modules
labelclean.report({run!r}), labelclean.export({run!r}, {str(tmp_path / "out")!r}), labelclean.review, labelclean.push
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
