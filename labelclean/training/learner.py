"""One network with its optimiser, and the two kinds of epoch that it can be given."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

from labelclean import distributed
from labelclean.errors import LabelcleanError
from labelclean.training import augment, losses
from labelclean.training.inputs import Inputs
from labelclean.training.network import Network
from labelclean.training.plan import Plan

Rows = NDArray[np.intp]
HEAD_RATE = 0.15  # AdamW's rate for the classifier, times its number of inputs
MOMENTUM = 0.9
FEATURE_DROPOUT = 0.2  # makes the two views of a cached image for the contrastive loss


class Learner:
    def __init__(self, network: Network, inputs: Inputs, plan: Plan, advance: Callable[[float], None]) -> None:
        self.network, self.inputs, self.plan, self.advance = network.to(inputs.device), inputs, plan, advance
        self.augments = inputs.kind == "pixels"
        body, heads = list(network.body.parameters()), [*network.head.parameters(), *network.projection.parameters()]
        head_rate = HEAD_RATE / network.head.in_features if plan.optimizer == "adamw" else plan.learning_rate
        self.rates = (plan.learning_rate, head_rate)
        groups = [{"params": body}, {"params": heads}]
        fused = inputs.device.type != "mps"
        self.optimizer = (
            torch.optim.AdamW(groups, weight_decay=plan.weight_decay, fused=fused)
            if plan.optimizer == "adamw"
            else torch.optim.SGD(groups, plan.learning_rate, MOMENTUM, weight_decay=plan.weight_decay)
        )

    def begin(self, seed: list[int], epoch: int, epochs: int) -> None:
        """Seed the epoch by itself, so that a resumed run draws what an unbroken one would."""
        self.order = np.random.default_rng(seed)  # the same on every worker
        self.luck = np.random.default_rng([*seed, distributed.rank() + 1])
        self.generator = torch.manual_seed(int(self.luck.integers(2**62)))
        self.epoch, self.epochs = epoch, epochs
        # Cached activations come without augmentation, so their batch statistics and dropout stay frozen.
        self.network.train(self.augments)

    def supervised(self, rows: Rows, labels: Rows, penalty: bool = False) -> float:
        """An epoch of plain cross-entropy. `labels` has an entry for every row of the inputs."""

        def step(batch: Rows) -> Tensor:
            logits = self.network(self._view(self.inputs.batch(batch), strong=False))
            loss = cross_entropy(logits, self.inputs.send(labels[batch]))
            return loss + losses.confidence_penalty(logits) if penalty else loss

        steps = self._steps(rows)
        return self._optimise(map(step, self._batches(rows, steps)), steps)

    def semi_supervised(
        self, clean: Rows, noisy: Rows, labels: Rows, weights: NDArray[np.float32], peer: Network, prior: Tensor
    ) -> float:
        """An epoch of DivideMix: refine the clean rows' labels, guess the others' with the peer, and mix."""
        plan, steps = self.plan, self._steps(clean)
        ramp = max(1, min(plan.ramp_epochs, plan.epochs - plan.warmup_epochs))
        peer.eval()

        def step(at: int, labelled: Rows, unlabelled: Rows) -> Tensor:
            batch = self.inputs.batch(np.concatenate([labelled, unlabelled]))
            known = len(labelled)
            with torch.no_grad():
                views = [self._view(batch, strong=False) for _ in range(1 + self.augments)]
            # Pixels are mixed before the body. Cached inputs are mixed after it, so one pass serves targets and loss.
            embedded = None if self.augments else self.network.embed(batch)
            with torch.no_grad():
                own = (
                    self._mean_probs(self.network, views)
                    if embedded is None
                    else self.network.head(embedded).softmax(1)
                )
                given, trust = self.inputs.send(labels[labelled]), self.inputs.send(weights[labelled])
                targets = losses.refine(given, trust, own[:known])
                if len(unlabelled):
                    guesses = (own[known:] + self._mean_probs(peer, [view[known:] for view in views])) / 2
                    targets = torch.cat([targets, guesses])
                targets = losses.sharpen(targets, plan.sharpening)

            if embedded is None:
                strong = [self._view(batch, strong=True) for _ in views]
                parts = [view[:known] for view in strong] + [view[known:] for view in strong]
                targets = torch.cat([targets[:known].repeat(2, 1), targets[known:].repeat(2, 1)])
                mixed, targets = self._mixup(torch.cat(parts).float(), targets)
                logits, known = self.network(mixed), 2 * known
            else:
                mixed, targets = self._mixup(embedded, targets)
                logits = self.network.head(mixed)

            loss = cross_entropy(logits[:known], targets[:known]) + plan.prior_weight * losses.prior_loss(logits, prior)
            if len(unlabelled):
                share = min(1, (self.epoch - plan.warmup_epochs + at / steps) / ramp)
                loss = loss + share * plan.unlabelled_weight * losses.unlabelled_loss(logits[known:], targets[known:])
            if plan.contrastive_weight and len(unlabelled) > 1:
                if embedded is None:
                    pairs = self.network.embed(torch.cat(parts[2:]))
                else:
                    pairs = dropout(embedded[known:].repeat(2, 1), FEATURE_DROPOUT)
                loss = loss + plan.contrastive_weight * losses.contrastive_loss(self.network.projection(pairs))
            return loss

        return self._optimise(map(step, range(steps), self._batches(clean, steps), self._batches(noisy, steps)), steps)

    def _steps(self, rows: Rows) -> int:
        return math.ceil(len(rows) / self.plan.batch_size)

    def _batches(self, rows: Rows, steps: int) -> Iterator[Rows]:
        """This worker's share of `steps` equal batches, which cover the rows once if they are large enough to."""
        workers = distributed.size()
        each = math.ceil(min(self.plan.batch_size, len(rows) / max(steps, 1)) / workers)
        drawn = np.resize(self.order.permutation(rows), (steps, workers, max(each, 2) if len(rows) else 0))
        return iter(drawn[:, distributed.rank()])

    def _view(self, batch: Tensor, strong: bool) -> Tensor:
        if not self.augments:
            return batch
        if strong and self.plan.augmentation != "weak":
            return augment.strong(batch, self.generator, self.plan.augmentation, self.plan.flip)
        return augment.weak(batch, self.generator, self.plan.flip)

    @staticmethod
    def _mean_probs(network: Network, views: list[Tensor]) -> Tensor:
        return network(torch.cat(views)).softmax(1).unflatten(0, (len(views), -1)).mean(0)

    def _mixup(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        alpha = self.plan.mixup_alpha
        other = 0.5 - abs(self.luck.beta(alpha, alpha) - 0.5) if alpha else 0.0  # each row stays mostly itself
        partners = self.inputs.send(self.luck.permutation(len(inputs)))
        return inputs.lerp(inputs[partners], other), targets.lerp(targets[partners], other)

    def _schedule(self, epoch: float) -> float:
        if self.plan.decay_every:
            return 0.1 ** (epoch // self.plan.decay_every)
        return min(1, 0.1 + 4 * epoch) * (1 + math.cos(math.pi * epoch / self.epochs)) / 2

    def _optimise(self, steps: Iterator[Tensor], count: int) -> float:
        total = torch.zeros((), device=self.inputs.device)
        for at, loss in enumerate(steps):
            for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
                group["lr"] = rate * self._schedule(self.epoch + at / count)
            self.optimizer.zero_grad()
            loss.backward()
            distributed.average(p.grad for p in self.network.parameters() if p.grad is not None)
            self.optimizer.step()
            total += loss.detach() / count
            self.advance(1 / count)
        distributed.average([total, *self.network.body.buffers()])
        if not all(bool(value.isfinite().all()) for value in (total, *self.network.parameters())):
            raise LabelcleanError(
                f"Training diverged in epoch {self.epoch + 1}, so no verdicts were written. "
                f"Try a lower rate, such as --set training.learning_rate={self.plan.learning_rate / 10:g}."
            )
        return float(total)
