"""What `run`, `refine` and `demo` share: the options on verdicts, and the closing summary."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from labelclean.result import Result

PAIRS = 5


def judging_options(command: Callable[..., None]) -> Callable[..., None]:
    threshold = "Flag labels whose clean_prob is below this. Higher finds more errors, less surely.  [default: 0.5]"
    for option in (
        click.option("--label-unlabelled", is_flag=True, default=None, help="Give unlabelled images a label."),
        click.option("--clean-split", "clean_splits", multiple=True, metavar="NAME", help="Clean this split too."),
        click.option("--threshold", type=float, help=threshold),
    ):
        command = option(command)
    return command


def show_summary(result: "Result") -> None:
    info, summary = result.info, result.summary
    noise = "unknown" if summary.estimated_noise is None else f"{summary.estimated_noise:.1%} of the training labels"
    why = ", ".join(f"{count:,} {reason}" for reason, count in summary.drop_reasons.items())
    lines = [
        ("Estimated noise", noise),
        ("Kept", f"{summary.kept:,}"),
        ("Relabelled", f"{summary.relabelled:,}"),
        ("Dropped", f"{summary.dropped:,}" + (f" ({why})" if why else "")),
    ]
    if held_out := summary.reasons.get("held_out"):
        lines.append(("Doubted", f"{held_out:,} in evaluation splits, left as they are (see --clean-split)"))
    for at, pair in enumerate(summary.pairs[:PAIRS]):
        lines.append(("" if at else "Most confused", f"{pair.given} -> {pair.refined} ({pair.rows:,})"))
    for split, accuracy in info["accuracy"].items():
        top5 = f", top-5 {accuracy['top5']:.2%}" if len(info["classes"]) > 5 else ""
        lines.append(("Classifier", f"top-1 {accuracy['top1']:.2%}{top5} on the labels of {split}"))
    lines += [("Note", note) for note in info["notes"]]
    lines.append(("Written", f"{result.path / 'manifest.csv'}, with report.html and model/"))
    lines.append(("Next", f"labelclean review {shlex.quote(str(result.path))}"))
    click.echo("\n" + "\n".join(f"{click.style(f'{title:<16}', bold=True)} {text}" for title, text in lines))
