import json
from pathlib import Path

import click


@click.command()
@click.argument("truth", type=click.Path(path_type=Path))
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(truth: Path, run: Path, as_json: bool) -> None:
    """Score a run against the true labels.

    TRUTH is a CSV file with the columns id, given and true, as `labelclean plant` writes it.
    """
    from labelclean.scoring import MEANINGS, score

    figures = score(truth, run)
    lines = (f"{name:<17}{value:6.2f}%  {MEANINGS[name]}" for name, value in figures.items())
    click.echo(json.dumps(figures) if as_json else "\n".join(lines))
