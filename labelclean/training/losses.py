"""The targets and loss terms of DivideMix (Li et al., ICLR 2020) and UNICON (Karim et al., CVPR 2022)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

CONTRAST_TEMPERATURE = 0.05


def sharpen(probs: Tensor, temperature: float) -> Tensor:
    return (probs.clamp_min(1e-12).log() / temperature).softmax(1)


def refine(labels: Tensor, weights: Tensor, probs: Tensor) -> Tensor:
    """Label refinement: the given label by its clean weight, the prediction by the rest."""
    return ((1 - weights[:, None]) * probs).scatter_add(1, labels[:, None], weights[:, None])


def confidence_penalty(logits: Tensor) -> Tensor:
    """The negative entropy, which keeps a warm-up from growing sure of systematically wrong labels."""
    return (logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()


def unlabelled_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return (logits.softmax(1) - targets).square().mean()


def prior_loss(logits: Tensor, prior: Tensor) -> Tensor:
    """KL(prior || the batch's mean prediction)."""
    return (torch.xlogy(prior, prior) - prior * logits.softmax(1).mean(0).clamp_min(1e-8).log()).sum()


def contrastive_loss(projections: Tensor) -> Tensor:
    """SimCLR's loss. The second half of the rows are other views of the first half."""
    unit = normalize(projections)
    similarity = (unit @ unit.T / CONTRAST_TEMPERATURE).fill_diagonal_(-1e4)
    return cross_entropy(similarity, torch.arange(len(unit), device=unit.device).roll(len(unit) // 2))
