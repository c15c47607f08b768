import signal

import click


@click.command("review", short_help="Audit a run's suspects in the browser.")
@click.argument("run", type=click.Path())
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The port on 127.0.0.1. Any free one if not given."
)
@click.option("--no-browser", is_flag=True, help="Print the address without opening it.")
@click.option("--source", type=click.Path(), help="Where the dataset is now, if it has moved since the run.")
def command(run: str, port: int, no_browser: bool, source: str | None) -> None:
    """Audit the suspects of RUN in the browser, and spot-check the cleaned data."""
    from labelclean.reviewing import review

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a plain kill also updates manifest.csv
    review(run, port=port, open_browser=not no_browser, source=source)
