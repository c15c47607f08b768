"""The one pass over the images: decode each once, run the frozen part, and keep what training needs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
import xxhash

from labelclean import distributed, hardware, images
from labelclean.arrays import allocate
from labelclean.backbone.fast import fastest_encoder, precisions
from labelclean.backbone.model import Backbone
from labelclean.backbone.split import Split, pack
from labelclean.cache import Arrays, Cache
from labelclean.errors import LabelcleanError
from labelclean.progress import progress, say
from labelclean.sources.base import Source

LAYOUT = 1  # part of the cache key: raise it when the stored arrays change meaning
SHARD_ROWS = 256
# What training reads, by the kind of its inputs.
ARRAYS = {"features": ["features"], "activations": ["activations", "scales"], "pixels": ["pixels"]}
MOST_WORKERS = 16
Item = TypeVar("Item")
Done = TypeVar("Done")


@dataclass
class Encoded:
    """`arrays` has a row for every row of the source, all zeros where `problems` names a reason.

    picture: a hash of the decoded pixels, equal for exact copies.
    features, earlier: the pooled output of the backbone and of its earlier depths.
    activations, scales: the tail's input, packed. pixels: the resized image.
    """

    arrays: Arrays
    problems: dict[int, str]
    computed: int = 0  # images that were not in the cache


def digests_of(source: Source) -> list[str]:
    found = []
    with progress("Reading images", len(source)) as advance:
        for data in source.read(range(len(source))):
            found.append("" if data is None else images.digest(data))
            advance(1)
    return found


def in_parallel(work: Callable[[Item], Done], items: Iterable[Item]) -> Iterator[Done]:
    """An ordered, bounded map that gives each core a batch of its own: faster than all cores on one batch."""
    threads = torch.get_num_threads()
    workers = min(threads, MOST_WORKERS)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
    pending: deque[Future[Done]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


class Pass:
    """Fills an `Encoded` from the cache, then computes the rest. With no `split`, only pixels are made."""

    def __init__(self, backbone: Backbone, split: Split | None, device: torch.device, cache: Cache, kind: str) -> None:
        self.backbone, self.split, self.device, self.cache = backbone, split, device, cache
        self.names = sorted({"picture", *(["features", "earlier"] if split else []), *ARRAYS[kind]})
        model = (backbone.fingerprint, split.tuned_blocks, device.type, precisions(device)) if split else backbone.size
        self.overflowed = False
        self.key = xxhash.xxh3_64_hexdigest(f"{LAYOUT}{model}".encode())
        self.batch_size = backbone.batch_size(device)

    def run(self, source: Source, digests: list[str]) -> Encoded:
        self.cache.folder.mkdir(parents=True, exist_ok=True)
        result = Encoded({}, {row: "unreadable" for row, digest in enumerate(digests) if not digest})
        missing: dict[str, list[int]] = {}
        for row, digest in enumerate(digests):
            missing.setdefault(digest, []).append(row)
        missing.pop("", None)

        def place(found: list[str], arrays: Arrays) -> None:
            pairs = [(at, row) for at, digest in enumerate(found) for row in missing.pop(digest, ())]
            at, rows = np.array(pairs, int).reshape(-1, 2).T
            for name in self.names:
                if name not in result.arrays:
                    shape = (len(digests), *arrays[name].shape[1:])
                    result.arrays[name] = allocate(shape, arrays[name].dtype, self.cache.folder)
                result.arrays[name][rows] = arrays[name][at]

        def compute(rows: list[int]) -> None:
            for good, problems, arrays in self._compute(source, digests, rows) if rows else ():
                for row, reason in problems.items():
                    result.problems |= dict.fromkeys(missing.pop(digests[row]), reason)
                if good:
                    found = [digests[row] for row in good]
                    place(found, arrays)
                    result.computed += len(good)
                    if result.computed * sum(array[0].nbytes for array in arrays.values()) < self.cache.limit:
                        self.cache.write(self.key, found, arrays)
                    elif not self.overflowed:
                        self.overflowed = True
                        say("The cache is full, so a later run will repeat the rest. LABELCLEAN_CACHE_GB enlarges it.")

        # Workers take a share each and exchange results through the cache. Each then makes what it still lacks,
        # so a cache that is small, or not shared, costs only time.
        try:
            for workers in sorted({distributed.size(), 1}, reverse=True):
                for found, arrays in self.cache.read(self.key, missing, self.names):
                    place(found, arrays)
                compute([rows[0] for rows in missing.values() if rows[0] % workers == distributed.rank() % workers])
                distributed.gather(None)
        finally:
            self.cache.trim(self.cache.limit)
        return result

    def _compute(
        self, source: Source, digests: list[str], rows: list[int]
    ) -> Iterator[tuple[list[int], dict[int, str], Arrays]]:
        """A shard at a time: the rows that could be decoded, the reasons of the others, and the arrays."""
        encoder = self.split and fastest_encoder(self.split, self.backbone.size, self.device)

        @torch.inference_mode()
        def work(batch: list[tuple[int, bytes | None]]) -> tuple[list[int], dict[int, str], Arrays]:
            # Always a full batch: kernels can round differently at another shape, and a resumed run must not differ.
            pixels = np.zeros((self.batch_size, 3, self.backbone.size, self.backbone.size), np.uint8)
            good, problems = list[int](), {}
            for row, data in batch:
                if data is None or images.digest(data) != digests[row]:
                    raise LabelcleanError(f"{source.ids[row]} changed during the run. Run the same command again.")
                try:
                    pixels[len(good)] = self.backbone.pixels(data)
                    good.append(row)
                except images.BadImage as error:
                    problems[row] = error.reason
            hashes = [xxhash.xxh3_64_intdigest(picture.reshape(-1).data) for picture in pixels]
            made: Arrays = {"pixels": pixels, "picture": np.array(hashes, np.uint64)}
            if encoder and good:
                with hardware.turn(self.device):
                    features, earlier, activations = encoder(torch.from_numpy(pixels).to(self.device))
                    tensors = {"features": features.float(), "earlier": earlier.float().clamp(-6e4, 6e4).half()}
                    if "activations" in self.names:
                        tensors["activations"], tensors["scales"] = pack(activations)
                    made |= {name: tensor.contiguous().cpu().numpy() for name, tensor in tensors.items()}
            return good, problems, {name: made[name][: len(good)] for name in self.names if good}

        pairs = zip(rows, source.read(rows), strict=True)
        done = in_parallel(work, iter(lambda: list(islice(pairs, self.batch_size)), []))
        with progress("Running the backbone" if encoder else "Decoding images", len(rows)) as advance:
            while parts := list(islice(done, max(1, SHARD_ROWS // self.batch_size))):
                made = [arrays for good, _, arrays in parts if good]
                good = [row for part in parts for row in part[0]]
                problems = {row: reason for part in parts for row, reason in part[1].items()}
                yield good, problems, {name: np.concatenate([m[name] for m in made]) for name in self.names if made}
                advance(len(good) + len(problems))
