"""Time every command on an image folder, each as a whole process, with its peak memory.

python recipes/commands.py ./images --backbone resnet18 --image-size 64 --effort quick
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

SCAN = "import sys, labelclean.sources as sources; sources.open_source(sys.argv[1])"
MANIFEST = "import sys, labelclean; labelclean.Result(sys.argv[1]).manifest"


def measure(title: str, *arguments: object, until: str | None = None) -> None:
    """Run Python to its end, or until it prints `until`."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    said = ""
    for line in process.stderr or ():
        said += line.decode()
        if until and until in said:
            break
    seconds = time.perf_counter() - started
    if until:
        process.terminate()
    _, status, usage = os.wait4(process.pid, 0)
    if status and not (until and until in said):
        raise click.ClickException(f"{title} failed:\n{said}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"| {title} | {seconds:.2f} s | {peak / 1e9:.2f} GB |", flush=True)


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("images")
@click.argument("options", nargs=-1)
def main(images: str, options: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root, cli = Path(temporary), ("-m", "labelclean")
        run = root / "run"
        measure("--help", *cli, "--help")
        measure("scan", "-c", SCAN, images)
        measure("run", *cli, "run", images, "-o", run, "--cache-dir", root / "cache", *options)
        measure("manifest in Python", "-c", MANIFEST, run)
        measure("review, until it serves", *cli, "review", run, "--no-browser", until="http://")
        for command in (["refine"], ["report"], ["predict", images]):
            measure(command[0], *cli, command[0], run, *command[1:])
        for kind in ("imagefolder", "parquet"):
            measure(f"export as {kind}", *cli, "export", run, root / kind, "--format", kind)


if __name__ == "__main__":
    main()
