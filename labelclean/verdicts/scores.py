"""Class scores cut down to each row's few likeliest classes, so that nothing is rows x classes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

COLUMNS = 12
CHUNK = 4096  # rows that are scored against all classes at once
UNKNOWN = -1


@dataclass
class Scores:
    """Column 0 is the given label, where there is one."""

    classes: Tensor  # [rows, columns]
    values: Tensor  # [rows, columns]

    def __getitem__(self, rows: Tensor) -> "Scores":
        return Scores(self.classes[rows], self.values[rows])

    @property
    def margin(self) -> Tensor:
        first, second = self.values.topk(2).values.T
        return first - second

    def ranked(self, count: int) -> "Scores":
        best = self.values.topk(min(count, self.values.shape[1]))
        return Scores(self.classes.gather(1, best.indices), best.values)

    def flattened(self, power: float, classes: int) -> "Scores":
        """Probabilities to that power, summing to 1 again.

        In a shortlist, only those that earned their place count. Flattening would else lift the given label, which is
        always listed, above the unlisted classes that are just as likely.
        """
        values = self.values
        if values.shape[1] < classes:
            values = values.scatter(1, values.argmin(1, keepdim=True), 0)
        return Scores(self.classes, normalize(values**power, 1))

    @property
    def best(self) -> Tensor:
        return self.ranked(1).classes[:, 0]

    @property
    def near_tie(self) -> Tensor:
        """Rows in the valley between two classes. Few lie there if the classes are real clusters."""
        margin = self.margin
        return margin <= 0.2 * margin.quantile(0.9)

    def at(self, classes: Tensor) -> Tensor:
        """The values of other columns of classes, 0 where these do not list them."""
        found = torch.zeros(classes.shape)
        for column, value in zip(self.classes.T, self.values.T, strict=True):
            found += (classes == column[:, None]) * value[:, None]
        return found


def shortlist(values: Tensor, given: Tensor, also: Tensor | None = None) -> Scores:
    """Of [rows, classes] values: the given class, then `also`, each where it is not UNKNOWN, then the best others."""
    order = values.clone()
    for forced, rank in ((also, 1e5), (given, 1e6)):
        if forced is not None:
            rows = (forced >= 0).nonzero()[:, 0]
            order[rows, forced[rows]] = rank
    classes = order.topk(min(COLUMNS, values.shape[1])).indices
    return Scores(classes, values.gather(1, classes))


def join(parts: list[Scores]) -> Scores:
    return Scores(torch.cat([part.classes for part in parts]), torch.cat([part.values for part in parts]))
