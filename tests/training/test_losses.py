import math

import pytest
import torch

from labelclean.training import losses

EVEN = torch.zeros(1, 2)


def test_refinement_and_sharpening():
    refined = losses.refine(torch.tensor([0]), torch.tensor([0.5]), torch.tensor([[0.2, 0.8]]))
    assert refined[0].tolist() == pytest.approx([0.6, 0.4])
    assert losses.sharpen(refined, 0.5)[0].tolist() == pytest.approx([36 / 52, 16 / 52])


def test_the_loss_terms():
    assert losses.confidence_penalty(EVEN) == pytest.approx(-math.log(2))
    assert losses.unlabelled_loss(EVEN, torch.tensor([[1.0, 0.0]])) == pytest.approx(0.25)
    assert losses.prior_loss(EVEN, torch.tensor([0.5, 0.5])) == pytest.approx(0)
    assert losses.prior_loss(EVEN, torch.tensor([1.0, 0.0])) == pytest.approx(math.log(2))


def test_the_contrastive_loss_pairs_each_row_with_its_other_view():
    assert losses.contrastive_loss(torch.eye(2).repeat(2, 1)) == pytest.approx(0, abs=1e-6)
    assert losses.contrastive_loss(torch.ones(4, 2)) == pytest.approx(math.log(3))
