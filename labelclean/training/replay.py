"""A training step as one CUDA graph: on small images, launching its kernels takes longer than running them."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

REHEARSALS = 2  # ordinary calls before the recording, in which cuDNN and cuBLAS set themselves up


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Replay:
    """`work` must launch the same kernels on the same shapes each time, and never wait for the device.

    A call overwrites the tensors that the last one made, gradients included.
    """

    def __init__(self, work: Callable[..., Tensor], device: torch.device) -> None:
        self.work, self.device, self.calls = work, device, 0
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self, *tensors: Tensor) -> Tensor:
        self.calls += 1
        with torch.cuda.device(self.device):
            side = _side_stream(self.device)
            if self.calls <= REHEARSALS:
                torch.cuda.synchronize()
                with torch.cuda.stream(side):
                    output = self.work(*tensors)
                torch.cuda.synchronize()
                return output
            if self.calls == REHEARSALS + 1:
                self.inputs = [tensor.clone() for tensor in tensors]
                with torch.cuda.graph(self.graph, stream=side, capture_error_mode="thread_local"):
                    self.output = self.work(*self.inputs)
            for recorded, tensor in zip(self.inputs, tensors, strict=True):
                recorded.copy_(tensor)
            self.graph.replay()
            return self.output
