import re
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import timm

import labelclean.backbone.preact  # noqa: F401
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
