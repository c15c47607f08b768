"""One of the two networks: the part of the backbone that learns, a classifier and a projection."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from labelclean import distributed, hardware
from labelclean.training.inputs import Inputs
from labelclean.verdicts.scores import CHUNK

PROJECTED = 128
RIDGE = 3  # the penalty, in rows' worth of variance
RIDGE_ROWS = 100_000
RIDGE_SHARPNESS = 10  # turns least-squares scores, which lie near 0 and 1, into logits


class Network(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, body: nn.Module, width: int, classes: int, features: Tensor | None) -> None:
        """`features` are a sample of a pretrained body's. Standardising by them lets one rate suit any backbone."""
        super().__init__()
        self.body, self.head = body, nn.Linear(width, classes)
        self.projection = nn.Linear(width, PROJECTED, bias=False)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        if features is not None:
            self.centre, self.spread = features.mean(0), (features - features.mean(0)).std(correction=0).clamp_min(1e-6)
            nn.init.zeros_(self.head.weight), nn.init.zeros_(self.head.bias)

    def embed(self, inputs: Tensor) -> Tensor:
        with hardware.autocast(inputs.device):
            return (self.body(inputs).float() - self.centre) / self.spread

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.embed(inputs))

    @torch.no_grad()
    def fit_head(self, features: NDArray[np.float32], labels: NDArray[np.intp]) -> None:
        """Set the classifier by least squares: a start that no noisy gradient has to push through the body."""
        x = (torch.from_numpy(features) - self.centre.cpu()) / self.spread.cpu()
        x = torch.cat([x, torch.ones(len(x), 1)], 1)
        sums = torch.zeros(self.head.out_features, x.shape[1]).index_add_(0, torch.from_numpy(labels), x)
        gram = (x.T @ x).double() + RIDGE * x.shape[1] * torch.eye(x.shape[1])
        weights = RIDGE_SHARPNESS * torch.linalg.solve(gram, sums.T.double()).T
        self.head.weight.copy_(weights[:, :-1].float())
        self.head.bias.copy_(weights[:, -1].float())

    @torch.no_grad()
    def plain_head(self) -> nn.Linear:
        """The classifier on the body's own output, with the standardising folded in."""
        head = nn.Linear(self.head.in_features, self.head.out_features)
        head.weight.copy_(self.head.weight / self.spread)
        head.bias.copy_(self.head.bias - self.head.weight @ self.centre / self.spread)
        return head

    @torch.no_grad()
    def embeddings(self, inputs: Inputs, rows: NDArray[np.intp], batch_size: int) -> Iterator[tuple[slice, Tensor]]:
        """The embeddings of `rows`, a slice of them at a time. Workers share the work, and each gets all of it."""
        self.eval()
        batch_size = CHUNK if inputs.kind == "features" else batch_size
        for start in range(0, len(rows), CHUNK):
            mine = np.array_split(rows[start : start + CHUNK], distributed.size())[distributed.rank()]
            parts = [self.embed(inputs.batch(mine[at : at + batch_size])) for at in range(0, len(mine), batch_size)]
            if distributed.size() > 1:
                parts = [
                    inputs.send(part) for theirs in distributed.gather([p.cpu() for p in parts]) for part in theirs
                ]
            yield slice(start, start + CHUNK), torch.cat(parts)
