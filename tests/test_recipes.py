import re
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import timm
import torch
from fake_run import make_images
from timm.models._hub import save_for_hf

import labelclean.backbone.preact
from labelclean.runfolder import RunFolder
from labelclean.selection import Options
from labelclean.settings import make_settings

ROOT = Path(__file__).parent.parent
RECIPES = sorted((ROOT / "recipes").glob("*.toml"))
MANUAL = (ROOT / "docs/recipes.md").read_text("utf-8")


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_is_valid_opens_with_its_command_and_is_documented(recipe):
    assert timm.models.get_pretrained_cfg(make_settings(recipe.stem).backbone, allow_unregistered=False)
    assert re.match(rf"# labelclean run \S+ --recipe {recipe.stem}\n", recipe.read_text("utf-8"))
    assert f"| `{recipe.stem}` |" in MANUAL


def test_the_manual_shows_a_valid_value_of_every_selection_setting():
    shown = re.findall(r"--set selection\.(\w+)=([\w.]+)", MANUAL)
    assert {key for key, _ in shown} == set(Options.model_fields)
    for key, value in shown:
        with suppress(tomllib.TOMLDecodeError):  # a bare word is text
            value = tomllib.loads(f"value = {value}")["value"]
        assert getattr(make_settings("cifar10", selection={key: value}).selection, key) == value


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A few images, and tiny backbones that stand in for the large ones."""
    folder = tmp_path_factory.mktemp("small")
    make_images(folder / "images", splits=("train", "test"))
    torch.manual_seed(0)
    shrunk = {"preact_resnet18": {"width": 8}, "test_vit": {"depth": 8}}
    for name, arguments in shrunk.items():
        save_for_hf(timm.create_model(name, **arguments), folder / name, model_args=arguments, safe_serialization=True)
    return folder


@pytest.mark.parametrize("recipe", [path.stem for path in RECIPES])
def test_a_shrunken_recipe_runs(recipe, small, tmp_path):
    stand_in = "test_vit" if make_settings(recipe).backbone.startswith("vit") else "preact_resnet18"
    shrunk = {
        "backbone": f"local-dir:{small / stand_in}",
        "image_size": 32,
        "training": {"epochs": 2, "warmup_epochs": 1},
    }
    labelclean.run(small / "images", tmp_path / "run", recipe=recipe, cache_dir=tmp_path / "cache", **shrunk)
    run = RunFolder.open(tmp_path / "run")
    assert run.verdicts().clean_prob.between(0, 1).sum() == 48
    assert run.info["settings"]["method"] == make_settings(recipe).method
    assert set(run.info["accuracy"]["test"]) == {"top1", "top5"}
