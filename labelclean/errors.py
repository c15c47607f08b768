"""The one error that users are meant to see, and help with what they mistyped."""

from collections.abc import Iterable
from difflib import get_close_matches


class LabelcleanError(Exception):
    """A problem that the user can fix. The message names the cause and the cure."""


def did_you_mean(typed: str, valid: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest valid value; empty if none is near."""
    by_folded = {name.casefold(): name for name in valid}
    nearest = get_close_matches(typed.casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
