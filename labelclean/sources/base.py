"""The one interface over every kind of dataset."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNLABELLED = -1


@dataclass
class Source(ABC):
    """Rows in a stable order, each with an id, a split, a label and the bytes of an image."""

    name: str  # for titles and cards: never a local path
    spec: dict[str, Any]  # JSON that opens the same source again
    ids: list[str]
    splits: list[str]
    labels: NDArray[np.int32]  # indexes into `classes`, or UNLABELLED
    classes: list[str]
    skipped: dict[str, int] = field(default_factory=dict)  # files that are not rows, counted by cause
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    @abstractmethod
    def read(self, rows: Iterable[int]) -> Iterator[bytes | None]:
        """The original bytes of these rows, in the order asked; None where they cannot be read."""
