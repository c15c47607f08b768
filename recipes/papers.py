"""Make a row of the papers' tables: plant each kind of noise in a clean dataset, run each method, and score it.

    python recipes/papers.py CIFAR10 --noise sym50 --noise asym40 --method tssd --method fused -- --effort quick

CIFAR10 is any source with a train and a test split. What follows `--` goes to `labelclean run`. Each cell of the
Markdown table is the classifier's test accuracy, with the F1 of the flags in brackets.
"""

import re
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import click

from labelclean import cli
from labelclean.errors import LabelcleanError
from labelclean.planting import plant
from labelclean.scoring import score

NOISES = ("sym20", "sym50", "sym80", "sym90", "asym10", "asym30", "asym40")


@click.command(help=__doc__)
@click.argument("source")
@click.argument("options", nargs=-1)
@click.option("--noise", "noises", multiple=True, default=NOISES, show_default=True)
@click.option("--method", "methods", multiple=True, default=("tssd", "adaptive", "fused"), show_default=True)
@click.option("--pairs", default="cifar10", show_default=True, help="Of asymmetric noise, as for `labelclean plant`.")
@click.option("--rows", type=int, help="Take a sample of this many rows from each split.")
def main(
    source: str, options: tuple[str, ...], noises: tuple[str, ...], methods: tuple[str, ...], pairs: str, rows: int
) -> None:
    if odd := [name for name in noises if not re.fullmatch(r"a?sym\d\d?", name)]:
        raise click.BadParameter(f"{odd[0]!r} is not written like sym50 or asym40.", param_hint="--noise")
    click.echo(f"| Noise | {' | '.join(methods)} |\n|{'---|' * (len(methods) + 1)}")
    for name in noises:
        kind, _, percent = name.partition("sym")
        noise = {"noise": "asymmetric", "pairs": pairs} if kind else {"noise": "symmetric"}
        cells = []
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            try:
                planted = plant(source, Path(scratch, "case"), rate=int(percent) / 100, rows=rows, **noise)
            except LabelcleanError as error:
                raise click.ClickException(str(error)) from error
            for method in methods:
                run = str(Path(scratch, method))
                cli.main(["run", str(planted.images), *options, "--method", method, "-o", run], standalone_mode=False)
                figures = score(planted.truth, run)
                cells.append(f"{figures['test_accuracy']:.2f} ({figures.get('f1', 0):.1f})")
        click.echo(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
