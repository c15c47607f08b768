"""What the networks learn from: pooled features, the activations at the cut, or pixels."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelclean import hardware
from labelclean.backbone.encode import ARRAYS
from labelclean.backbone.split import unpack

DEVICE_SHARE = 0.4  # of a GPU's free memory; larger inputs stay on the host and travel batch by batch


class Inputs:
    def __init__(self, kind: str, arrays: dict[str, NDArray[Any]], device: torch.device) -> None:
        self.kind, self.device, self.dtype = kind, device, hardware.fast_dtype(device)
        self.tensors = [torch.from_numpy(arrays[name]) for name in ARRAYS[kind]]
        if device.type == "cuda" and self.tensors[0].nbytes < DEVICE_SHARE * torch.cuda.mem_get_info(device)[0]:
            self.tensors = [tensor.to(device) for tensor in self.tensors]

    def send(self, values: NDArray[Any] | Tensor) -> Tensor:
        return hardware.send(torch.as_tensor(values), self.device)

    def batch(self, rows: NDArray[np.intp]) -> Tensor:
        index = hardware.send(torch.from_numpy(np.ascontiguousarray(rows)), self.tensors[0].device)
        values, *scales = (self.send(tensor.index_select(0, index)) for tensor in self.tensors)
        return unpack(values, scales[0], self.dtype) if scales else values
