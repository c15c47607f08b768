"""The one error that users are meant to see, and the phrases that messages share."""

from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from itertools import islice


class LabelcleanError(Exception):
    """A problem that the user can fix. The message names the cause and the cure."""


def did_you_mean(typed: str, valid: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest valid value; empty if none is near."""
    by_folded = {name.casefold(): name for name in valid}
    nearest = get_close_matches(typed.casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def some(names: Collection[str], most: int = 5, show: Callable[[str], str] = repr) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(show, islice(names, most))) + more
