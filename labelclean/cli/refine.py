from typing import Any

import click

from labelclean.cli.closing import judging_options, show_summary


@click.command("refine")
@click.argument("run")
@judging_options
@click.option("--source", metavar="PATH", help="Where the dataset is now, if it has moved.")
def command(run: str, **flags: Any) -> None:
    """Judge the other rows again, given the audit.

    It trains no network and never changes a reviewed row. Options that are left out stay as they were.
    """
    from labelclean.refining import refine

    show_summary(refine(run, **{name: value for name, value in flags.items() if value != ()}))
