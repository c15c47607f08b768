"""PreAct ResNet-18 for small images, the network of the papers' CIFAR and Tiny-ImageNet results.

timm's `resnetv2_18` has the same blocks, but no argument removes the stride and the pooling from its stem.
Importing this module registers `preact_resnet18`, and `preact_resnet18_narrow` with a quarter of its channels.
A saved model of either name loads only after that.
"""

from itertools import pairwise
from typing import Any

from timm.layers import BatchNormAct2d, ClassifierHead, create_conv2d
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from timm.models.resnetv2 import DownsampleConv, PreActBasic
from torch import Tensor, nn


class PreActResNet(nn.Module):
    def __init__(
        self,
        num_classes: int = 10,
        in_chans: int = 3,
        width: int = 64,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.num_features = self.head_hidden_size = 8 * width
        self.stem = nn.Conv2d(in_chans, width, 3, padding=1, bias=False)
        layers: dict[str, Any] = {
            "conv_layer": create_conv2d,
            "norm_layer": BatchNormAct2d,
            "proj_layer": DownsampleConv,
        }
        widths = pairwise(width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8))
        self.blocks = nn.Sequential(*(PreActBasic(a, b, stride=b // a, **layers) for a, b in widths))
        self.norm = BatchNormAct2d(self.num_features)
        self.head = ClassifierHead(self.num_features, num_classes, pool_type=global_pool, drop_rate=drop_rate)

    def get_classifier(self) -> nn.Module:
        return self.head.fc

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        self.num_classes = num_classes
        self.head.reset(num_classes, global_pool)

    def forward_features(self, x: Tensor) -> Tensor:
        return self.norm(self.blocks(self.stem(x)))

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        return self.head(x, pre_logits=pre_logits)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


CONFIG = {
    "num_classes": 10,
    "input_size": (3, 32, 32),
    "pool_size": (4, 4),
    "crop_pct": 1.0,
    "interpolation": "bicubic",
    "mean": (0.4914, 0.4822, 0.4465),
    "std": (0.2470, 0.2435, 0.2616),
    "first_conv": "stem",
    "classifier": "head.fc",
}
# timm looks this name up in the module of a registered model.
default_cfgs = generate_default_cfgs({"preact_resnet18.untrained": CONFIG, "preact_resnet18_narrow.untrained": CONFIG})


@register_model
def preact_resnet18(pretrained: bool = False, **kwargs: Any) -> PreActResNet:
    return build_model_with_cfg(PreActResNet, "preact_resnet18", pretrained, **kwargs)


@register_model
def preact_resnet18_narrow(pretrained: bool = False, **kwargs: Any) -> PreActResNet:
    kwargs.setdefault("width", 16)
    return build_model_with_cfg(PreActResNet, "preact_resnet18_narrow", pretrained, **kwargs)
