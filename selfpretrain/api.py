"""The Python interface: `fit`, `load`, `predict` and `evaluate`. Keyword arguments are the flags of the commands."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfpretrain.errors import InputError, log_to_stderr
from selfpretrain.machine import prepare_for_forks

if TYPE_CHECKING:
    from selfpretrain.inference.model import Model


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def fit(data: Any, **options: Any) -> dict[str, Any]:
    """Train the best model for a file, a list of files, a recipe or a DataFrame, and report whether pretraining helped.

    Returns the contents of summary.json, whose `folder` is a model for `load` and `predict`.
    """
    from selfpretrain.automl.deadline import Deadline

    budget = Deadline()  # before the slow imports, so that they count against the budget
    from selfpretrain.automl.fit import run_fit
    from selfpretrain.automl.frame_files import frame_files

    log_to_stderr()
    prepare_for_forks()
    with frame_files() as frames:
        names = frames.as_flag(data)
        flags = {key: frames.as_flag(value) for key, value in options.items()}
        return run_fit(names if isinstance(names, list) else [names], flags, budget, frames)


def load(model: Any, device: str | None = None, threads: int | None = None, use_cpu: bool = False) -> "Model":
    """Load a fit's folder, a run or a Hub id once, to use it many times and from any thread or forked process.

    `device` is cpu, cuda or mps, and by default the machine's GPU, if it has one and the network gains from it.
    """
    from selfpretrain.inference.model import Model
    from selfpretrain.models.placement import Placement

    return Model(os.fspath(model), Placement.pop_from({"device": device, "threads": threads, "use_cpu": use_cpu}))


def placement_in(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that `load` takes."""
    return {key: options[key] for key in ("device", "threads", "use_cpu") if key in options}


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
    from selfpretrain.inference.tables import predict_file

    if output is None:
        loaded = load(model, **{key: options.pop(key) for key in placement_in(options)})
        return loaded.predict(Path(data) if is_path(data) else data, all_probabilities, min_probability, **options)
    if not is_path(data):
        raise InputError("output: only a file is streamed to a file. Save the returned DataFrame instead.")
    prepare_for_forks()
    model, data, output = map(os.fspath, (model, data, output))
    options |= {"all_probabilities": all_probabilities, "min_probability": min_probability}
    return predict_file(model, data, output, options)


def evaluate(model: Any, data: Any, output_dir: Any = None, **options: Any) -> dict[str, Any]:
    """Score a model on a labelled file or DataFrame, and return what the command writes to result.json.

    With `output_dir`, that file and report.html are written there too.
    """
    from selfpretrain.automl.frame_files import frame_files
    from selfpretrain.inference.evaluation import evaluate_file

    if not is_path(model):
        raise InputError("evaluate takes a model's folder or Hub id, where it finds which rows that was trained on.")
    if not is_path(data) and not hasattr(data, "itertuples"):
        raise InputError(f"evaluate takes a file or a DataFrame with labels, and not a {type(data).__name__}.")
    prepare_for_forks()
    with frame_files() as frames:
        model, name, output_dir = frames.as_flag([model, data, output_dir])
        flags = {key: frames.as_flag(value) for key, value in options.items()}
        result, _ = evaluate_file(model, name, output_dir, flags, has_default_folder=False)
    return result
