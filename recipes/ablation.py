"""Take the default apart on datasets whose true labels are known, and print a Markdown table for each.

    python recipes/ablation.py CASE...

Each CASE holds images/ and truth.csv, as `labelclean plant` writes them. The parts of selection are switched with
the backbone frozen, which takes a tenth of the time. They reach a verdict only through the networks, so the table also
gives the F1 of verdicts from the networks alone, where any effect of theirs is undiluted.
"""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import labelclean
from labelclean.refining import judge_again
from labelclean.runfolder import RunFolder
from labelclean.scoring import score
from labelclean.settings import Evidence, Settings
from labelclean.verdicts.scores import UNKNOWN

FROZEN = {"training": {"tuned_blocks": 0}}
TRAININGS: dict[str, dict[str, Any]] = {
    "The default": {},
    "No fine-tuning": FROZEN,
    "and no kNN": FROZEN | {"selection": {"knn": False}},
    "and no selection": {"training": {"tuned_blocks": 0, "warmup_epochs": 4}},  # every epoch is warm-up
    "and the feature stream for the loss stream": FROZEN | {"selection": {"streams": "feature"}},
    "and both streams, averaged": FROZEN | {"selection": {"streams": "both", "combine": "mean"}},
    "and both, with the meta-classifier": FROZEN | {"selection": {"streams": "both"}},
    "and steadiness": FROZEN | {"selection": {"steadiness": True}},
}
VERDICTS = {"No networks": Evidence(networks=False), "No calibration": Evidence(calibration=False)}


def judged_with(using: Evidence, run: RunFolder, truth: Path) -> dict[str, float]:
    """The scores of a run's verdicts when they are made again from other evidence, which needs no training."""
    rows, settings = run.verdicts(), Settings(seed=run.info["settings"]["seed"], evidence=using)
    verdicts, *_ = judge_again(run, rows, np.full(len(rows), UNKNOWN), settings)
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
