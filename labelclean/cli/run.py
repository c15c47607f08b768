import os
import tomllib
from typing import Any

import click

from labelclean.cli.closing import judging_options, show_summary


def parse_setting(text: str) -> tuple[list[str], Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"{text!r} has no value. Write it like training.epochs=20.", param_hint="--set")
    try:
        return key.strip().split(".", 1), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip().split(".", 1), value  # a word needs no quotes


@click.command("run")
@click.argument("source")
@click.option("-o", "--output", metavar="RUN", help="The run folder.  [default: labelclean-runs/NAME]")
@click.option("--backbone", metavar="NAME", help="A timm name, hf-hub:ID or local-dir:FOLDER.  [default: a DINOv2]")
@click.option("--image-size", type=int, metavar="PX", help="[default: the backbone's, up to 224]")
@click.option("--effort", metavar="LEVEL", help="quick (frozen backbone), standard (the default) or thorough.")
@click.option("--method", metavar="NAME", help="fused (the default), tssd, adaptive, dividemix, unicon or ce.")
@click.option("--from-scratch", is_flag=True, help="Start from random weights.")
@click.option("--recipe", metavar="FILE", help="A TOML file of settings, or a bundled one's name. Flags override it.")
@click.option(
    "--set", "extra", multiple=True, metavar="KEY=VALUE", help="Any key of a recipe, such as training.epochs."
)
@judging_options
@click.option("--seed", type=int)
@click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.  [default: the fastest]")
@click.option("--batch-size", type=int)
@click.option("--cache-dir", metavar="FOLDER", help="Where features are kept. Also LABELCLEAN_CACHE_DIR.")
@click.option("--image-column", metavar="NAME")
@click.option("--label-column", metavar="NAME")
@click.option("--split-column", metavar="NAME")
@click.option("--split", "splits", multiple=True, metavar="NAME", help="Read only these splits.")
@click.option(
    "--train-split", "train_splits", multiple=True, metavar="NAME", help="Learn from these.  [default: train]"
)
@click.option("--image-root", metavar="FOLDER", help="Where the images that a table lists are.")
@click.option("--config", metavar="NAME", help="Of a Hub dataset.")
@click.option("--revision", metavar="REF", help="Of a Hub dataset.")
def command(source: str, from_scratch: bool, batch_size: int | None, extra: tuple[str, ...], **flags: Any) -> None:
    """Judge the labels of a dataset, and train a classifier.

    SOURCE is an image folder, a Hub id, Parquet, a saved dataset or a table of paths and labels.
    """
    options: dict[str, Any] = {}
    settings = [*extra, *["pretrained=false"] * from_scratch]
    for path, value in map(parse_setting, settings + [f"training.batch_size={batch_size}"] * (batch_size is not None)):
        options[path[0]] = {**options.get(path[0], {}), path[1]: value} if len(path) > 1 else value
    options |= {name: value for name, value in flags.items() if value not in (None, ())}

    from labelclean.pipeline import run

    result = run(source, **options)
    if os.environ.get("RANK", "0") == "0":
        show_summary(result)
