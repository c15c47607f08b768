"""Take the default apart on datasets whose true labels are known, and print a Markdown table for each.

    python recipes/ablation.py CASE...

Each CASE holds images/ and truth.csv, as `labelclean plant` writes them. The parts of selection are switched off with
the backbone frozen, which takes a tenth of the time. They reach a verdict only through the networks, so the table also
gives the F1 of verdicts from the networks alone, where any effect of theirs is undiluted.
"""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import torch

import labelclean
from labelclean.findings import Findings, conclude, make_table
from labelclean.runfolder import RunFolder
from labelclean.scoring import score
from labelclean.settings import Evidence, Settings
from labelclean.verdicts import judge
from labelclean.verdicts.scores import UNKNOWN

FROZEN = {"training": {"tuned_blocks": 0}}
TRAININGS: dict[str, dict[str, Any]] = {
    "The default": {},
    "No fine-tuning": FROZEN,
    "and no loss stream": FROZEN | {"selection": {"streams": "feature"}},
    "and no feature stream": FROZEN | {"selection": {"streams": "loss"}},
    "and no meta-classifier": FROZEN | {"selection": {"combine": "mean"}},
    "and no steadiness": FROZEN | {"selection": {"steadiness": False}},
    "and no kNN": FROZEN | {"selection": {"knn": False}},
    "and no selection": {"training": {"tuned_blocks": 0, "warmup_epochs": 4}},  # every epoch is warm-up
}
VERDICTS = {"No networks": Evidence(networks=False), "No calibration": Evidence(calibration=False)}


def judged_with(using: Evidence, run: RunFolder, truth: Path) -> dict[str, float]:
    """The scores of a run's verdicts when they are made again from other evidence, which needs no training."""
    rows, info = run.verdicts(), run.info
    findings, readable = Findings.load(run.path, info["job"]), (rows.predicted_label != "").to_numpy()
    table = make_table(rows, info["classes"], info["train_splits"], readable, findings.pictures.numpy().view(np.uint64))
    unknown, seed = torch.full((len(rows),), UNKNOWN), info["settings"]["seed"]
    probed = judge.probe(findings.unit, table, findings.group.numpy(), unknown, seed) if using.probe else None
    verdicts, _ = conclude(rows, info["classes"], table, findings, probed, unknown, Settings(), using)
    verdicts.to_csv(run.path / "ablated.csv", index=False)
    return score(truth, run.path / "ablated.csv")


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--backbone")
@click.option("--image-size", type=int)
@click.option("--seed", default=0, show_default=True)
def main(cases: tuple[Path, ...], **shared: Any) -> None:
    for case in cases:
        truth, found = case / "truth.csv", {}
        for name, options in TRAININGS.items():
            with tempfile.TemporaryDirectory() as scratch:
                run = RunFolder(labelclean.run(case / "images", scratch, **shared, **options).path)
                found[name] = score(truth, run.path) | {"alone": judged_with(Evidence(probe=False), run, truth)["f1"]}
                if not options:
                    found |= {title: judged_with(using, run, truth) for title, using in VERDICTS.items()}
        columns = {
            "f1": "F1",
            "ap": "AP",
            "ece": "ECE",
            "alone": "F1, networks alone",
            "test_accuracy": "Test accuracy",
        }
        click.echo(f"\n| {case.resolve().name} | {' | '.join(columns.values())} |\n|{'---|' * (len(columns) + 1)}")
        for name, row in pd.DataFrame(found).reindex(list(columns)).T.iterrows():
            click.echo(f"| {name} | {' | '.join('' if pd.isna(value) else f'{value:.2f}' for value in row)} |")


if __name__ == "__main__":
    main()
