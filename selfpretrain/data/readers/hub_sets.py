"""Load a Hub data set with `datasets`, and read its splits as tables."""

from pathlib import Path
from typing import Any

from selfpretrain.config.schema import Data
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import Rows, Table


def load_set(name: str, config: str | None, revision: str | None, folder: str | None) -> Any:
    """Return a `DatasetDict`. `folder` names the Parquet files of a data set that is otherwise a script."""
    import datasets
    from huggingface_hub import snapshot_download

    if not folder or Path(name).is_dir():
        return datasets.load_dataset(name, config, data_dir=folder, revision=revision)
    # Offline, datasets cannot find what it cached for a data_dir; the Hub's own cache can.
    files = snapshot_download(name, repo_type="dataset", revision=revision, allow_patterns=f"{folder}/*")
    return datasets.load_dataset("parquet", data_dir=str(Path(files, folder)))


def load_splits(options: Data) -> dict[str, Any]:
    """Return the `Dataset` for each of our splits. A validation split that serves as test is not used twice."""
    assert options.dataset_name
    try:
        datasets = load_set(
            options.dataset_name, options.dataset_config_name, options.dataset_revision, options.dataset_folder
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"dataset_name: cannot load {options.dataset_name} ({str(error).splitlines()[0]}). "
            + (options.download or "To use local files instead, pass --train_file and --test_file.")
        ) from None
    asked = {split: getattr(options, f"{split}_split") for split in ("train", "validation", "test", "extra_test")}
    for split, name in asked.items():
        if name and name not in datasets:
            raise InputError(f"{split}_split: {options.dataset_name} has {', '.join(datasets)}, and no {name}.")
    defaults = {split: split for split in asked if split in datasets and split not in asked.values()}
    if options.validation_size is not None:
        defaults.pop("validation", None)
    return {split: datasets[name] for split in asked if (name := asked[split] or defaults.get(split))}


def with_class_names(value: Any, feature: Any) -> Any:
    """Replace class ids by their names, however deeply they are nested. The id -1 marks a missing label."""
    if value is None:
        return None
    if isinstance(feature, dict):
        return {key: with_class_names(item, feature[key]) for key, item in value.items()}
    if hasattr(feature, "names"):
        return feature.names[value] if value >= 0 else None
    if hasattr(feature, "feature"):
        return [with_class_names(item, feature.feature) for item in value]
    return value


def classes_in(features: dict[str, Any]) -> dict[str, list[str]]:
    """Return the class names of each column that is a `ClassLabel`, or a list of them."""
    inner = {column: getattr(feature, "feature", feature) for column, feature in features.items()}
    return {column: list(feature.names) for column, feature in inner.items() if hasattr(feature, "names")}


def hub_table(dataset: Any, source: str) -> Table:
    """Return a `Dataset` as a table, with class names in place of ids."""
    features = dict(dataset.features)

    def rows() -> Rows:
        records = (record for batch in dataset.with_format("arrow").iter(1000) for record in batch.to_pylist())
        return ((number, with_class_names(record, features)) for number, record in enumerate(records, 1))

    return Table(source, rows, "Hub data set", list(features), unit="row", classes=classes_in(features))
