"""Publish the corrected dataset, and if asked the classifier, on the Hugging Face Hub."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labelclean import spotcheck
from labelclean.errors import LabelcleanError, some
from labelclean.exporting.parquet import write_shards
from labelclean.exporting.plan import make_plan
from labelclean.exporting.record import README
from labelclean.hub.cards import Origin, dataset_card, model_card
from labelclean.hub.gps import has_gps
from labelclean.hub.repo import Repo, Upload, licence_of
from labelclean.runfolder import RunFolder

__all__ = ["Push", "Upload", "push"]

CONFIG, WEIGHTS = "config.json", "model.safetensors"
LOCATIONS = ("file", "url", "hf_hub_id", "hf_hub_filename", "source")  # timm's keys for where weights came from


@dataclass
class Push:
    """What `push` sent, or would send."""

    uploads: list[Upload] = field(default_factory=list)  # the dataset, then the model
    card: str = ""
    notes: list[str] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)  # of a dry run: why the real push would stop


def push(
    run: str | Path,
    repo_id: str,
    *,
    public: bool = False,
    dry_run: bool = False,
    model_repo: str | None = None,
    license: str | None = None,
    overwrite: bool = False,
    allow_gps: bool = False,
    source: str | Path | None = None,
    token: str | None = None,
) -> Push:
    """Upload the audited dataset as Parquet, with a card, in one commit. Every check comes before the first upload.

    `public` allows a public repo, `overwrite` one that holds other people's files, and `allow_gps` public images
    with GPS tags. `model_repo` also gets the classifier. `source` is where the dataset is now, if it has moved.
    """
    folder = RunFolder.open(run)
    info, result = folder.info, Push()
    targets = {"dataset": repo_id} | ({"model": model_repo} if model_repo else {})
    repos = [Repo(name, kind, public=public, overwrite=overwrite, token=token) for kind, name in targets.items()]
    config = _model_config(folder) if model_repo else {}
    plan = make_plan(folder, source)

    def stop(reason: str) -> None:
        if not dry_run:
            raise LabelcleanError(reason)
        result.stops += [] if reason in result.stops else [reason]

    for repo in repos:
        try:
            repo.check()
        except LabelcleanError as error:
            stop(str(error))
    hub_id = plan.source.spec.get("repo_id")
    known = licence_of(hub_id, token) if hub_id and not result.stops else None
    origin = Origin(hub_id, known)
    spot = spotcheck.estimate(folder, plan.audit)

    with tempfile.TemporaryDirectory(prefix="labelclean-push-") as temporary:
        staged = Path(temporary)
        located: list[str] = []
        written = write_shards(plan, staged, lambda id_, data: located.append(id_) if has_gps(data) else None)
        if located:
            fact = f"GPS tags tell where {len(located):,} of the images were taken: {some(located)}."
            if public and not allow_gps:
                stop(f"{fact} Drop those images, push privately, or add --allow-gps to publish them as they are.")
            elif not public:
                result.notes.append(f"{fact} Mind that before you make the repo public.")
        result.notes += plan.notes
        result.card = dataset_card(repo_id, plan, info, written.front_matter, origin, license, spot)

        contents: list[dict[str, Path | bytes]] = [{name: staged / name for name in written.files}]
        contents[0][README] = result.card.encode()
        if model_repo:
            card = model_card(model_repo, repo_id, info, config)
            weights = folder.model_path / WEIGHTS
            contents.append({CONFIG: json.dumps(config, indent=2).encode(), WEIGHTS: weights, README: card.encode()})
        # Other files with such names would be loaded as part of a split.
        claimed = [f"data/{split}-" for split in plan.splits]
        for repo, files in zip(repos, contents, strict=True):
            try:
                result.uploads.append(repo.preview(files, claimed) if dry_run else repo.commit(files, claimed))
            except LabelcleanError as error:
                done = "".join(f"The dataset is at {upload.url}, but the model is not. " for upload in result.uploads)
                raise LabelcleanError(f"{done}{error}") from error
    return result


def _model_config(run: RunFolder) -> dict[str, Any]:
    """The classifier's config.json without the place of its backbone, which may be a local path."""
    for path in (run.model_path / CONFIG, run.model_path / WEIGHTS):
        if not path.is_file() or not path.resolve().is_relative_to(run.path.resolve()):
            raise LabelcleanError(f"{path} is missing, or a link out of the run folder. Push without --model.")
    try:
        config = json.loads((run.model_path / CONFIG).read_bytes())
        settings = config.get("pretrained_cfg", {})
        return config | {"pretrained_cfg": {key: value for key, value in settings.items() if key not in LOCATIONS}}
    except (ValueError, AttributeError):
        raise LabelcleanError(f"{run.model_path / CONFIG} is damaged. Run labelclean again.") from None
