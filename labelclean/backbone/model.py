"""Loading a timm model, preparing pictures for it, and saving it as a classifier."""

import json
import logging
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import xxhash
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from numpy.typing import NDArray
from PIL import Image
from timm.models import save_for_hf
from torch import Tensor, nn
from torch.nn.functional import linear

from labelclean import images
from labelclean.backbone import preact  # noqa: F401  (registers the model with timm)
from labelclean.errors import LabelcleanError, did_you_mean

LARGEST_DEFAULT_SIZE = 224
PREFIXES = ("hf-hub:", "hf_hub:", "local-dir:")


class Normalise(nn.Module):
    """uint8 pixels, as stored, to the floats that the model was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(config[name]).view(-1, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return ((pixels.float() - self.mean) / self.std).to(self.mean.dtype, memory_format=torch.channels_last)


@dataclass
class Backbone:
    model: Any  # timm's models share an interface, but no base class
    size: int

    @cached_property
    def config(self) -> dict[str, Any]:
        # The whole picture is squeezed into the square: a crop could cut off what the label names.
        ours = {"input_size": (3, self.size, self.size), "crop_pct": 1.0, "crop_mode": "squash"}
        return timm.data.resolve_model_data_config(self.model) | ours | {"interpolation": "bicubic"}

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the architecture, any weight or the preprocessing."""
        state = xxhash.xxh3_128(f"{self.model}{self.config}".encode())
        for tensor in self.model.state_dict().values():
            state.update(tensor.cpu().contiguous().numpy().reshape(-1).data)
        return state.hexdigest()

    def batch_size(self, device: torch.device) -> int:
        """For inference. A processor is fastest on a batch that stays in its caches."""
        return max(1, 2 * 224**2 // self.size**2) if device.type == "cpu" else 32

    def classify(self, features: Tensor) -> Tensor:
        """Logits from pooled features, for a model that `save` wrote."""
        layer = _classifiers(self.model)[0]
        return linear(features, layer.weight.flatten(1), layer.bias)

    def pixels(self, data: bytes) -> NDArray[np.uint8]:
        """An encoded image as [3, size, size]. Raises images.BadImage."""
        picture = images.decode(data, self.size).resize((self.size, self.size), Image.Resampling.BICUBIC)
        return np.asarray(picture).transpose(2, 0, 1)

    def save(self, folder: Path, head: nn.Linear, classes: list[str]) -> None:
        """Write the model, with `head` as its classifier, so that timm alone can load it."""
        self.model.reset_classifier(len(classes))
        for layer in _classifiers(self.model):
            layer.weight = nn.Parameter(head.weight.detach().cpu().view_as(layer.weight).clone())
            layer.bias = nn.Parameter(head.bias.detach().cpu().clone())
        kept = {key: value for key, value in self.model.pretrained_cfg.items() if not key.startswith("test_")}
        self.model.pretrained_cfg = kept | self.config
        sized = {"img_size": self.size} if kept.get("fixed_input_size") else {}
        self.model.to("cpu", memory_format=torch.contiguous_format)
        save_for_hf(self.model, str(folder), {"label_names": classes}, model_args=sized, safe_serialization=True)
        config = json.loads((folder / "config.json").read_bytes())
        config.get("model_args", {}).pop("num_classes", None)  # given twice, it breaks transformers' pipeline
        (folder / "config.json").write_text(json.dumps(config, indent=2), "ascii")
        shutil.copymode(folder / "config.json", folder / "model.safetensors")  # safetensors makes it the owner's alone


def _classifiers(model: Any) -> list[Any]:
    """The layers from pooled features to classes. Distilled models have two, side by side."""
    found = model.get_classifier()
    parts = found if isinstance(found, tuple) else (found,)
    return [layer for part in parts for layer in part.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]


def check_name(name: str) -> None:
    if name.startswith("local-dir:") and not Path(name.partition(":")[2], "config.json").is_file():
        raise LabelcleanError(f"{name} holds no config.json. Name a folder that timm saved, such as RUN/model.")
    if name.startswith(PREFIXES):
        return
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise LabelcleanError(f"timm has no model {name!r}.{did_you_mean(architecture, timm.list_models())}")
    if tag and name not in (tagged := timm.list_pretrained(f"{architecture}.*")):
        raise LabelcleanError(f"timm has no weights {name!r}.{did_you_mean(name, tagged)}")


def create(name: str, pretrained: bool, **arguments: Any) -> Any:
    """timm.create_model, with its failures put in the user's terms."""
    check_name(name)
    if pretrained and not name.startswith(PREFIXES) and not timm.is_model_pretrained(name.partition(".")[0]):
        raise LabelcleanError(f"{name} has no pretrained weights. Add --from-scratch, or choose another --backbone.")
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)  # its advice on tokens and retries
    try:
        return timm.create_model(name, pretrained=pretrained, **arguments).eval()
    except GatedRepoError as error:
        raise LabelcleanError(f"{name} is gated. Accept its terms on the Hub, then run `hf auth login`.") from error
    except RepositoryNotFoundError as error:
        raise LabelcleanError(f"The Hub has no model {name}. Check the name, or run `hf auth login`.") from error
    except OSError as error:
        raise LabelcleanError(
            f"Could not load the weights of {name} ({type(error).__name__}). Check the network, "
            "or name a downloaded copy with --backbone local-dir:FOLDER."
        ) from error


def load(name: str, size: int | None, pretrained: bool = True) -> Backbone:
    """The model without its classifier, at `size` pixels: by default its own size, up to 224."""
    with torch.device("meta"):
        outline = create(name, pretrained=False, num_classes=2)
    config = timm.data.resolve_model_data_config(outline)
    if config["input_size"][0] != 3:
        raise LabelcleanError(f"{name} does not take colour images. Choose another --backbone.")
    if any(layer.weight.shape[:2] != (2, outline.head_hidden_size) for layer in _classifiers(outline)):
        raise LabelcleanError(f"{name} has no plain linear classifier to train. Choose another --backbone.")
    own = config["input_size"][-1]
    fixed = outline.pretrained_cfg.get("fixed_input_size")
    patch = outline.patch_embed.patch_size[0] if fixed and hasattr(outline, "no_embed_class") else 1
    if size is None:
        size = own if (fixed and patch == 1) or own < LARGEST_DEFAULT_SIZE else LARGEST_DEFAULT_SIZE // patch * patch
    if size % patch:
        nearest = max(1, round(size / patch)) * patch
        raise LabelcleanError(f"{name} needs an image size that is a multiple of {patch}. Try --image-size {nearest}.")
    sized: dict[str, Any] = {"img_size": size} if fixed and size != own else {}
    if getattr(outline, "dynamic_img_size", False):  # code that branches on the size cannot be traced, and so not cut
        sized = {"img_size": size, "dynamic_img_size": False}
    backbone = Backbone(create(name, pretrained, num_classes=0, **sized), size)
    if size < own and patch == 1:
        try:
            with torch.no_grad():
                backbone.model(torch.zeros(1, 3, size, size))
        except (RuntimeError, AssertionError) as error:
            raise LabelcleanError(f"{name} cannot take {size} pixels. Try --image-size {own}.") from error
    return backbone
