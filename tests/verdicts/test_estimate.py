"""The noise as training knows it. Too low a rate would turn every method into plain cross-entropy."""

import numpy as np
import pytest
import torch

from labelclean.planting import noisy_labels
from labelclean.verdicts.estimate import estimate_from


def estimated(apart, rate, pairs=None):
    """Classes along a curved sheet, as a half-trained network has them, so that neighbours overlap."""
    rng = np.random.default_rng(0)
    true = np.arange(2400) % 6
    around = np.stack([np.cos(true * np.pi / 3), np.sin(true * np.pi / 3)], 1)
    features = np.hstack([apart * around, np.zeros((len(true), 14))]) + rng.normal(size=(len(true), 16))
    labels = noisy_labels(true, 6, rate, pairs=pairs)
    found = estimate_from(torch.from_numpy(features).float(), labels, 6, 0)
    return found, found.class_noise[labels].mean(), (labels != true).mean()


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
def test_a_weak_network_does_not_take_the_noise_for_its_own_doubt(rate):
    found, noise, truly = estimated(1.2, rate)
    assert truly - 0.03 < noise < truly + 0.25
    assert found.class_shares == pytest.approx(np.full(6, 1 / 6), abs=0.03)


def test_a_strong_network_finds_the_rate_and_the_class_that_has_it():
    found, noise, truly = estimated(8, 0.4, pairs={0: 3})
    assert noise == pytest.approx(truly, rel=0.1)
    assert (found.class_noise > 0.05).tolist() == [False, False, False, True, False, False]
