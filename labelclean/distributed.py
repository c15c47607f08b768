"""Working together under torchrun. In a single process, every function here does nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Value = TypeVar("Value")
# Workers wait while the first one judges and writes. One that dies closes its sockets, which ends the wait at once.
PATIENCE = timedelta(hours=6)


def size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if size() > 1 else 0


def on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the job that torchrun started, and yield this worker's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or size() > 1:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    torch.set_num_threads(max(1, (os.cpu_count() or 1) // on_this_machine()))  # torchrun leaves each worker one
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield device
    finally:
        dist.destroy_process_group()


def gather(value: Value) -> list[Value]:
    """Every worker's value, by rank."""
    if size() == 1:
        return [value]
    values: list[Any] = [None] * size()
    dist.all_gather_object(values, value)
    return values


def agreed(compute: Callable[[], Value]) -> Value:
    """Compute on the first worker alone, so that all go on from the very same result."""
    value: list[Any] = [compute() if rank() == 0 else None]
    if size() > 1:
        dist.broadcast_object_list(value)
    return value[0]


def average(tensors: Iterable[Tensor]) -> None:
    """Replace each tensor by its mean over the workers, in one exchange."""
    if size() == 1 or not (floats := [tensor for tensor in tensors if tensor.is_floating_point()]):
        return
    flat = torch.cat([tensor.flatten() for tensor in floats])
    dist.all_reduce(flat)
    for tensor, total in zip(floats, flat.split([tensor.numel() for tensor in floats]), strict=True):
        tensor.copy_(total.view_as(tensor) / size())
