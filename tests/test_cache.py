import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

from labelclean import LabelcleanError, arrays
from labelclean.cache import Cache
from labelclean.cli import main

A, B = "aa" * 16, "bb" * 16


def found(cache):
    return {digests[0]: got["x"][0, 0] for digests, got in cache.read("model", {A, B}, ["x"])}


def fill(cache):
    for value, digest in enumerate((A, B)):
        cache.write("model", [digest], {"x": np.full((1, 1000), value, np.float32)})


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-5], lambda data: b"", lambda data: data.replace(b"\x80?", b"\x81?")]
)
def test_a_damaged_shard_is_not_used(tmp_path, damage):
    cache = Cache(tmp_path)
    fill(cache)
    for path in cache.shards():
        if bytes.fromhex(B) in path.read_bytes():
            path.write_bytes(damage(path.read_bytes()))
    assert found(cache) == {A: 0}
    assert len(cache.shards()) == 1


def test_trimming_removes_what_was_used_longest_ago_and_clearing_spares_other_files(tmp_path):
    cache = Cache(tmp_path)
    fill(cache)
    (tmp_path / "model/notes.txt").write_text("mine")
    for path in cache.shards():
        os.utime(path, (0, 0))
    list(cache.read("model", {B}, ["x"]))
    cache.trim(cache.size() - 1)
    assert found(cache) == {B: 1}
    assert "0.00 GB" in CliRunner().invoke(main, ["cache", "--clear", "--cache-dir", str(tmp_path)]).output
    assert [path.name for path in (tmp_path / "model").iterdir()] == ["notes.txt"]


def test_runs_that_write_read_and_trim_at_once_see_only_right_values(tmp_path):
    def use(_):
        cache = Cache(tmp_path)
        fill(cache)
        seen = found(cache)
        cache.trim(0)
        return seen

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(use, range(60)))
    assert {pair for each in seen for pair in each.items()} == {(A, 0), (B, 1)}


def test_large_arrays_spill_to_disk_and_those_too_large_for_it_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MEMORY_SHARE", 0)
    spilled = arrays.allocate((10, 10), np.int8, tmp_path)
    spilled[3] = 7
    assert isinstance(spilled, np.memmap) and spilled.sum() == 70
    with pytest.raises(LabelcleanError, match="scratch room"):
        arrays.allocate((10**9, 10**7), np.int8, tmp_path)
