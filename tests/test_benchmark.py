import runpy
import shutil
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from digits import FLAGS

from labelclean.runfolder import RunFolder
from labelclean.scoring import score
from labelclean.settings import Evidence, make_settings

RECIPES = Path(__file__).parent.parent / "recipes"


def test_a_command_is_measured_and_its_failure_is_shown(tmp_path):
    measure = runpy.run_path(str(RECIPES / "benchmark.py"))["measure"]
    cost = measure(["-c", "import time; held = b'x' * 100_000_000; time.sleep(0.6)"], tmp_path / "log")
    assert cost.peak_bytes > 100_000_000
    with pytest.raises(click.ClickException, match="ZeroDivisionError"):
        measure(["-c", "1 / 0"], tmp_path / "log")


def test_the_baseline_corrects_plain_errors():
    pytest.importorskip("cleanlab", reason="it comes with the bench extra")
    judge = runpy.run_path(str(RECIPES / "cleanlab_baseline.py"))["judge"]
    true = np.arange(90) % 3
    given = np.where(np.arange(90) < 3, (true + 1) % 3, true)
    ids = pd.Series([f"{'train' if row < 75 else 'test'}/{label}/{row}.png" for row, label in enumerate(given)])
    verdicts = judge(ids, np.eye(3)[true] + np.random.default_rng(0).normal(0, 0.05, (90, 3)))
    assert verdicts.index[verdicts.decision == "relabel"].tolist() == [0, 1, 2]
    assert verdicts.refined_label.tolist() == verdicts.predicted_label.tolist() == true.astype(str).tolist()


def test_a_row_of_the_papers_table_is_planted_run_and_scored(digits):
    main = runpy.run_path(str(RECIPES / "papers.py"))["main"]
    chosen = ["--noise", "sym20", "--method", "fused", "--", "--effort", "quick", *FLAGS]
    result = CliRunner().invoke(main, [str(digits[0]), *chosen], catch_exceptions=False)
    heading, _, row = result.stdout.splitlines()
    assert heading == "| Noise | fused |"
    assert row.startswith("| sym20 | ") and float(row.split()[3]) > 80


def test_the_ablation_judges_again_as_the_run_did_unless_a_part_is_left_out(finished, digits, tmp_path):
    ablation = runpy.run_path(str(RECIPES / "ablation.py"))
    assert len({repr(make_settings(**options)) for options in ablation["TRAININGS"].values()}) == 8
    rows, truth = finished.manifest, tmp_path / "truth.csv"
    rows.assign(given=rows.given_label, true=rows.id.map(digits[1])).to_csv(truth)
    run = RunFolder(shutil.copytree(finished.path, tmp_path / "run"))
    assert ablation["judged_with"](Evidence(), run, truth) == score(truth, run.path)
    assert ablation["judged_with"](Evidence(calibration=False), run, truth) != score(truth, run.path)
