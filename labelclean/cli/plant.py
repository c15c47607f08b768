from pathlib import Path
from typing import Any

import click


@click.command()
@click.argument("source")
@click.argument("out", type=click.Path(path_type=Path))
@click.option(
    "--noise",
    type=click.Choice(["symmetric", "asymmetric"]),
    default="symmetric",
    show_default=True,
    help="Draw the new label from all classes, or send each class to one other.",
)
@click.option("--rate", type=float, required=True, help="The share of training rows to label again, from 0 to 1.")
@click.option("--pairs", metavar="cifar10|cifar100|A:B,...", help="Where classes go. By default, each to the next.")
@click.option("--rows", type=click.IntRange(min=1), help="Copy a random sample of this many rows from each split.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--image-column", help="The column of images or paths, where a table has several.")
@click.option("--label-column", help="The column of true labels, where a table has several.")
@click.option("--split-column", help="The column that names each row's split.")
@click.option("--config", help="The configuration of a Hub dataset.")
def command(source: str, out: Path, **options: Any) -> None:
    """Copy a dataset with wrong labels planted in it, to test the cleaning."""
    from labelclean.planting import plant

    planted = plant(source, out, **options)
    share = planted.wrong / max(planted.training_rows, 1)
    click.echo(f"{planted.wrong:,} of {planted.training_rows:,} training labels ({share:.1%}) are now wrong.")
    if planted.left_out:
        click.echo(f"Left out {planted.left_out:,} rows: unlabelled, unreadable, or not in train, validation or test.")
    click.echo(f'Next: labelclean run "{planted.images}" -o "{out / "run"}"')
    click.echo(f'      labelclean score "{planted.truth}" "{out / "run"}"')
