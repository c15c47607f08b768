"""The backbone's outputs on disk, by model and image content.

A shard is one immutable safetensors file for a few hundred images, with checksums. Runs can
therefore share the cache without locks, and a damaged shard is noticed and made again.
"""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from labelclean.errors import LabelcleanError
from labelclean.files import atomic

Arrays = dict[str, NDArray[Any]]
DEFAULT_LIMIT_GB = 20
SUFFIX = ".shard"
ABANDONED_AFTER = 3600  # seconds


def _checksum(array: NDArray[Any]) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(array).reshape(-1).data)


class Cache:
    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(
            folder or os.environ.get("LABELCLEAN_CACHE_DIR") or platformdirs.user_cache_dir("labelclean")
        )
        limit = os.environ.get("LABELCLEAN_CACHE_GB", DEFAULT_LIMIT_GB)
        try:
            self.limit = float(limit) * 1e9
        except ValueError:
            raise LabelcleanError(f"LABELCLEAN_CACHE_GB is {limit!r}. Set it to a number of gigabytes.") from None

    def shards(self) -> dict[Path, os.stat_result]:
        """With those that a killed run left half written, but not those that another run is writing now."""
        found = {}
        for path in self.folder.glob(f"*/*{SUFFIX}*"):
            with suppress(FileNotFoundError):  # another run has just trimmed it
                stat = path.stat()
                if path.suffix == SUFFIX or stat.st_mtime < time.time() - ABANDONED_AFTER:
                    found[path] = stat
        return found

    def size(self) -> int:
        return sum(stat.st_size for stat in self.shards().values())

    def trim(self, limit: float) -> None:
        """Remove the shards that were used longest ago until the rest fit in `limit` bytes."""
        total = 0
        for path, stat in sorted(self.shards().items(), key=lambda item: -item[1].st_mtime):
            total += stat.st_size
            if total > limit:
                path.unlink(missing_ok=True)

    def write(self, key: str, digests: list[str], arrays: Arrays) -> None:
        arrays = arrays | {
            "digests": np.frombuffer(bytes.fromhex("".join(digests)), np.uint8).reshape(len(digests), -1)
        }
        checksums = {name: _checksum(array) for name, array in arrays.items()}
        path = self.folder / key / f"{xxhash.xxh3_128_hexdigest(str(checksums).encode())}{SUFFIX}"
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as temporary:
            temporary.write_bytes(save(arrays, checksums))

    def read(self, key: str, wanted: Collection[str], names: Collection[str]) -> Iterator[tuple[list[str], Arrays]]:
        """The digests and the named arrays of each sound shard that has those arrays for a wanted image."""
        for path in sorted((self.folder / key).glob(f"*{SUFFIX}")):
            try:
                with safe_open(path, "numpy") as shard:
                    arrays = {"digests": shard.get_tensor("digests")}
                    digests = [row.tobytes().hex() for row in arrays["digests"]]
                    if not set(names) <= set(shard.keys()) or not any(digest in wanted for digest in digests):
                        continue
                    arrays |= {name: shard.get_tensor(name) for name in names}
                    sound = all(_checksum(array) == shard.metadata().get(name) for name, array in arrays.items())
            except (SafetensorError, OSError):
                sound = False
            with suppress(OSError):
                os.utime(path) if sound else path.unlink()
            if sound:
                yield digests, arrays
