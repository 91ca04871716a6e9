"""Splits of a Hub data set as tables."""

from typing import Any

from selfpretrain.data.table import Rows, Table
from selfpretrain.errors import InputError
from selfpretrain.recipe.merge import without_unset
from selfpretrain.recipe.schema import Data


def load_splits(options: Data) -> dict[str, Any]:
    """Map train, validation and test to the set's splits. A validation split that serves as test is not used twice."""
    import datasets

    place = {"revision": options.dataset_revision, "data_dir": options.dataset_folder}
    try:
        found = datasets.load_dataset(options.dataset_name, options.dataset_config_name, **without_unset(place))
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


def hub_table(split: Any, source: str) -> Table:
    features = dict(split.features)
    classes = {
        column: list(inner.names)
        for column, feature in features.items()
        if hasattr(inner := getattr(feature, "feature", feature), "names")
    }

    def rows() -> Rows:
        records = (record for batch in split.with_format("arrow").iter(1000) for record in batch.to_pylist())
        return ((number, named(record, features)) for number, record in enumerate(records, 1))

    return Table(source, rows, "Hub data set", list(features), unit="row", classes=classes)
