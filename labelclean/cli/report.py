import click


@click.command("report", short_help="Write report.html again, with the audit.")
@click.argument("run", type=click.Path())
@click.option("--source", type=click.Path(), help="Where the dataset is now, if it has moved since the run.")
def command(run: str, source: str | None) -> None:
    """Write RUN/report.html again, with people's verdicts and the spot check, and print its path."""
    from labelclean.reporting import report

    click.echo(report(run, source=source))
