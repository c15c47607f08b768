"""`labelclean.refine`: judge a run's rows again from its stored evidence, taking reviewed rows as truth."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from labelclean import reporting
from labelclean.findings import Findings, conclude, make_table
from labelclean.manifest import load_audit
from labelclean.pipeline import check_splits
from labelclean.progress import say
from labelclean.result import Result
from labelclean.runfolder import RunFolder
from labelclean.settings import Judging, Settings, make_settings
from labelclean.verdicts import judge
from labelclean.verdicts.scores import UNKNOWN
from labelclean.verdicts.survey import Rows, Table

NOT_DECODED = ("unreadable", "too_large")


def refine(
    run: str | Path,
    *,
    threshold: float | None = None,
    clean_splits: list[str] | None = None,
    label_unlabelled: bool | None = None,
    source: str | Path | None = None,
) -> Result:
    """Rewrite the verdicts on all rows that nobody has reviewed. Options that are left out stay as they were."""
    folder = RunFolder.open(run)
    with folder.lock():
        info, audit, rows = folder.info, load_audit(folder), folder.verdicts()
        stored: dict[str, Any] = {
            name: info["settings"].get(name) for name in (*Judging.model_fields, "seed", "evidence")
        }
        given = {"threshold": threshold, "clean_splits": clean_splits, "label_unlabelled": label_unlabelled}
        stored |= {name: value for name, value in given.items() if value is not None}
        settings = make_settings(**stored)
        check_splits(settings.clean_splits, rows.split.unique().tolist())
        data = folder.source(source)  # for the report: a missing dataset should stop this before anything changes

        # A person may drop an image for any reason, so a drop settles nothing about its class.
        settled = (audit.reviewed & (audit.decision != "drop")).to_numpy()
        truth = np.where(settled, pd.Index(info["classes"]).get_indexer(audit.refined_label), UNKNOWN)
        say(f"Judging {int((~audit.reviewed).sum()):,} rows again, given {int(audit.reviewed.sum()):,} reviewed")
        verdicts, found, table = judge_again(folder, rows, truth, settings)
        # Exact copies of a reviewed row stay too: else its dropped twin could come back under the old label.
        stay = audit.reviewed.to_numpy() | (table.readable & np.isin(table.pictures, table.pictures[audit.reviewed]))
        verdicts.loc[stay] = rows.loc[stay]
        judging = settings.model_dump(include=set(Judging.model_fields))
        folder.publish(verdicts, info | found | {"settings": info["settings"] | judging})
        reporting.report(folder.path, source=data)
    return Result(folder.path)


def judge_again(
    folder: RunFolder, rows: pd.DataFrame, settled: Rows, settings: Settings
) -> tuple[pd.DataFrame, dict[str, Any], Table]:
    """New verdicts on a run's `rows`, their entries of run.json, and the table. It writes nothing.

    `settled` is the class that a person has given each row, or UNKNOWN.
    """
    info, truth = folder.info, torch.from_numpy(settled)
    findings, classes = Findings.load(folder.path, info["job"]), info["classes"]
    readable = ~rows.reason.isin(NOT_DECODED).to_numpy()
    table = make_table(rows, classes, info["train_splits"], readable, findings.pictures.numpy().view(np.uint64))
    probed = judge.probe(findings.unit, table, findings.group.numpy(), truth, settings.seed)
    return *conclude(rows, classes, table, findings, probed, truth, settings, settings.evidence), table
