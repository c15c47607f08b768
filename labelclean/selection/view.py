"""What every selection method is given, and what it returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class View:
    """One network's view of N training rows in C classes. Nothing in it is N x C."""

    labels: NDArray[np.integer[Any]]  # [N] the given labels
    given_prob: NDArray[np.floating[Any]]  # [N] the predicted probability of the given label
    history: NDArray[np.floating[Any]]  # [E, N] given_prob of the last few epochs, the current one last
    features: NDArray[np.float32]  # [N, D] projected features
    neighbours: NDArray[np.int32]  # [N, K] the nearest other rows, nearest first; -1 for none
    progress: float  # the share of training that is done
    class_noise: NDArray[np.floating[Any]]  # [C] the estimated share of wrong labels within each given class
    class_shares: NDArray[np.floating[Any]]  # [C] the estimated share of each true class
    seed: int = 0

    @property
    def noise_rate(self) -> float:
        """The estimated share of wrong labels among all rows."""
        return float(self.class_noise[self.labels].mean())


@dataclass
class Division:
    """Which rows train with their label, and how far each label is trusted.

    Among the `scores`, `divergence` and `unsteadiness` rise with doubt. The others (`loss`, `feature` and `meta` or
    `mean`, which are probabilities of being clean, and `neighbours`, the given label's share of the vote) fall with it.
    """

    clean: NDArray[np.bool_]  # [N]
    weight: NDArray[np.float32]  # [N] the given label's weight in a clean row's refined target
    scores: dict[str, NDArray[np.float32]] = field(default_factory=dict)  # those that the method computed
