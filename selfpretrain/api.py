"""`fit` and `predict` from Python. Keyword arguments are the flags of the commands."""

import os
from pathlib import Path
from typing import Any

from selfpretrain.errors import log_to_stderr


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def frame_records(frame: Any) -> list[dict[str, Any]]:
    """A DataFrame's rows as plain Python values, with None for every kind of missing value."""
    cells = frame.astype(object).where(frame.notna(), None)
    return [
        {
            str(name): value.tolist() if hasattr(value, "tolist") else value
            for name, value in zip(frame.columns, row, strict=True)
        }
        for row in cells.itertuples(index=False, name=None)
    ]


def as_flag(value: Any) -> Any:
    """A DataFrame is saved in the cache, so that the run's recipe has a file to name."""
    import json

    from selfpretrain.storage import cached

    if isinstance(value, list | tuple):
        return [as_flag(item) for item in value]
    if not hasattr(value, "itertuples"):
        return os.fspath(value) if is_path(value) else value
    text = "".join(json.dumps(record, default=str) + "\n" for record in frame_records(value))

    def save(folder: Path) -> None:
        (folder / "dataframe.jsonl").write_text(text)

    return str(cached("frames", text, save) / "dataframe.jsonl")


def fit(data: Any, **options: Any) -> dict[str, Any]:
    """Pretrain, finetune and compare on a file, a list of files, a recipe or a DataFrame.

    Returns the contents of summary.json, whose `folder` is a model for `predict`.
    """
    from selfpretrain.fitting.stages import run_fit

    log_to_stderr()
    names = as_flag(data)
    return run_fit(
        names if isinstance(names, list) else [names], {key: as_flag(value) for key, value in options.items()}
    )


def predict(model: Any, data: Any, output: Any = None, all_probabilities: bool = False, **options: Any) -> Any:
    """Label a file, a DataFrame, or a list of texts or of dicts. Returns a DataFrame with the predictions added.

    With `output`, a file is streamed to that file instead, and nothing is returned.
    """
    import pandas as pd

    from selfpretrain.errors import InputError
    from selfpretrain.formats.table import Table
    from selfpretrain.prediction import tables
    from selfpretrain.prediction.system import load_system

    if output is not None:
        if not is_path(data):
            raise InputError("output: only a file is streamed to a file. Save the returned DataFrame instead.")
        return tables.predict_file(os.fspath(model), os.fspath(data), os.fspath(output), options, all_probabilities)
    predictor = load_system(os.fspath(model), all_probabilities)
    reading = tables.reading_options(options, predictor)
    if is_path(data):
        table = tables.open_input(os.fspath(data), reading)
        return pd.DataFrame(tables.predicted_rows(table, tables.input_columns(table, reading, predictor), predictor))
    if not isinstance(data, pd.DataFrame):
        rows = [row if isinstance(row, dict) else {"text": row} for row in data]
        data = pd.DataFrame(
            rows, index=data.index if isinstance(data, pd.Series) else None, columns=None if rows else ["text"]
        )
    records = frame_records(data)
    table = Table("the DataFrame", lambda: enumerate(records, 1), "DataFrame", list(map(str, data.columns)), "row")
    columns = tables.input_columns(table, reading, predictor)
    predicted = list(tables.predicted_rows(table, columns, predictor))
    added = tables.added_names(table, columns, predictor).values()
    return data.assign(**{name: [row[name] for row in predicted] for name in added})
