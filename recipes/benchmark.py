"""Compare labelclean with cleanlab on datasets whose true labels are known, and print a Markdown table.

    python recipes/benchmark.py CASE... --effort quick --effort standard

Each CASE is a folder with images/<split>/<class>/<image> and truth.csv, as `labelclean plant` writes it. The tools
run one after the other, each as a whole command, so leave the machine otherwise idle. Speed-up is cleanlab's time
over the row's. Memory is the peak resident size of the command's largest process, sampled ten times a second.
cleanlab comes with the `bench` extra.
"""

import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import click
import psutil

from labelclean.errors import LabelcleanError
from labelclean.scoring import score

BASELINE = Path(__file__).with_name("cleanlab_baseline.py")
FIGURES = {
    "noise": "Wrong before",
    "flagged": "Flagged",
    "f1": "F1",
    "ap": "AP",
    "ece": "ECE",
    "wrong_after": "Wrong after",
    "worst_class_kept": "Worst class kept",
    "test_accuracy": "Test accuracy",
}
HEADINGS = ["Case", "Tool", *FIGURES.values(), "Seconds", "Speed-up", "Memory, GB"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def measure(arguments: list[object], log: Path) -> Cost:
    """Run Python with these arguments to its end."""
    command = [sys.executable, *map(str, arguments)]
    peak, start = 0, time.perf_counter()
    with log.open("wb") as output, psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # a process may end between two calls
                peak = max(peak, *(part.memory_info().rss for part in [process, *process.children(recursive=True)]))
            time.sleep(0.1)
    if process.returncode:
        ending = log.read_text(encoding="utf-8", errors="replace")[-2000:]
        raise click.ClickException(f"{shlex.join(command)} failed:\n{ending}")
    return Cost(time.perf_counter() - start, peak)


def compare(
    case: Path, work: Path, shared: list[str], efforts: tuple[str, ...], warm: bool, extra: list[str]
) -> Iterator[tuple[str, Path, Cost]]:
    """Each tool's name, verdicts and cost, cleanlab's first."""
    verdicts, log = work / "cleanlab.csv", work / "cleanlab.log"
    baseline = [BASELINE, case / "images", verdicts, *shared]
    measure([*baseline, "--download-only"], log)
    yield "cleanlab", verdicts, measure(baseline, log)
    for effort in efforts:
        with tempfile.TemporaryDirectory(dir=work) as cache:
            command = ["-m", "labelclean", "run", case / "images", "--effort", effort, "--cache-dir", cache]
            for state in ("cold", "warm") if warm else ("cold",):
                run = work / f"{effort}-{state}"
                cost = measure([*command, *shared, *extra, "-o", run], run.with_suffix(".log"))
                yield f"labelclean {effort}, {state} cache", run, cost


def table_row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--backbone", help="For both tools. By default, each uses its own default.")
@click.option("--image-size", type=int, help="Likewise.")
@click.option("--effort", "efforts", multiple=True, default=["standard"], show_default=True, help="May be repeated.")
@click.option("--warm", is_flag=True, help="After each run with an empty cache, run again with the cache that it left.")
@click.option("--extra", default="", help='More options for labelclean, such as "--method tssd".')
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder in which to keep the runs and logs.")
def main(
    cases: tuple[Path, ...],
    backbone: str | None,
    image_size: int | None,
    efforts: tuple[str, ...],
    warm: bool,
    extra: str,
    keep: Path | None,
) -> None:
    if not find_spec("cleanlab"):
        raise click.ClickException('cleanlab is not installed. Run: pip install ".[bench]"')
    for case in cases:
        if not (case / "images" / "train").is_dir() or not (case / "truth.csv").is_file():
            raise click.ClickException(f"{case} must hold images/train/ and truth.csv. `labelclean plant` makes both.")
    if keep and keep.exists():
        raise click.ClickException(f"{keep} exists, and a run found there would be resumed. Name a new folder.")
    chosen = {"--backbone": backbone, "--image-size": image_size}
    shared = [f"{flag}={value}" for flag, value in chosen.items() if value]

    click.echo(table_row(HEADINGS) + "\n" + table_row(["---"] * len(HEADINGS)))
    with tempfile.TemporaryDirectory() as scratch:
        for number, case in enumerate(cases, 1):
            name, baseline_seconds = case.resolve().name, 0.0
            (work := (keep or Path(scratch)) / f"{number}-{name}").mkdir(parents=True)
            for tool, verdicts, cost in compare(case, work, shared, efforts, warm, shlex.split(extra)):
                try:
                    figures = score(case / "truth.csv", verdicts)
                except LabelcleanError as error:
                    raise click.ClickException(str(error)) from error
                baseline_seconds = baseline_seconds or cost.seconds
                quality = [f"{figures[key]:.2f}" if key in figures else "" for key in FIGURES]
                costs = [
                    f"{cost.seconds:.1f}",
                    f"{baseline_seconds / cost.seconds:.1f}",
                    f"{cost.peak_bytes / 1e9:.2f}",
                ]
                click.echo(table_row([name, tool, *quality, *costs]))


if __name__ == "__main__":
    main()
