import click


@click.command("demo")
@click.option("-o", "--output", default="labelclean-demo", metavar="FOLDER", show_default=True)
def command(output: str) -> None:
    """Plant wrong labels in built-in images, and find them."""
    from labelclean.cli.closing import show_summary
    from labelclean.demo import demo

    result, outcome = demo(output)
    show_summary(result)
    click.echo(f"\n{outcome}")
