"""`fit`, `load` and `predict` from Python. Keyword arguments are the flags of the commands."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfpretrain.errors import InputError, log_to_stderr
from selfpretrain.fitting.deadline import Deadline
from selfpretrain.machine import prepare_for_forks

if TYPE_CHECKING:
    from selfpretrain.prediction.model import Model


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def as_flag(value: Any) -> Any:
    """A DataFrame is saved in the cache, so that the run's recipe has a file to name."""
    import json

    from selfpretrain.formats.frames import frame_records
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
    budget = Deadline()
    from selfpretrain.commands.fit import run_fit

    log_to_stderr()
    prepare_for_forks()
    names = as_flag(data)
    flags = {key: as_flag(value) for key, value in options.items()}
    return run_fit(names if isinstance(names, list) else [names], flags, budget)


def load(model: Any) -> "Model":
    """Read a fit's folder, a run or a Hub id once, to use it many times and from any thread or forked process."""
    from selfpretrain.prediction.model import Model

    return Model(os.fspath(model))


def predict(
    model: Any,
    data: Any,
    output: Any = None,
    all_probabilities: bool = False,
    min_probability: float | None = None,
    **options: Any,
) -> Any:
    """Label a file, a DataFrame, or a list of texts or of dicts. Returns a DataFrame with the predictions added.

    With `output`, a file is streamed to that file instead, and nothing is returned.
    """
    from selfpretrain.prediction.tables import predict_file

    if output is None:
        return load(model).predict(Path(data) if is_path(data) else data, all_probabilities, min_probability, **options)
    if not is_path(data):
        raise InputError("output: only a file is streamed to a file. Save the returned DataFrame instead.")
    prepare_for_forks()
    model, data, output = map(os.fspath, (model, data, output))
    options |= {"all_probabilities": all_probabilities, "min_probability": min_probability}
    return predict_file(model, data, output, options)
