"""Messages and progress bars on standard error. Piped output gets plain lines and no bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, and yield the function that advances it."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    left = TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, left, console=console, disable=not console.is_terminal, refresh_per_second=2) as bar:
        task = bar.add_task(f"{title:<22}", total=total)
        yield lambda steps: bar.advance(task, steps)
