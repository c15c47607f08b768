"""Datasets on the Hugging Face Hub, downloaded by `datasets` at one fixed commit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.progress import console
from labelclean.sources.base import Choices
from labelclean.sources.embedded import Reach, TableSource, open_tables
from labelclean.sources.rows import DatasetRows, Rows
from labelclean.sources.shards import card_configs, config_patterns

REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
PREFIXES = ("hf://datasets/", "https://huggingface.co/datasets/")
LOADERS = ("parquet", "arrow", "imagefolder", "webdataset")  # those that can give images, and run no code


def open_hub(repo_id: str, choices: Choices) -> tuple[TableSource, Choices]:
    """The dataset, and the choices with its revision resolved to a commit."""
    import datasets
    import huggingface_hub

    if not REPO_ID.fullmatch(repo_id):
        raise LabelcleanError(f"{repo_id!r} is not a Hub id, which has the form owner/name.")
    with _explained(repo_id, choices):
        commit = choices.revision or ""
        if not re.fullmatch("[0-9a-f]{40}", commit):
            commit = str(huggingface_hub.HfApi().dataset_info(repo_id, revision=choices.revision).sha)
        _check_card(repo_id, commit, choices.config)
        if Path(repo_id).exists():  # `datasets` would load that instead
            raise LabelcleanError(f"A local {repo_id} hides the Hub dataset of that name. Work from another folder.")
        with _bars_only_on_a_terminal():
            builder = datasets.load_dataset_builder(repo_id, choices.config, revision=commit)
            if builder.name not in LOADERS:
                raise LabelcleanError(f"{repo_id} is not an image dataset: its files are {builder.name}.")
            builder.download_and_prepare()
            loaded = builder.as_dataset()
    cache = Path(huggingface_hub.constants.HF_HUB_CACHE) / f"datasets--{repo_id.replace('/', '--')}"
    reach = Reach(folders=[cache, Path(datasets.config.EXTRACTED_DATASETS_PATH)])
    by_split: dict[str, list[Rows]] = {str(split): [DatasetRows(dataset)] for split, dataset in loaded.items()}
    return open_tables(repo_id, by_split, choices, reach), replace(choices, revision=commit)


def _check_card(repo_id: str, commit: str, asked: str | None) -> None:
    """`datasets` reads whatever a card lists as data files, be it on this machine or on another server."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    configs = []
    for name in ("README.md", ".huggingface.yaml"):
        with suppress(RemoteEntryNotFoundError):
            try:
                path = hf_hub_download(repo_id, name, repo_type="dataset", revision=commit)
            except LocalEntryNotFoundError:
                if try_to_load_from_cache(repo_id, name, revision=commit, repo_type="dataset") is None:
                    raise
                continue  # offline, and the cache knows that there is no such file
            configs += card_configs(Path(path).read_bytes(), is_card=name == "README.md")
    for config in configs:
        patterns = [pattern for patterns in config_patterns(config).values() for pattern in patterns]
        for place in (*patterns, str(config.get("data_dir") or "")):
            if re.search(r"^[/~]|//|[:\\]|(^|/)\.\.(/|$)", place):
                raise LabelcleanError(f"The card of {repo_id} takes data from {place!r}, which is outside the dataset.")
    names = [str(config.get("config_name")) for config in configs]
    if asked and names and asked not in names:
        raise LabelcleanError(
            f"{repo_id} has no config {asked!r}, only {', '.join(names)}.{did_you_mean(asked, names)}"
        )


@contextmanager
def _bars_only_on_a_terminal() -> Iterator[None]:
    import datasets
    from huggingface_hub import utils

    libraries = (
        [] if console.is_terminal else [lib for lib in (datasets, utils) if not lib.are_progress_bars_disabled()]
    )
    for library in libraries:
        library.disable_progress_bars()
    try:
        yield
    finally:
        for library in libraries:
            library.enable_progress_bars()


@contextmanager
def _explained(repo_id: str, choices: Choices) -> Iterator[None]:
    from datasets.exceptions import DatasetNotFoundError, DatasetsError
    from huggingface_hub import errors

    try:
        yield
    except (LabelcleanError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, errors.GatedRepoError) or (isinstance(error, DatasetNotFoundError) and "gated" in cause):
            message = f"{repo_id} is gated. Accept its terms on its Hub page, then log in with `hf auth login`."
        elif isinstance(error, errors.RevisionNotFoundError):
            message = f"{repo_id} has no revision {choices.revision!r}. Give a branch, a tag or a commit."
        elif isinstance(error, errors.RepositoryNotFoundError | DatasetNotFoundError):
            message = (
                f"There is no file or folder {repo_id!r}, and no such dataset on the Hub. "
                "If it is a private one, log in with `hf auth login`."
            )
        elif isinstance(error, ValueError) and "config" in cause.lower():
            message = (
                f"{repo_id} needs one of its configs, named with --config. {' '.join(str(error).splitlines()[:2])}"
            )
        elif isinstance(error, DatasetsError | RuntimeError | ValueError):
            message = f"{repo_id} cannot be loaded: {error.__cause__ or cause}"
        elif isinstance(error, OSError) and error.filename:
            raise  # this machine's disk, not the Hub
        else:
            message = (
                f"There is no file or folder {repo_id!r}, and the Hub cannot be reached to look for it ({cause}). "
                "Check the path, or the network."
            )
        raise LabelcleanError(message) from error
