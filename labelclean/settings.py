"""Every setting of a run, shared by the command line, Python and recipes. `None` means: follow from data and device."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.selection.options import Options

Method = Literal["fused", "tssd", "adaptive", "dividemix", "unicon", "ce"]
Effort = Literal["quick", "standard", "thorough"]
# The wheel carries the recipes inside the package; a checkout has them beside it.
RECIPE_FOLDERS = (Path(__file__).parent / "recipes", Path(__file__).parent.parent / "recipes")
# In the default's ablation, the feature stream, the meta-classifier that it needs, and steadiness add nothing.
CROSSED_SELECTION: dict[str, Any] = {"streams": "loss", "steadiness": False}


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Training(Strict):
    tuned_blocks: int | Literal["all"] | None = None  # counted from the end; 0 trains the classifier alone
    epochs: int | None = Field(default=None, ge=1)  # with the warm-up
    warmup_epochs: int | None = Field(default=None, ge=0)
    batch_size: int | None = Field(default=None, ge=2)
    optimizer: Literal["adamw", "sgd"] | None = None
    learning_rate: float | None = Field(default=None, gt=0)  # of the backbone; with sgd, of the classifier too
    weight_decay: float = Field(default=5e-4, ge=0)
    decay_every: int | None = Field(default=None, ge=1)  # epochs between tenfold cuts of the rate; else a cosine
    augmentation: Literal["weak", "cifar10", "imagenet"] = "weak"  # where all blocks learn; the two are AutoAugment
    flip: bool = True
    mixup_alpha: float | None = Field(default=None, ge=0)
    sharpening: float = Field(default=0.5, gt=0)  # the temperature of targets
    unlabelled_weight: float | None = Field(default=None, ge=0)
    ramp_epochs: int = Field(default=16, ge=1)
    prior_weight: float | None = Field(default=None, ge=0)
    contrastive_weight: float | None = Field(default=None, ge=0)
    confidence_penalty: bool | None = None  # in the warm-up; by default, where a pretrained probe finds asymmetry


class Judging(Strict):
    """What `refine` can change without training."""

    threshold: float = Field(default=0.5, gt=0, lt=1)  # a label is flagged where clean_prob is below it
    clean_splits: list[str] = []  # evaluation splits to clean too
    label_unlabelled: bool = False


class Evidence(Strict):
    """Ablations of the verdict."""

    probe: bool = True
    networks: bool = True
    calibration: bool = True


class Data(Strict):
    image_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    splits: list[str] | None = None
    config: str | None = None
    revision: str | None = None
    image_root: str | Path | None = None


class Settings(Judging, Data):
    backbone: str | None = None
    pretrained: bool = True
    image_size: int | None = Field(default=None, ge=8, le=2048)
    method: Method = "fused"
    effort: Effort = "standard"
    seed: int = Field(default=0, ge=0, lt=2**32)
    device: str | None = None
    train_splits: list[str] | None = None
    training: Training = Training()
    selection: Options = Options()
    evidence: Evidence = Evidence()

    @property
    def crossed(self) -> bool:
        """Whether each network learns one half of the rows, and judges the other."""
        return self.method == "fused" and self.pretrained

    @model_validator(mode="after")
    def _lean_selection(self) -> Self:
        if self.crossed:
            selection = Options(**CROSSED_SELECTION | self.selection.model_dump(exclude_unset=True))
            object.__setattr__(self, "selection", selection)  # the model is frozen
        return self


def read_recipe(recipe: str | Path) -> dict[str, Any]:
    """A TOML file, or the name of a bundled one."""
    bundled = {path.stem: path for folder in RECIPE_FOLDERS for path in sorted(folder.glob("*.toml"))}
    path = (
        Path(recipe)
        if Path(recipe).is_file()
        else bundled.get(str(recipe).removeprefix("recipes/").removesuffix(".toml"))
    )
    if path is None:
        raise LabelcleanError(
            f"There is no recipe {recipe}.{did_you_mean(Path(recipe).stem, bundled)} Bundled: {', '.join(bundled)}."
        )
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise LabelcleanError(f"{path} is not TOML in UTF-8: {error}") from error


def _keys(model: type[BaseModel]) -> list[str]:
    inner = {name: field.default for name, field in model.model_fields.items() if isinstance(field.default, BaseModel)}
    return [*model.model_fields, *(f"{name}.{key}" for name, part in inner.items() for key in _keys(type(part)))]


def make_settings(recipe: str | Path | None = None, **given: Any) -> Settings:
    """The defaults, then the recipe, then what was given. Tables such as `training` merge key by key."""
    values = read_recipe(recipe) if recipe else {}
    for name, value in given.items():
        both = isinstance(value, dict) and isinstance(values.get(name), dict)
        if value is not None:
            values[name] = values[name] | value if both else value
    try:
        settings = Settings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"][:2]))
        if problem["type"] == "extra_forbidden":
            raise LabelcleanError(f"There is no setting {key!r}.{did_you_mean(key, _keys(Settings))}") from None
        choices = str(problem.get("ctx", {}).get("expected", "")).split("'")[1::2]
        hint = did_you_mean(str(problem["input"]), choices)
        raise LabelcleanError(f"{key} cannot be {problem['input']!r}. {problem['msg']}.{hint}") from None
    blocks = settings.training.tuned_blocks
    if isinstance(blocks, int) and blocks < 0:
        raise LabelcleanError('training.tuned_blocks cannot be negative. Give a number of blocks, or "all".')
    if not settings.pretrained and blocks not in (None, "all"):
        raise LabelcleanError('A network trained from scratch needs training.tuned_blocks = "all".')
    return settings
