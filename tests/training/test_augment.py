import pytest
import torch
from torchvision.transforms import AutoAugment, InterpolationMode
from torchvision.transforms.autoaugment import _apply_op

from labelclean.training.augment import OPERATIONS, strong, weak


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def pixels(*shape):
    return torch.randint(20, 230, shape, dtype=torch.uint8, generator=seeded())


@pytest.mark.parametrize("flip", [True, False])
def test_each_weak_view_is_its_own_crop_of_the_padded_image(flip):
    image = pixels(3, 16, 24)
    padded = torch.nn.functional.pad(image, (3, 3, 2, 2), mode="reflect")
    crops = [padded[:, y : y + 16, x : x + 24] for y in range(5) for x in range(7)]
    crops = torch.stack(crops + [crop.flip(2) for crop in crops])
    matches = (weak(image.expand(64, -1, -1, -1), seeded(), flip)[:, None] == crops).flatten(2).all(2)
    assert (matches.sum(1) == 1).all()
    assert matches.any(0).sum() > 20
    assert matches[:, 35:].any() == flip


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("level", [2, 9])
def test_each_operation_matches_torchvision(name, level):
    batch = pixels(2, 3, 31, 41)
    magnitudes, signed = AutoAugment()._augmentation_space(10, (31, 41))[name]
    for sign in (1, -1) if signed else (1,):
        magnitude = sign * float(magnitudes[level]) if magnitudes.ndim else 0
        expected = _apply_op(batch, name, magnitude, InterpolationMode.NEAREST, None)
        differs = (OPERATIONS[name](batch, sign * level / 9).int() - expected).abs() > 1
        assert differs.float().mean() < 0.06  # a warp may round a pixel that lies halfway the other way


@pytest.mark.parametrize("policy", ["cifar10", "imagenet"])
@pytest.mark.parametrize("shape", [(1, 3, 1, 1), (3, 3, 8, 12), (33, 3, 16, 16)])
def test_strong_views_follow_the_generator_alone(policy, shape):
    batch = pixels(*shape).contiguous(memory_format=torch.channels_last)
    before, state = batch.clone(), torch.get_rng_state()
    views = torch.stack([strong(batch, seeded(seed), policy) for seed in range(20)])
    assert (views.dtype, views.shape[1:]) == (torch.uint8, shape)
    assert torch.equal(views[0], strong(batch, seeded(0), policy))
    assert not torch.equal(views, torch.stack([weak(batch, seeded(seed)) for seed in range(20)]))
    assert torch.equal(batch, before) and torch.equal(state, torch.get_rng_state())


def test_no_operation_reads_pixels_back_from_the_device():
    batch = torch.empty(2, 3, 8, 8, dtype=torch.uint8, device="meta")  # has no values, so reading one raises
    for operation in OPERATIONS.values():
        assert operation(weak(batch, seeded()), 0.5).shape == batch.shape
