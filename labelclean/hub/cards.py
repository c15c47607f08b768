"""The dataset card and the model card. They take only chosen facts from a run, since the rest may name local paths."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import yaml

from labelclean.exporting.plan import Plan
from labelclean.exporting.record import CHANGES
from labelclean.manifest import DECISIONS, REASONS
from labelclean.spotcheck import SpotCheck
from labelclean.summary import BY_HAND, summarise

PAIRS = 10
SETTINGS = ("method", "effort", "backbone", "image_size", "seed")


class Origin(NamedTuple):
    hub_id: str | None  # None for local data, whose folder's name may be a person's
    licence: str | list[str] | None


def dataset_card(
    repo_id: str,
    plan: Plan,
    info: dict[str, Any],
    front_matter: dict[str, Any],
    origin: Origin,
    licence: str | None,
    spot: SpotCheck | None,
) -> str:
    summary = summarise(plan.audit, info)
    licences = licence or origin.licence
    metadata = {"license": licences, "source_datasets": origin.hub_id and [origin.hub_id]} | front_matter
    source = f"the Hub dataset {_text(origin.hub_id)}" if origin.hub_id else "a local dataset"
    stated = ", ".join(licences) if isinstance(licences, list) else licences
    meanings = REASONS | {BY_HAND: "A person decided so."}
    noise = summary.estimated_noise
    parts = [
        f"# {_text(repo_id.partition('/')[2])}",
        f"{len(plan):,} images in {len(plan.classes):,} classes, from {source}, with labels corrected by labelclean. "
        f"Of the source's {summary.rows:,} images, {summary.kept:,} kept their label, {summary.relabelled:,} were "
        f"relabelled and {summary.dropped:,} were dropped. The images are the original bytes.",
        f'```python\nfrom datasets import load_dataset\n\ndataset = load_dataset("{repo_id}")\n```',
        "## Licence",
        f"{_text(stated)}{'' if licence else ', as the card of the source states'}."
        if stated
        else "The licence of the source is not known. Its terms apply to these images.",
        "## Method",
        "A classifier was trained on the given labels, and each label was judged by how well it fits the rest of "
        "the data. A label that is probably wrong is replaced where another class is convincing, and dropped otherwise."
        + ("" if noise is None else f" An estimated {noise:.1%} of the given labels were wrong."),
        _settings(info),
        "## What changed",
        _table(
            ("Split", "Kept", "Relabelled", "Dropped"),
            ((split, *(counts[word] for word in DECISIONS)) for split, counts in summary.splits.items()),
        ),
        f"The machine changed labels only in: {_text(', '.join(info.get('cleaned_splits', [])))}. The given label "
        f"stands beside the corrected one in every row, and `{CHANGES}` lists each change.",
        _table(
            ("Dropped as", "Images", "Meaning"),
            ((reason, count, meanings.get(reason, "")) for reason, count in summary.drop_reasons.items()),
        ),
        "### Most confused classes" if summary.pairs else "",
        _table(("Given", "Corrected to", "Images"), summary.pairs[:PAIRS]),
        "## Review",
        f"A person reviewed {summary.reviewed:,} of the {summary.rows:,} images, including "
        f"{summary.flagged_reviewed:,} of the {summary.flagged:,} that the machine flagged, and overruled it on "
        f"{summary.overruled:,}."
        if summary.reviewed
        else "No person has reviewed these decisions.",
        f"Spot check of the cleaned data: {spot}" if spot else "No spot check has measured how many errors remain.",
    ]
    return _card(metadata, parts)


def model_card(repo_id: str, dataset_id: str, info: dict[str, Any], config: dict[str, Any]) -> str:
    metadata = {
        "library_name": "timm",
        "pipeline_tag": "image-classification",
        "tags": ["labelclean", "timm"],
        "datasets": [dataset_id],
    }
    scores = [(split, f"{top['top1']:.1%}") for split, top in info.get("accuracy", {}).items()]
    licence = config["pretrained_cfg"].get("license")
    parts = [
        f"# {_text(repo_id.partition('/')[2])}",
        f"An image classifier for {len(info['classes']):,} classes, trained by labelclean while it cleaned "
        f"{_text(dataset_id)}. The class names are `label_names` in `config.json`.",
        f'```python\nimport timm\n\nmodel = timm.create_model("hf-hub:{repo_id}", pretrained=True).eval()\n'
        "transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))\n```",
        _settings(info),
        _table(("Split", "Accuracy against its given labels"), scores),
        f"The backbone's weights have the licence {_text(licence)}." if licence else "",
    ]
    return _card(metadata, parts)


def _card(metadata: dict[str, Any], parts: list[str]) -> str:
    front_matter = yaml.safe_dump({key: value for key, value in metadata.items() if value}, sort_keys=False)
    return "\n\n".join([f"---\n{front_matter}---", *filter(None, parts)]) + "\n"


def _settings(info: dict[str, Any]) -> str:
    settings = {key: str(value) for key, value in info.get("settings", {}).items() if key in SETTINGS}
    if settings.get("backbone", "").startswith("local-dir:"):
        settings["backbone"] = "a local model"
    if version := info.get("versions", {}).get("labelclean"):
        settings["labelclean"] = version
    return _table(("Setting", "Value"), settings.items())


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    body = [[f"{cell:,}" if isinstance(cell, int) else _text(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body]) if body else ""


def _text(value: object) -> str:
    """Text that Markdown shows as it is: no markup, link, formula or table cell can start in it."""
    marks = r"[\\`*\[\]<>|&~$#@\x00-\x1f]|:(?=\S)|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, lambda mark: f"&#{ord(mark[0])};", str(value))
