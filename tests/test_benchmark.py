import runpy
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest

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
