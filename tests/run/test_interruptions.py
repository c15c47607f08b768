"""Kills, resuming, and several workers."""

import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from digits import FLAGS, SMALL, f1
from fake_run import edit_manifest

import labelclean
from labelclean.cache import Cache
from labelclean.runfolder import RunFolder
from labelclean.training.checkpoint import Checkpoint

# Runs the command line, and kills it outright once a function has returned for the given time.
KILLER = """
import os, pkgutil, sys
from labelclean.cli import main
owner, name, times = pkgutil.resolve_name(sys.argv[1]), sys.argv[2], [int(sys.argv[3])]
real = getattr(owner, name)
def fatal(*arguments, **options):
    value = real(*arguments, **options)
    times[0] -= 1
    if not times[0]:
        os.kill(os.getpid(), 9)
    return value
setattr(owner, name, fatal)
main(sys.argv[4:])
"""


def killed(owner, name, times, *arguments):
    done = subprocess.run([sys.executable, "-c", KILLER, owner, name, str(times), *map(str, arguments)], check=False)
    assert done.returncode in (-9, 9)


def manifest(folder):
    return (folder / "manifest.csv").read_bytes()


def test_a_run_killed_in_each_stage_ends_with_the_manifest_of_an_unbroken_one(finished, digits, tmp_path, capfd):
    run, cache = tmp_path / "run", tmp_path / "cache"
    command = ["run", digits[0], "-o", run, "--cache-dir", cache, *FLAGS]
    killed("labelclean.cache:Cache", "write", 1, *command)
    assert len(Cache(cache).shards()) == 1
    killed("labelclean.training.checkpoint:Checkpoint", "save", 2, *command)
    assert len(Cache(cache).shards()) == 2
    killed("labelclean.findings:Findings", "save", 1, *command)
    assert "Resuming after epoch 2" in capfd.readouterr().err
    assert labelclean.run(digits[0], run, cache_dir=cache, **SMALL).info["encoded"] == 0
    assert manifest(run) == manifest(finished.path)
    assert not (run / "checkpoint.safetensors").exists()


@pytest.mark.parametrize("change", ["nothing", "settings", "data", "damage"])
def test_only_a_sound_checkpoint_of_the_same_job_is_resumed(change, digits, tmp_path, monkeypatch, capfd):
    root, run = shutil.copytree(digits[0], tmp_path / "images"), tmp_path / "run"
    options = SMALL | {"effort": "quick", "method": "adaptive", "training": {"epochs": 4}}
    save = Checkpoint.save

    def interrupted(self, tensors, facts):
        save(self, tensors, facts)
        if len(facts["history"]) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", interrupted)
        labelclean.run(root, run, **options)
    if change == "settings":
        options["seed"] = 1
    elif change == "data":
        (root / "train/one/001.png").rename(root / "train/two/001.png")
    elif change == "damage":
        saved = run / "checkpoint.safetensors"
        saved.write_bytes(saved.read_bytes()[:-4] + b"oops")
    labelclean.run(root, run, **options)
    assert ("Resuming" in capfd.readouterr().err) == (change == "nothing")
    assert manifest(run) == manifest(labelclean.run(root, tmp_path / "unbroken", **options).path)


def test_a_killed_refine_loses_no_edit(finished, tmp_path):
    folder = RunFolder(shutil.copytree(finished.path, tmp_path / "run"))
    edit_manifest(folder, {"train/one/001.png": {"refined_label": "two"}})
    killed("labelclean.runfolder", "replace_manifest", 1, "refine", folder.path, "--threshold", "0.99")
    result = labelclean.Result(folder.path)
    assert result.manifest.query("reviewed")[["id", "refined_label"]].to_numpy().tolist() == [
        ["train/one/001.png", "two"]
    ]
    assert result.info["settings"]["threshold"] == 0.99


def test_two_workers_share_an_odd_number_of_rows_and_write_one_run(finished, digits, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = ["-m", "labelclean", "run", digits[0], "-o", tmp_path / "run", "--cache-dir", tmp_path / "cache", *FLAGS]
    subprocess.run([*torchrun, f"--master-port={free_port()}", *command, "--device", "cpu"], check=True, timeout=200)
    result = labelclean.Result(tmp_path / "run")
    assert sorted(result.manifest.id) == sorted(digits[1].index)
    assert result.info["encoded"] == 141
    assert f1(result, digits[1]) == pytest.approx(f1(finished, digits[1]), abs=0.03)


def test_a_killed_worker_ends_the_other_with_an_error(finished, digits, tmp_path):
    job = os.environ | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    command = ["run", str(digits[0]), "-o", str(tmp_path), "--device", "cpu", "--effort", "quick", *FLAGS]
    doomed = [sys.executable, "-c", KILLER, "labelclean.distributed", "average", "3", *command]
    with subprocess.Popen(doomed, env=job | {"RANK": "1"}) as second:
        first = subprocess.run(
            [sys.executable, "-m", "labelclean", *command], env=job | {"RANK": "0"}, timeout=200, check=False
        )
    assert (first.returncode, abs(second.returncode)) == (1, signal.SIGKILL)
    assert not (tmp_path / "manifest.csv").exists()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
