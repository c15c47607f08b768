"""The loop: warm up two networks, then let each divide the data for the other, epoch by epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize

from labelclean import distributed, selection
from labelclean.neighbours import nearest
from labelclean.progress import say
from labelclean.settings import Settings
from labelclean.training.checkpoint import Checkpoint
from labelclean.training.inputs import Inputs
from labelclean.training.learner import Learner, Rows
from labelclean.training.network import RIDGE_ROWS, Network
from labelclean.training.plan import Plan
from labelclean.verdicts.estimate import Estimate, estimate_from
from labelclean.verdicts.scores import CHUNK, Scores, join, shortlist
from labelclean.verdicts.survey import NEIGHBOURS, Table

WINDOW = 4  # epochs over which steadiness is measured
ESTIMATES = 5  # times that a network trained from scratch estimates the noise
FINAL_EPOCHS = 2


@dataclass
class Start:
    """What a pretrained backbone says before training."""

    features: NDArray[np.float32]
    graph: NDArray[np.int32]
    group: Rows
    estimate: Estimate


class CoTraining:
    def __init__(
        self,
        bodies: list[nn.Module],
        width: int,
        inputs: Inputs,
        table: Table,
        start: Start | None,
        settings: Settings,
        plan: Plan,
        advance: Callable[[float], None],
    ) -> None:
        self.inputs, self.table, self.start, self.settings, self.plan = inputs, table, start, settings, plan
        self.rows = np.flatnonzero(table.learnable)
        self.labels = table.labels[self.rows]
        self.luck = np.random.default_rng(settings.seed)
        sample = torch.from_numpy(start.features[self.luck.permutation(self.rows)[:CHUNK]]) if start else None
        torch.manual_seed(settings.seed)
        networks = [Network(body, width, table.classes, sample) for body in bodies]
        self.learners = [Learner(network, inputs, plan, advance) for network in networks]
        self.networks = networks
        # The half that each row belongs to. Near-duplicates share one, so that they cannot vouch for one another.
        self.half = np.zeros(len(table.labels), int)
        if start and plan.crossed:
            order = self.luck.permutation(self.rows[np.unique(start.group[self.rows], return_index=True)[1]])
            self.half[start.group[order[np.argsort(table.labels[order], kind="stable")][::2]]] = 1
            self.half = self.half[start.group]
            networks[1].projection.load_state_dict(networks[0].projection.state_dict())
            for at, network in enumerate(networks):
                self._fit_head(network, self.rows[self._own(at)], start.estimate.labels)
        self.estimate = start.estimate if start else None
        self.recent = torch.empty(0, len(networks), len(self.rows))  # the given labels' probability, by epoch
        self.history: list[dict[str, Any]] = []
        self.scores: dict[str, NDArray[np.float32]] = {}  # of the last division

    def train(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint and (saved := distributed.agreed(checkpoint.load)):
            self._restore(*saved)
            say(f"Resuming after epoch {len(self.history)}")
            self.learners[0].advance(len(self.history) * len(self.learners))
        for epoch in range(len(self.history), self.plan.epochs):
            self.history.append({"epoch": epoch + 1, **self._epoch(epoch)})
            if checkpoint and distributed.rank() == 0:
                checkpoint.save(*self._state())

    def _epoch(self, epoch: int) -> dict[str, float]:
        plan, losses = self.plan, []
        if epoch < plan.warmup_epochs:
            penalty = plan.confidence_penalty
            penalty = bool(self.estimate and self.estimate.asymmetric) if penalty is None else penalty
            for at, learner in enumerate(self.learners):
                learner.begin([self.settings.seed, epoch, at], epoch, plan.epochs)
                losses.append(learner.supervised(self.rows[self._own(at)], self.table.labels, penalty))
            if (
                plan.warmup_epochs < plan.epochs
                and epoch + WINDOW > plan.warmup_epochs
                and epoch + 1 < plan.warmup_epochs
            ):
                self._look()  # steadiness needs a past
            return {"loss": float(np.mean(losses)), "clean_share": 1.0}

        embedded, agreement = self._look()
        divisions, self.estimate = distributed.agreed(lambda: self._divide(epoch, embedded))
        self.scores = divisions[0].scores
        prior = self.inputs.send(self.estimate.class_shares.astype(np.float32))
        for at, learner in enumerate(self.learners):
            division, own = divisions[-1 - at if len(divisions) > 1 else 0], self._own(at)
            weights = np.zeros(len(self.table.labels), np.float32)
            weights[self.rows] = division.weight
            learner.begin([self.settings.seed, epoch, at], epoch, plan.epochs)
            clean, noisy = self.rows[own & division.clean], self.rows[own & ~division.clean]
            losses.append(
                learner.semi_supervised(clean, noisy, self.table.labels, weights, self.networks[1 - at], prior)
            )
        return {"loss": float(np.mean(losses)), "clean_share": float(divisions[0].clean.mean()), "agreement": agreement}

    def _own(self, at: int) -> NDArray[np.bool_]:
        """Which of the training rows a network learns from."""
        return self.half[self.rows] == at if self.plan.crossed else np.ones(len(self.rows), bool)

    @torch.no_grad()
    def _look(self) -> tuple[Tensor, float]:
        """Note each network's view of the rows that it judges. Returns their projections, and the share that agree."""
        shape = (len(self.networks), len(self.rows))
        given_prob, agrees = torch.zeros(shape), torch.zeros(shape)
        projected = torch.zeros(*shape, self.networks[0].projection.out_features)
        for at, network in enumerate(self.networks):
            judged = np.flatnonzero(self._own(1 - at))
            for part, embedded in network.embeddings(self.inputs, self.rows[judged], self.plan.batch_size):
                logits, given = network.head(embedded), self.inputs.send(self.labels[judged[part]])
                given_prob[at, judged[part]] = logits.softmax(1).gather(1, given[:, None])[:, 0].cpu()
                agrees[at, judged[part]] = (logits.argmax(1) == given).float().cpu()
                projected[at, judged[part]] = normalize(network.projection(embedded)).cpu()
        if self.plan.crossed:  # each row has one judge, so the two views make one
            given_prob, agrees, projected = (values.sum(0, keepdim=True) for values in (given_prob, agrees, projected))
        self.recent = torch.cat([self.recent[1 - WINDOW :, : len(given_prob)], given_prob[None]])
        return projected, float(agrees.mean())

    def _divide(self, epoch: int, projected: Tensor) -> tuple[list[selection.Division], Estimate]:
        settings, plan, estimate = self.settings, self.plan, self.estimate
        every = -(-(plan.epochs - plan.warmup_epochs) // ESTIMATES)
        if estimate is None or (not self.start and (epoch - plan.warmup_epochs) % every == 0):
            estimate = estimate_from(projected[0], self.labels, self.table.classes, settings.seed)
        graph = np.empty((len(self.rows), 0), np.int32)
        if self.start:
            place = np.full(len(self.table.labels) + 1, -1, np.int32)  # the last entry answers for -1
            place[self.rows] = np.arange(len(self.rows))
            graph = place[self.start.graph[self.rows]]
        divisions = []
        for features, recent in zip(projected.numpy(), self.recent.numpy().swapaxes(0, 1), strict=True):
            if not self.start and settings.method in ("fused", "adaptive") and settings.selection.knn:
                graph = nearest(features, NEIGHBOURS, seed=settings.seed)[1]
            noise = (estimate.class_noise, estimate.class_shares)
            view = selection.View(
                self.labels, recent[-1], recent, features, graph, epoch / plan.epochs, *noise, settings.seed
            )
            divisions.append(selection.divide(settings.method, view, settings.selection))
        return divisions, estimate

    def held_out(self) -> Scores:
        """The networks' probabilities for every row. Crossed networks speak only of rows that they did not learn."""
        learnt = np.isin(self.start.group, self.start.group[self.rows]) if self.start else self.table.learnable
        judged = [(self.half != at) | ~learnt for at in range(2)]
        return self.predict(self.networks, judged if self.plan.crossed else None)

    @torch.no_grad()
    def predict(self, networks: list[Network], judged: list[NDArray[np.bool_]] | None = None) -> Scores:
        parts, labels = [], torch.from_numpy(self.table.labels)
        for chunk in np.array_split(np.arange(len(labels)), -(-len(labels) // CHUNK)):
            probs = torch.zeros(len(chunk), self.table.classes)
            for at, network in enumerate(networks):
                mine = np.flatnonzero(judged[at][chunk]) if judged else np.arange(len(chunk))
                for part, embedded in network.embeddings(self.inputs, chunk[mine], self.plan.batch_size):
                    probs[mine[part]] += network.head(embedded).softmax(1).cpu()
            parts.append(shortlist(normalize(probs, 1), labels[chunk]))
        return join(parts)

    def classifier(self, rows: Rows, labels: Rows) -> Network:
        """One network to keep. Crossed ones know half the data each, so they are merged and shown the cleaned whole."""
        first = self.networks[0]
        if self.plan.crossed:
            ours, theirs = first.state_dict(), self.networks[1].state_dict()
            first.load_state_dict({k: (v + theirs[k]) / 2 if v.is_floating_point() else v for k, v in ours.items()})
            learner = Learner(first, self.inputs, self.plan, self.learners[0].advance)
            for epoch in range(FINAL_EPOCHS):
                learner.begin([self.settings.seed, self.plan.epochs + epoch], epoch, FINAL_EPOCHS)
                learner.supervised(rows, labels)
        return first

    def _fit_head(self, network: Network, rows: Rows, labels: Rows) -> None:
        assert self.start
        rows = self.luck.permutation(rows[labels[rows] >= 0])[:RIDGE_ROWS]
        network.fit_head(self.start.features[rows], labels[rows])

    def _state(self) -> tuple[dict[str, Tensor], Any]:
        tensors = {"recent": self.recent} | {f"score/{name}": torch.from_numpy(v) for name, v in self.scores.items()}
        for at, learner in enumerate(self.learners):
            tensors |= {f"network{at}/{name}": value for name, value in learner.network.state_dict().items()}
            for index, state in learner.optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{at}/{index}/{name}": value for name, value in state.items()}
        noise = self.estimate and [self.estimate.class_noise.tolist(), self.estimate.class_shares.tolist()]
        return tensors, {"history": self.history, "noise": noise}

    def _restore(self, tensors: dict[str, Tensor], facts: Any) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        self.recent, self.history = tensors["recent"], facts["history"]
        self.scores = {name: value.numpy() for name, value in under("score/").items()}
        if facts["noise"] and not self.start:
            self.estimate = Estimate(np.array(facts["noise"][0]), np.array(facts["noise"][1]), self.table.labels, False)
        for at, learner in enumerate(self.learners):
            learner.network.load_state_dict(under(f"network{at}/"))
            indexes = {int(name.partition("/")[0]) for name in under(f"optimizer{at}/")}
            state = {index: under(f"optimizer{at}/{index}/") for index in indexes}
            learner.optimizer.load_state_dict(learner.optimizer.state_dict() | {"state": state})
