"""Splits of a Hub data set as tables."""

from pathlib import Path
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import Rows, Table


def load_set(name: str, config: str | None, revision: str | None, folder: str | None) -> Any:
    import datasets
    from huggingface_hub import snapshot_download

    if not folder or Path(name).is_dir():
        return datasets.load_dataset(name, config, data_dir=folder, revision=revision)
    # Offline, datasets cannot find what it cached for a data_dir; the Hub's own cache can.
    files = snapshot_download(name, repo_type="dataset", revision=revision, allow_patterns=f"{folder}/*")
    return datasets.load_dataset("parquet", data_dir=str(Path(files, folder)))


def load_splits(options: Data) -> dict[str, Any]:
    """Map train, validation and test to the set's splits. A validation split that serves as test is not used twice."""
    assert options.dataset_name
    try:
        found = load_set(
            options.dataset_name, options.dataset_config_name, options.dataset_revision, options.dataset_folder
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"dataset_name: cannot load {options.dataset_name} ({str(error).splitlines()[0]}). "
            + (options.download or "To use local files instead, pass --train_file and --test_file.")
        ) from None
    asked = {role: getattr(options, f"{role}_split") for role in ("train", "validation", "test", "extra_test")}
    for role, name in asked.items():
        if name and name not in found:
            raise InputError(f"{role}_split: {options.dataset_name} has {', '.join(found)}, and no {name}.")
    defaults = {role: role for role in asked if role in found and role not in asked.values()}
    if options.validation_size is not None:
        defaults.pop("validation", None)
    return {role: found[name] for role in asked if (name := asked[role] or defaults.get(role))}


def named(value: Any, feature: Any) -> Any:
    """Replace class ids by their names, however deeply they are nested. The id -1 marks a missing label."""
    if value is None:
        return None
    if isinstance(feature, dict):
        return {key: named(item, feature[key]) for key, item in value.items()}
    if hasattr(feature, "names"):
        return feature.names[value] if value >= 0 else None
    if hasattr(feature, "feature"):
        return [named(item, feature.feature) for item in value]
    return value


def classes_in(features: dict[str, Any]) -> dict[str, list[str]]:
    inner = {column: getattr(feature, "feature", feature) for column, feature in features.items()}
    return {column: list(feature.names) for column, feature in inner.items() if hasattr(feature, "names")}


def hub_table(split: Any, source: str) -> Table:
    features = dict(split.features)

    def rows() -> Rows:
        records = (record for batch in split.with_format("arrow").iter(1000) for record in batch.to_pylist())
        return ((number, named(record, features)) for number, record in enumerate(records, 1))

    return Table(source, rows, "Hub data set", list(features), unit="row", classes=classes_in(features))
