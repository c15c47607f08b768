"""Find the shards and splits of Parquet datasets and `save_to_disk` folders, without importing `datasets`."""

import json
import re
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from labelclean.errors import LabelcleanError, did_you_mean
from labelclean.sources.rows import ArrowRows, Rows
from labelclean.sources.splits import TRAIN, split_in_file_name, standard_split
from labelclean.sources.walk import read_file

SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}.*\.parquet")


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or all(
        (folder / name).is_file() for name in ("state.json", "dataset_info.json")
    )


def saved_splits(folder: Path) -> dict[str, list[Rows]]:
    try:
        if not (folder / "dataset_dict.json").is_file():
            return {TRAIN: _saved_shards(folder)}
        return {split: _saved_shards(_child(folder, split)) for split in _json(folder / "dataset_dict.json")["splits"]}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise LabelcleanError(f"{folder} is not a whole saved dataset: save it again with save_to_disk.") from error


def parquet_splits(root: Path, files: list[str], config: str | None) -> dict[str, list[str]]:
    """The files of each split, as the README's front matter lists them, or else by their names."""
    configs = card_configs(read_file(root / "README.md") or b"")
    if configs:
        listed = _listed_files(_choose_config(configs, config), files)
        if listed:
            return listed
    elif config:
        raise LabelcleanError(f"{root} has no README.md that lists configs, so leave out --config.")
    by_split = defaultdict(list)
    for file in files:
        path = PurePosixPath(file)
        shard = SHARD.fullmatch(path.name)
        by_folder = next(filter(None, (standard_split(part.removeprefix("split=")) for part in path.parts[:-1])), None)
        by_split[by_folder or (shard[1] if shard else split_in_file_name(path.stem) or TRAIN)].append(file)
    for paths in by_split.values():
        shards = [PurePosixPath(path) for path in paths if SHARD.fullmatch(PurePosixPath(path).name)]
        if len(folders := sorted({str(shard.parent) for shard in shards})) > 1:
            raise LabelcleanError(f"{root} holds several datasets, in {', '.join(folders[:5])}. Give one such folder.")
    return dict(sorted(by_split.items(), key=lambda item: standard_split(item[0]) != TRAIN))


def card_configs(text: bytes, *, is_card: bool = True) -> list[dict[str, Any]]:
    """The `configs` in the YAML at the top of a dataset card."""
    top = re.match(rb"\s*---\s*[\r\n](.*?)[\r\n]---", text, re.DOTALL) if is_card else None
    try:
        data = yaml.safe_load(top[1] if top else b"" if is_card else text)
    except yaml.YAMLError as error:
        raise LabelcleanError("The YAML at the top of the dataset's README.md cannot be read.") from error
    configs = data.get("configs") if isinstance(data, dict) else None
    return [config for config in configs if isinstance(config, dict)] if isinstance(configs, list) else []


def config_patterns(config: dict[str, Any]) -> dict[str, list[str]]:
    """Each split's file patterns, from any of the forms that `data_files` may take."""
    given = config.get("data_files") or []
    if isinstance(given, dict):
        given = [{"split": split, "path": path} for split, path in given.items()]
    patterns: dict[str, list[str]] = defaultdict(list)
    prefix = f"{config['data_dir']}/" if config.get("data_dir") else ""
    for entry in given if isinstance(given, list) else [given]:
        split, paths = (entry.get("split"), entry.get("path")) if isinstance(entry, dict) else (TRAIN, entry)
        patterns[str(split)] += [f"{prefix}{path}" for path in (paths if isinstance(paths, list) else [paths])]
    return patterns


def _choose_config(configs: list[dict[str, Any]], asked: str | None) -> dict[str, Any]:
    by_name = {str(config.get("config_name")): config for config in configs}
    default = next((name for name, config in by_name.items() if config.get("default") or name == "default"), None)
    name = asked or default or (next(iter(by_name)) if len(by_name) == 1 else None)
    if name not in by_name:
        hint = did_you_mean(asked, by_name) if asked else ""
        raise LabelcleanError(f"Choose one of the dataset's configs with --config: {', '.join(by_name)}.{hint}")
    return by_name[name]


def _listed_files(config: dict[str, Any], files: list[str]) -> dict[str, list[str]]:
    """Patterns only pick among the folder's own files, so they cannot lead out of it."""
    listed = {}
    for split, patterns in config_patterns(config).items():
        globs = [str(PurePosixPath(pattern)).replace("**/", "*") for pattern in patterns]
        if matches := [file for file in files if any(fnmatchcase(file, glob) for glob in globs)]:
            listed[split] = matches
    return listed


def _saved_shards(folder: Path) -> list[Rows]:
    features = _json(folder / "dataset_info.json").get("features")
    shards = _json(folder / "state.json")["_data_files"]
    return [ArrowRows(_child(folder, shard["filename"]), dict(features or {})) for shard in shards]


def _child(folder: Path, name: str) -> Path:
    if name == ".." or Path(name).name != name:
        raise LabelcleanError(f"The saved dataset {folder} refers to {name!r}, which lies outside it.")
    return folder / name


def _json(path: Path) -> Any:
    return json.loads(read_file(path) or b"")
