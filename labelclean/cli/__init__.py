"""The command line. Each command is a module here that parses, calls the library and prints."""

import atexit
import errno
import gc
from importlib import import_module
from typing import Any

import click

from labelclean.errors import LabelcleanError, did_you_mean

COMMANDS = ("demo", "run", "review", "refine", "report", "export", "push", "predict", "plant", "score", "cache")
CURES = {
    errno.ENOSPC: "Free some room on that disk and run the same command again.",
    errno.EACCES: "Check its permissions, or choose another folder.",
    errno.EROFS: "Choose a folder that can be written.",
}


def explain(error: Exception) -> str:
    if isinstance(error, LabelcleanError):
        return str(error)
    if isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate memory" in str(error):
        return "Out of memory. Close other programs, or try a smaller --batch-size, --image-size or --backbone."
    if isinstance(error, OSError) and error.errno in CURES:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}. {CURES[error.errno]}"
    return f"{type(error).__name__}: {error}\nRun `labelclean --traceback ...` to see where this happened."


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}.{did_you_mean(cmd_name, COMMANDS)}")
        return import_module(f"labelclean.cli.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.params["traceback"]:
                raise
            raise click.ClickException(explain(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option("--traceback", is_flag=True, help="Show the Python traceback of an error.")
@click.version_option(package_name="labelclean")
def main(traceback: bool) -> None:
    """Find and fix wrong labels in image datasets."""
    # torch's imports make a million objects that live to the end. Searching them for garbage costs about a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
