"""The names of splits, and telling split folders from class folders."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from labelclean.errors import LabelcleanError, did_you_mean

TRAIN = "train"
NOT_ASKED_FOR = "in a split that was not asked for"
SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validate": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}
_STANDARD = re.compile(rf"({'|'.join(SPELLINGS)})(?:[-_ ]?(?:set|data|images|split))?", re.IGNORECASE | re.ASCII)
_OTHER = re.compile(r"extra|eval(uation)?|hold[-_ ]?out|unlabell?ed|(train|val|test)[-_ ]?\d+", re.IGNORECASE)


def standard_split(name: str) -> str | None:
    """train, validation or test, if the name is a spelling of one."""
    match = _STANDARD.fullmatch(name.strip())
    return SPELLINGS[match[1].lower()] if match else None


def split_name(name: str) -> str:
    return standard_split(name) or name


def split_names(names: Collection[str]) -> dict[str, str]:
    """The standard name of each of a dataset's splits, except where that would merge two, as `dev` and `val`."""
    uses = Counter(map(split_name, names))
    keeps_own = {name for name in names if uses[split_name(name)] > 1 and split_name(name) != TRAIN}
    return {name: name if name in keeps_own else split_name(name) for name in names}


def split_in_file_name(stem: str) -> str | None:
    """The split that a name such as `cifar-train-0` or `val_filelist` mentions, if it mentions exactly one."""
    found = {SPELLINGS[word] for word in re.findall("[a-z]+", stem.lower()) if word in SPELLINGS}
    return found.pop() if len(found) == 1 else None


def look_like_splits(names: Collection[str]) -> bool:
    """Whether top folders with these names are splits. A lone `train` among other words is a class."""
    standard = sum(standard_split(name) is not None for name in names)
    return standard >= 2 or (standard == 1 and all(standard_split(name) or _OTHER.fullmatch(name) for name in names))


def chosen_splits(present: Iterable[str], asked: Sequence[str] | None) -> set[str]:
    present = set(present)
    for name in asked or ():
        if name not in present and split_name(name) not in present:
            raise LabelcleanError(
                f"There is no split {name!r}. The splits are {', '.join(sorted(present))}.{did_you_mean(name, present)}"
            )
    return {name if name in present else split_name(name) for name in asked} if asked else present
