"""Augment whole batches of uint8 [B, 3, H, W] pixels on their device.

Every random draw comes from a generator on the CPU, so no step waits for the device and a seed gives the same views
on any of them.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad
from torchvision.transforms import AutoAugment, AutoAugmentPolicy
from torchvision.transforms.v2 import functional as tv

from labelclean.hardware import send

Policy = Literal["cifar10", "imagenet"]

SHIFT = 1 / 8  # of the side: the usual 4 pixels of 32
GROUPS = 8  # parts of a batch, each with its own AutoAugment sub-policy


def weak(pixels: Tensor, generator: torch.Generator, flip: bool = True) -> Tensor:
    """Shift each image, mirroring what comes in at the edge, and flip half of them."""
    batch = len(pixels)
    for axis in (2, 3):
        last = pixels.shape[axis] - 1
        reach = int(pixels.shape[axis] * SHIFT)
        source = torch.arange(last + 1) + torch.randint(-reach, reach + 1, (batch, 1), generator=generator)
        source = last - (last - source.abs()).abs()
        if axis == 3 and flip:
            source = torch.where(torch.rand(batch, 1, generator=generator) < 0.5, source.flip(1), source)
        source = send(source, pixels.device)[:, None].unsqueeze(5 - axis)
        pixels = pixels.gather(axis, source.expand_as(pixels))
    return pixels


def strong(pixels: Tensor, generator: torch.Generator, policy: Policy, flip: bool = True) -> Tensor:
    """`weak`, then AutoAugment. Neighbours in the batch share a sub-policy, so the batch should be shuffled."""
    choices = _sub_policies(policy)
    groups = []
    for group in weak(pixels, generator, flip).chunk(GROUPS):
        for name, chance, level in choices[int(torch.randint(len(choices), (), generator=generator))]:
            luck, sign = torch.rand(2, generator=generator).tolist()
            if luck < chance:
                group = OPERATIONS[name](group, math.copysign((level or 0) / 9, sign - 0.5))
        groups.append(group)
    return torch.cat(groups)


@cache
def _sub_policies(policy: Policy) -> list[tuple[tuple[str, float, int | None], ...]]:
    return AutoAugment(AutoAugmentPolicy(policy)).policies


# torchvision's own warps and sharpening build small tensors on the device, and each such copy waits for it.
def _warp(pixels: Tensor, matrix: list[list[float]]) -> Tensor:
    """Take the nearest pixels through an affine map from output to input, measured from the centre."""
    height, width = pixels.shape[2:]
    centre_x, centre_y = (width - 1) / 2, (height - 1) / 2
    x, y = torch.arange(width) - centre_x, torch.arange(height)[:, None] - centre_y
    across, down = (a * x + b * y + c for a, b, c in matrix)
    column, row = (across + centre_x).round().long(), (down + centre_y).round().long()
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    source = send(torch.where(inside, row * width + column, height * width).flatten(), pixels.device)
    with_black = pad(pixels.flatten(2), (0, 1))
    return with_black.gather(2, source.expand(*pixels.shape[:2], -1)).view(pixels.shape)


def _rotate(pixels: Tensor, degrees: float) -> Tensor:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return _warp(pixels, [[cos, -sin, 0], [sin, cos, 0]])


def _sharpen(pixels: Tensor, factor: float) -> Tensor:
    result = pixels.float()
    if min(pixels.shape[2:]) > 2:
        inner = result[..., 1:-1, 1:-1]
        smooth = (9 * avg_pool2d(result, 3, stride=1) + 4 * inner) / 13
        inner.lerp_(smooth, 1 - factor)
    return result.clamp(0, 255).round().to(torch.uint8)


# Each takes a signed strength in [-1, 1]. The ranges are those of torchvision's AutoAugment.
OPERATIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "ShearX": lambda x, s: _warp(x, [[1, 0.3 * s, 0.15 * s * x.shape[2]], [0, 1, 0]]),
    "ShearY": lambda x, s: _warp(x, [[1, 0, 0], [0.3 * s, 1, 0.15 * s * x.shape[3]]]),
    "TranslateX": lambda x, s: _warp(x, [[1, 0, -int(150 / 331 * s * x.shape[3])], [0, 1, 0]]),
    "TranslateY": lambda x, s: _warp(x, [[1, 0, 0], [0, 1, -int(150 / 331 * s * x.shape[2])]]),
    "Rotate": lambda x, s: _rotate(x, 30 * s),
    "Brightness": lambda x, s: tv.adjust_brightness(x, 1 + 0.9 * s),
    "Color": lambda x, s: tv.adjust_saturation(x, 1 + 0.9 * s),
    "Contrast": lambda x, s: tv.adjust_contrast(x, 1 + 0.9 * s),
    "Sharpness": lambda x, s: _sharpen(x, 1 + 0.9 * s),
    "Posterize": lambda x, s: tv.posterize(x, 8 - round(4 * abs(s))),
    "Solarize": lambda x, s: tv.solarize(x, 255 * (1 - abs(s))),
    "AutoContrast": lambda x, _: tv.autocontrast(x),
    "Equalize": lambda x, _: tv.equalize(x),
    "Invert": lambda x, _: tv.invert(x),
}
