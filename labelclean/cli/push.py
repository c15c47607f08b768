from typing import Any

import click


@click.command()
@click.argument("run", type=click.Path())
@click.argument("repo_id", metavar="OWNER/NAME")
@click.option("--public", is_flag=True, help="Create a public repo, or push to one that is public already.")
@click.option("--dry-run", is_flag=True, help="Show the files and the card, and upload nothing.")
@click.option("--model", "model_repo", metavar="OWNER/NAME", help="Also push the classifier, to this model repo.")
@click.option("--license", metavar="ID", help="The licence for the card, such as cc-by-4.0. By default, the source's.")
@click.option("--overwrite", is_flag=True, help="Push although the repo holds files that labelclean did not put there.")
@click.option("--allow-gps", is_flag=True, help="Publish images although their tags tell where they were taken.")
@click.option("--source", metavar="PATH", help="Where the dataset is now, if it has moved since the run.")
def command(run: str, repo_id: str, dry_run: bool, **options: Any) -> None:
    """Upload the corrected dataset to the Hugging Face Hub, privately."""
    from rich.filesize import decimal

    from labelclean.hub import push

    result = push(run, repo_id, dry_run=dry_run, **options)
    if dry_run:
        click.echo(result.card)
    for upload in result.uploads:
        verb = "Would push to" if dry_run else "Pushed to" if upload.commit else "Already up to date:"
        click.echo(f"{verb} {upload.url} ({'public' if upload.public else 'private'})")
        for path, size in upload.files.items():
            click.echo(f"  {decimal(size):>10}  {path}")
        for path in upload.deleted:
            click.echo(f"  {'delete':>10}  {path}")
    for note in result.notes:
        click.echo(f"Note: {note}")
    for stop in result.stops:
        click.echo(f"The push would stop: {stop}")
    click.echo("Nothing was uploaded." if dry_run else f'Load it with datasets.load_dataset("{repo_id}")')
