"""Arrays with a row per image, which spill to disk when they are large."""

import math
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

from labelclean import distributed
from labelclean.errors import LabelcleanError

MEMORY_SHARE = 0.2  # of the free memory, for any one array


def allocate(shape: tuple[int, ...], dtype: DTypeLike, folder: Path) -> NDArray[Any]:
    """Zeros, in memory if they fit easily, else mapped from a file in `folder` that vanishes with the process."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MEMORY_SHARE * psutil.virtual_memory().available / distributed.on_this_machine():
        return np.zeros(shape, dtype)
    if size > (free := shutil.disk_usage(folder).free):
        raise LabelcleanError(
            f"This run needs {size / 1e9:.0f} GB of scratch room in {folder}, which has {free / 1e9:.0f} GB. "
            "Use --cache-dir on a larger disk, or --effort quick."
        )
    with tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):  # else a disk that fills up later would kill the process without a word
            os.posix_fallocate(file.fileno(), 0, size)
        return np.memmap(file, dtype, "w+", shape=shape)
