from pathlib import Path

import click


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("destination", type=click.Path(path_type=Path))
@click.option("--format", metavar="imagefolder|parquet", help="By default, files stay files and tables stay tables.")
@click.option("--source", metavar="PATH", help="Where the dataset is now, if it has moved since the run.")
def command(run: Path, destination: Path, format: str | None, source: str | None) -> None:
    """Write the corrected dataset to a new or empty folder."""
    from labelclean.exporting import export

    result = export(run, destination, format=format, source=source)
    splits = ", ".join(f"{split} {size:,}" for split, size in result.splits.items())
    click.echo(f"Exported {sum(result.splits.values()):,} images ({splits}) to {result.path} as {result.format}.")
    click.echo(f"{result.relabelled:,} of them are relabelled, and {result.dropped:,} others were dropped.")
    for note in result.notes:
        click.echo(f"Note: {note}")
    click.echo(f"Load it with datasets.load_dataset({str(result.path.absolute())!r})")
