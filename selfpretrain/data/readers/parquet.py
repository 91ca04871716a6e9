"""Read Parquet files. Those that `datasets` wrote also hold the names of their numbered classes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.files import open_bytes
from selfpretrain.data.readers.hub_sets import classes_in, with_class_names
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.table import Record, Table


def stored_features(path: Path, options: Data) -> dict[str, Any]:
    """Return the `datasets` features in a file's metadata, if they name classes.

    If the recipe's `labels` gives other names then those win, and the file's numbers index them.
    """
    with open_bytes(path) as file:
        schema = pq.read_schema(file)
    if b'"ClassLabel"' not in (schema.metadata or {}).get(b"huggingface", b""):
        return {}
    from datasets import Features

    features = dict(Features.from_arrow_schema(schema))
    is_renamed = options.labels and all(set(names) != set(options.labels) for names in classes_in(features).values())
    return {} if is_renamed else features


def parquet_table(path: Path, options: Data) -> Table:
    def unreadable(error: Exception) -> InputError:
        return InputError(f"{path}: not a readable Parquet file ({error}).")

    def records() -> Iterator[Record]:
        try:
            with open_bytes(path) as file:
                for batch in pq.ParquetFile(file).iter_batches(batch_size=1000):
                    yield from (
                        with_class_names(record, features) if features else record for record in batch.to_pylist()
                    )
        except (pa.ArrowException, OSError, IndexError) as error:
            raise unreadable(error) from None

    try:
        features = stored_features(path, options)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise unreadable(error) from None
    form = "Parquet, with the class names of datasets" if features else "Parquet"
    return Table(str(path), lambda: enumerate(records(), 1), form, unit="row", classes=classes_in(features))
