import click


@click.command("predict")
@click.argument("run")
@click.argument("paths", nargs=-1, required=True, metavar="IMAGE_OR_FOLDER...")
@click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.  [default: the fastest]")
def command(run: str, paths: tuple[str, ...], device: str | None) -> None:
    """Classify images with a run's model, and print CSV."""
    from labelclean.manifest.cells import disarm
    from labelclean.prediction import predict

    table = predict(run, paths, device=device)
    table = table.assign(path=disarm(table.path), predicted_label=disarm(table.predicted_label))
    click.echo(table.to_csv(index=False, float_format="%.4f", lineterminator="\n"), nl=False)
