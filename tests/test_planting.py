import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from fake_run import make_images, make_run

from labelclean import LabelcleanError
from labelclean.cli import main
from labelclean.planting import CIFAR100_SUPERCLASSES, noisy_labels, parse_pairs, plant
from labelclean.sources import open_source

CIFAR10 = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
TRUE = np.arange(20_000) % 10


def truth_of(out):
    return pd.read_csv(out / "truth.csv", dtype=str, keep_default_na=False, encoding="utf-8-sig")


def test_symmetric_noise_may_redraw_the_true_class():
    noisy = noisy_labels(TRUE, 10, 0.5, seed=1)
    assert (noisy != TRUE).mean() == pytest.approx(0.45, abs=0.005)
    assert len(set(zip(TRUE, noisy, strict=True))) == 100
    assert np.array_equal(noisy, noisy_labels(TRUE, 10, 0.5, seed=1))
    assert not np.array_equal(noisy, noisy_labels(TRUE, 10, 0.5, seed=2))


def test_asymmetric_noise_on_cifar10_moves_five_classes():
    noisy = noisy_labels(TRUE, 10, 0.4, pairs=parse_pairs("cifar10", CIFAR10))
    moves = {f"{CIFAR10[a]}>{CIFAR10[b]}" for a, b in zip(TRUE, noisy, strict=True) if a != b}
    assert moves == {"truck>automobile", "bird>airplane", "deer>horse", "cat>dog", "dog>cat"}
    assert (noisy != TRUE).mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("crab", ["crab", "cra"])
def test_cifar100_goes_round_within_each_superclass(crab):
    classes = sorted(CIFAR100_SUPERCLASSES.replace("crab", crab).split())
    moves = {classes[a]: classes[b] for a, b in parse_pairs("cifar100", classes).items()}
    assert len(moves) == len(set(moves.values())) == 100
    assert (moves["beaver"], moves["whale"], moves["worm"]) == ("dolphin", "beaver", crab)


def test_pairs_are_typed_or_go_to_the_next_class():
    assert parse_pairs("dog:cat, cat: bird", ["bird", "cat", "dog"]) == {2: 1, 1: 0}
    assert parse_pairs(None, ["bird", "cat", "dog"]) == {0: 1, 1: 2, 2: 0}


def test_only_training_labels_change_and_the_truth_describes_each_file(tmp_path):
    source = make_images(tmp_path / "pets", splits=("train", "val"))
    (source / "train/cat/broken.png").write_text("not an image")
    (source / "train/loose.png").write_bytes((source / "val/cat/000.png").read_bytes())
    planted = plant(source, tmp_path / "out", noise="asymmetric", rate=0.5)
    assert (planted.training_rows, planted.left_out) == (24, 2)

    truth = truth_of(tmp_path / "out")
    assert sorted(open_source(planted.images).ids) == truth.id.tolist()
    original = {path.read_bytes(): path.parent.name for path in source.glob("*/*/0*.png")}
    assert [original[(planted.images / name).read_bytes()] for name in truth.id] == truth.true.tolist()
    assert truth.id.str.split("/").str[1].tolist() == truth.given.tolist()
    wrong = truth[truth.given != truth.true]
    assert len(wrong) == planted.wrong in (11, 12)  # the broken file may be among the 12
    assert wrong.id.str.startswith("train/").all()


def test_a_sample_covers_the_classes_and_repeats_with_its_seed(tmp_path):
    source = make_images(tmp_path / "pets", per_class=12)
    for name in "ab":
        plant(source, tmp_path / name, noise="symmetric", rate=0.5, rows=12, seed=3)
    truth = truth_of(tmp_path / "a")
    assert (len(truth), truth.true.nunique()) == (12, 3)
    assert truth.equals(truth_of(tmp_path / "b"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 20}, "such as 0.2"),
        ({"rate": float("nan")}, "from 0 to 1"),
        ({"pairs": "cat:dgo"}, "Did you mean 'dog'"),
        ({"pairs": "cifar-10"}, "Did you mean 'cifar10'"),
        ({"pairs": "cat:dog,cat:bird"}, "two classes"),
        ({"pairs": "cat:dog", "noise": "symmetric"}, "no pairs"),
        ({"out": "pets/planted"}, "inside the source"),
        ({"out": "."}, "already holds"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, options, message):
    source = make_images(tmp_path / "pets", per_class=2)
    before = sorted(tmp_path.rglob("*"))
    options = {"noise": "asymmetric", "rate": 0.2, "out": "out"} | options
    with pytest.raises(LabelcleanError, match=message):
        plant(source, tmp_path / options.pop("out"), **options)
    assert sorted(tmp_path.rglob("*")) == before


def test_plant_then_score_with_names_that_spreadsheets_convert(tmp_path):
    source, out = make_images(tmp_path / "pets", classes=("007", "7", "=x", "NA", "é, b")), tmp_path / "out"
    result = CliRunner().invoke(main, ["plant", str(source), str(out), "--noise", "asymmetric", "--rate", "0.25"])
    assert "10 of 40 training labels (25.0%)" in result.output
    truth = truth_of(out).set_index("id").true
    assert not truth.str.startswith("=").any()

    def find_every_error(verdicts):
        verdicts["refined_label"] = verdicts.id.map(truth).str.lstrip("'")
        verdicts.loc[verdicts.refined_label != verdicts.given_label, ["decision", "clean_prob"]] = "relabel", 0.0

    make_run(out / "images", out / "run", relabel=0, drop=0, change=find_every_error)
    command = ["score", str(out / "truth.csv"), str(out / "run")]
    figures = json.loads(CliRunner().invoke(main, [*command, "--json"]).output)
    assert (figures["noise"], figures["f1"], figures["wrong_after"]) == (25, 100, 0)
    assert "25.00%  of the given labels are wrong" in CliRunner().invoke(main, command).output


def test_a_run_with_the_same_seed_does_not_sample_the_planted_rows():
    true = np.arange(5000) % 10
    wrong = noisy_labels(true, 10, 0.2, seed=0) != true
    assert wrong[np.random.default_rng(0).permutation(5000)[:1000]].mean() == pytest.approx(0.18, abs=0.05)
