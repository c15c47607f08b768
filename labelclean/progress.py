"""Messages and progress bars on standard error. Piped output gets plain lines and no bars."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_other_worker = os.environ.get("RANK", "0") != "0"  # under torchrun, only the first one speaks
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=_other_worker)


def say(message: str) -> None:
    console.print(message)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[float], None]]:
    """Show a bar with the time left, and yield the function that advances it."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    left = TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, left, console=console, disable=not console.is_terminal, refresh_per_second=2) as bar:
        task = bar.add_task(f"{title:<22}", total=total)
        yield lambda steps: bar.advance(task, steps)
