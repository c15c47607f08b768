"""The state of training after an epoch, in one file that only the same data and settings can resume."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from labelclean.files import atomic
from labelclean.progress import say


def _checksum(tensors: dict[str, Tensor], facts: str) -> str:
    state = xxhash.xxh3_64(facts.encode())
    for name in sorted(tensors):
        state.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return state.hexdigest()


@dataclass
class Checkpoint:
    path: Path
    key: str  # a hash of everything that the state depends on

    def save(self, tensors: dict[str, Tensor], facts: Any) -> None:
        tensors = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
        text = json.dumps(facts)
        with atomic(self.path) as temporary:
            temporary.write_bytes(save(tensors, {"key": self.key, "facts": text, "sum": _checksum(tensors, text)}))

    def load(self) -> tuple[dict[str, Tensor], Any] | None:
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                about = file.metadata() or {}
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except SafetensorError:
            about, tensors = {}, {}
        if about.get("sum") != _checksum(tensors, about.get("facts", "")):
            say("The checkpoint is damaged, so training starts again.")
        elif about["key"] != self.key:
            say("The data or the settings have changed since the checkpoint, so training starts again.")
        else:
            return tensors, json.loads(about["facts"])
        return None
