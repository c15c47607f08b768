"""The frozen pass in the fastest arithmetic that the hardware has and the model tolerates."""

from copy import deepcopy

import torch
from timm.layers import Attention
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, interpolate
from torch.nn.utils import fuse_conv_bn_eval

from labelclean import hardware
from labelclean.backbone.split import Split

LEAST_COSINE = 0.97  # to the float32 features of a test picture; below it, a slower path is taken
SMALLEST_INT8_LAYER = 256 * 256  # weights; in smaller layers quantising costs more than it saves


class Int8Linear(nn.Module):
    """A linear layer on oneDNN's int8 product.

    Each token gets its own scale. One scale for a whole tensor is cheaper, but the few huge tokens of a
    transformer then round the others away (DINOv2-base's features fall to a cosine of 0.2).
    """

    def __init__(self, layer: nn.Linear, dtype: torch.dtype, largest: int) -> None:
        super().__init__()
        weight = layer.weight.detach().float()
        self.scale = weight.abs().amax(1).clamp_min(1e-20) / largest
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scale[:, None]).round().to(torch.int8), None)
        self.zero = torch.zeros(len(weight), dtype=torch.long)
        self.offset = (torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()).to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        step = x.abs().amax(-1, keepdim=True).clamp_min_(1e-20).div_(126)  # 126: room for bfloat16's rounding
        # Shifted to unsigned: for signed input, oneDNN falls back to a kernel that is a thousand times slower.
        rounded = (x / step).round_().to(torch.int8).contiguous().view(torch.uint8).bitwise_xor_(128)
        product = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, self.scale, self.zero, None, 1.0, 0, x.dtype, "none", [], ""
        )
        return torch.addcmul(self.offset, product, step, out=product)


def _fold_batch_norms(trunk: nn.Module) -> None:
    """Merge each `bnN` into the `convN` beside it, as ResNets name them."""
    for module in list(trunk.modules()):
        for name, norm in list(module.named_children()):
            conv = getattr(module, name.replace("bn", "conv"), None)
            if type(norm) is nn.BatchNorm2d and type(conv) is nn.Conv2d and conv.out_channels == norm.num_features:
                setattr(module, name.replace("bn", "conv"), fuse_conv_bn_eval(conv, norm))
                setattr(module, name, nn.Identity())


class Encoder(nn.Module):
    """uint8 pixels to (pooled features, features from earlier depths, the tail's input)."""

    def __init__(self, split: Split, device: torch.device, precision: str) -> None:
        super().__init__()
        self.pool = split.pool
        self.trunk, self.tail = deepcopy(split.trunk), deepcopy(split.tail)
        self.requires_grad_(False)
        dtype = torch.float32 if precision == "float32" else hardware.fast_dtype(device)
        if precision != "float32":
            _fold_batch_norms(self.trunk)
        for module in list(self.trunk.modules()):
            if isinstance(module, Attention) and device.type == "cpu" and dtype == torch.bfloat16:
                # In bfloat16, two plain products are about twice as fast at these lengths.
                module.fused_attn = False  # type: ignore[misc]
            for name, layer in list(module.named_children()):
                if precision == "int8" and type(layer) is nn.Linear and layer.weight.numel() >= SMALLEST_INT8_LAYER:
                    setattr(module, name, Int8Linear(layer, dtype, hardware.int8_range(device)))
        self.to(device, dtype)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        activations, earlier = self.trunk(pixels)
        features = self.tail(activations)
        return features, torch.cat([features[:, :0], *self.pool(earlier)], 1), activations


def precisions(device: torch.device) -> list[str]:
    """The arithmetic to try on this device, fastest first."""
    offered = {"int8": hardware.int8_range(device) > 0, "bfloat16": hardware.fast_dtype(device) == torch.bfloat16}
    return [name for name, present in offered.items() if present]


@torch.inference_mode()
def fastest_encoder(split: Split, size: int, device: torch.device) -> Encoder:
    """The first fast encoder that runs and agrees with float32 on a test picture; else float32."""
    blobs = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    picture = (255 * interpolate(blobs, size, mode="bilinear")).byte()
    expected = split.tail(split.trunk(picture)[0])
    for precision in precisions(device):
        try:
            encoder = Encoder(split, device, precision)
            if cosine_similarity(encoder(picture.to(device))[0].float().cpu(), expected) >= LEAST_COSINE:
                return encoder
        except (RuntimeError, AttributeError, TypeError):  # such as a model that reads a layer's weight itself
            continue
    return Encoder(split, device, "float32")
