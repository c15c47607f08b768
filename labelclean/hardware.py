"""Which device to use, and which arithmetic is fast on it."""

import ctypes
import platform
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from labelclean.errors import LabelcleanError

REUSED_BYTES = 256 << 20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_accelerator = threading.Lock()


def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and faulting the next one in can cost a fifth of a pass."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, REUSED_BYTES):
            mallopt(M_TRIM_THRESHOLD, 2 * REUSED_BYTES)


def choose_device(name: str | None) -> torch.device:
    found = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    kind, _, index = (name or found[0]).partition(":")
    if kind not in found or (index and not (index.isdigit() and int(index) < torch.cuda.device_count())):
        raise LabelcleanError(f"There is no device {name!r} here. Use --device {' or '.join(found)}.")
    return torch.device(name or kind)


def _cpu_has(*features: str) -> bool:
    capabilities = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(capabilities.get(feature) for feature in features)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and _cpu_has("avx512_bf16", "amx_bf16")
    return torch.bfloat16 if native else torch.float32


def int8_range(device: torch.device) -> int:
    """The largest weight that int8 products take here, or 0 where they are of no use.

    Without VNNI, x86 adds pairs of products in 16 bits, and weights past 63 would overflow them.
    """
    if device.type != "cpu":
        return 0
    return 127 if _cpu_has("avx512_vnni", "avx_vnni", "amx_int8") else 63 if _cpu_has("avx2") else 0


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_dtype(device) == torch.bfloat16)


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to the device without waiting for the work that is queued on it."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def turn(device: torch.device) -> AbstractContextManager[Any]:
    """Threads compute side by side on a CPU, and take turns on an accelerator."""
    return nullcontext() if device.type == "cpu" else _accelerator


def memory(device: torch.device) -> int:
    """An accelerator's bytes in all. What is free changes from run to run, and a resumed run must plan alike."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return torch.mps.recommended_max_memory()
