"""From held-out evidence to the probability of every row's label, and of its rivals."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from labelclean.verdicts import guards, noise
from labelclean.verdicts.probe import LANDMARKS, Probe
from labelclean.verdicts.scores import CHUNK, UNKNOWN, Scores, join, shortlist
from labelclean.verdicts.survey import Mask, Rows, Table

PROBE_ROWS = 60_000
# In a small class, a few look-alike rows can talk one another into a wrong label. Which ones do depends on the draw of
# landmarks, so a small dataset gets the mean of several probes.
DRAWS, DRAWN_ROWS = 3, 12_000  # the most probes, and the rows that they may learn in all
CLASS_ROWS = 20  # that each class gives to the probe before the rest are drawn at random
SHARES = (0, 0.15, 0.3, 0.5)  # that the networks may have in the evidence
CAUTION = 2  # standard errors that are taken off their gain, so that they do not get a share by luck
RARE = 5  # a class with fewer distinct training images is not judged
BULK = 0.25  # near-duplicates that are this share of their class leave too little of it to be judged by
FEW_ROWS = 200  # an evaluation split with fewer has no noise model of its own


@dataclass
class Evidence:
    scores: Scores  # of every row, near 1 for its class and 0 for the others
    apart: float
    first: guards.Guesses
    witness: guards.Guesses | None = None  # a probe's, where the scores are the networks' alone


@dataclass
class Judgement:
    probs: Scores  # of each class, given the image and any label
    foreign: Tensor
    rare: Tensor  # rows of classes that are too small to judge
    unjudged: Tensor  # rows that are doubted on evidence that is too weak
    unsure: float = 0  # up to 1, where the classes do not form clusters at all
    weakness: str | None = None  # "chance", "untrained" or "weak", where that holds for the whole dataset
    blind_pairs: list[tuple[int, int]] = field(default_factory=list)  # the most frequent first
    alike_classes: list[int] = field(default_factory=list)  # those whose bulk is near-duplicates, and doubted


def _agreeing(table: Table, group: Rows) -> Rows:
    """For each row, how many training rows have its label and are its near-duplicates, itself included."""
    kind = np.unique(group * (table.classes + 1) + table.labels + 1, return_inverse=True)[1]
    return np.bincount(kind, table.learnable)[kind].astype(np.intp)


def _probe_rows(table: Table, group: Rows, settled: Mask, seed: int) -> Rows:
    """One row of each group of near-duplicates and, of a large dataset, a sample with every class in it."""
    rows = np.flatnonzero(table.learnable)
    # A settled row speaks for its group, else one of the majority.
    rows = rows[np.lexsort((-_agreeing(table, group)[rows], ~settled[rows]))]
    rows = rows[np.unique(group[rows], return_index=True)[1]]
    if len(rows) > PROBE_ROWS:
        rows = np.random.default_rng(seed).permutation(rows)
        rows = rows[np.argsort(table.labels[rows], kind="stable")]
        labels = table.labels[rows]
        place = np.arange(len(rows)) - np.searchsorted(labels, labels)
        turn = np.where((place < CLASS_ROWS) | settled[rows], place - len(rows), place / np.bincount(labels)[labels])
        rows = rows[np.argsort(turn)[:PROBE_ROWS]]
    return np.sort(rows)


def probe(unit: Tensor, table: Table, group: Rows, truth: Tensor, seed: int, draws: int = DRAWS) -> Evidence:
    """Score every row by probes that learnt neither its label nor that of a near-duplicate."""
    rows, labels = _probe_rows(table, group, truth.numpy() != UNKNOWN, seed), torch.from_numpy(table.labels)
    # Where every row is a landmark, there is nothing to draw.
    draws = max(1, min(draws, DRAWN_ROWS // len(rows))) if len(rows) > LANDMARKS[0] else 1
    probes = [Probe(unit[rows], labels[rows], truth[rows], table.classes, seed + draw) for draw in range(draws)]
    twin = torch.full((len(group),), -1)
    twin[group[rows]] = torch.arange(len(rows))
    twin = twin[group]
    parts = []
    for part in torch.arange(len(group)).split(CHUNK):
        values = torch.stack([fitted.scores(unit[part], twin[part]) for fitted in probes]).mean(0)
        parts.append(shortlist(values, labels[part], truth[part]))
    return Evidence(join(parts), probes[0].apart, guards.Guesses(probes[0].first_guess, probes[0].given))


def networks_alone(probed: Evidence | None, networks: Scores, table: Table) -> Evidence:
    """The networks' probabilities as the evidence. The probe only checks that they have learnt enough."""
    scores = networks.flattened(0.5, table.classes)
    learnt = scores[torch.from_numpy(table.learnable)]
    first = guards.Guesses(learnt.best, learnt.classes[:, 0])
    return Evidence(scores, noise.separation(learnt, table.classes), first, probed.first if probed else None)


def with_networks(evidence: Evidence, networks: Scores, table: Table) -> Evidence:
    """Add the networks' probabilities, by as much as they surely help to explain the given labels."""
    rows = torch.from_numpy(np.flatnonzero(table.learnable))
    classes, values = evidence.scores.classes, evidence.scores.values
    # A softmax always finds a class. The networks say which, and the probe how far the image is of any.
    mass = evidence.scores.ranked(3).values.sum(1, keepdim=True).clamp(0, 1)

    def spread(power: float, part: Tensor) -> Scores:
        return Scores(classes[part], mass[part] * networks[part].flattened(power, table.classes).at(classes[part]))

    # Flattened until they have the probe's margins, so that the blend cannot be won by being less sure.
    sample = rows[:: -(-len(rows) // noise.FIT_ROWS)]
    wanted = evidence.scores[sample].margin.mean()
    power = min(
        np.geomspace(0.2, 2, 16).tolist(), key=lambda p: float((spread(p, sample).margin.mean() - wanted).abs())
    )
    theirs = spread(power, torch.arange(len(values))).values
    blends = torch.stack([values[sample].lerp(theirs[sample], share) for share in SHARES])
    agreements = noise.as_logits(blends).mul(2).softmax(2)[..., 0]
    gains = agreements - agreements[0]
    share = SHARES[int((gains.mean(1) - CAUTION * gains.std(1, correction=0) / len(sample) ** 0.5).argmax())]
    return Evidence(Scores(classes, values.lerp(theirs, share)), evidence.apart, evidence.first)


def judge(evidence: Evidence, table: Table, group: Rows, truth: Tensor, calibrate: bool = True) -> Judgement:
    scores, labels, labelled = evidence.scores, torch.from_numpy(table.labels), torch.from_numpy(table.labelled)
    probs, foreign = noise.as_logits(scores.values).softmax(1), torch.zeros(len(labels))
    class_rows = np.bincount(table.labels[table.learnable], minlength=table.classes)[table.labels]
    rare = labelled & torch.from_numpy(class_rows < RARE)
    bulk = labelled & torch.from_numpy(_agreeing(table, group) >= np.maximum(RARE, BULK * class_rows))
    result = Judgement(Scores(scores.classes, probs), foreign, rare, torch.zeros_like(labelled))
    if not calibrate:
        return result

    # Evaluation splits are often cleaner than the training data, so each that is large enough has its own model.
    large = np.bincount(table.splits, table.labelled)[table.splits] >= FEW_ROWS
    models = np.where(large & ~table.trains, table.splits, -1)
    for model in np.unique(models[table.labelled]):
        rows = torch.from_numpy(np.flatnonzero(table.labelled & (models == model)))
        shares = torch.bincount(labels[rows], minlength=table.classes) / len(rows)
        groups = torch.from_numpy(group)[rows]
        belief = noise.infer(scores[rows], shares, truth[rows], evidence.apart, weight=1 / groups.bincount()[groups])
        probs[rows], foreign[rows] = belief.probs, belief.foreign

    rows = torch.from_numpy(np.flatnonzero(table.learnable))
    result.unsure = 1 - max(evidence.apart, noise.separation(scores[rows], table.classes))
    if guards.near_chance(evidence.first, table.classes):
        result.weakness = "chance"
    elif evidence.witness and guards.overclaims(probs[rows, 0], evidence.witness):
        result.weakness = "untrained"
    elif guards.too_weak(scores[rows], probs[rows, 0], result.unsure):
        result.weakness = "weak"
    rival = Scores(scores.classes[:, 1:], probs[:, 1:]).ranked(1)
    blind = guards.blind(scores[rows], evidence.first, labels.clamp_min(0), rival.classes[:, 0], table.classes)
    blind &= labelled & (rival.values[:, 0] >= foreign)
    result.unjudged = labelled & (truth == UNKNOWN) & (blind | rare | bulk | bool(result.weakness))
    pairs = torch.stack([labels, rival.classes[:, 0]], 1)[blind & ~rare & ~bulk & (rival.values[:, 0] > probs[:, 0])]
    if len(pairs) and not result.weakness:
        found, counts = pairs.sort().values.unique(dim=0, return_counts=True)
        result.blind_pairs = [(a, b) for a, b in found[counts.argsort(descending=True, stable=True)].tolist()]
    if not result.weakness:
        result.alike_classes = labels[bulk & result.unjudged & (probs[:, 0] < 0.5)].unique().tolist()

    # What cannot be judged is at worst a toss-up. Halving its doubt says so, and keeps the order for a reviewer.
    probs[result.unjudged] /= 2
    foreign[result.unjudged] /= 2
    probs[result.unjudged, 0] += 0.5
    return result
