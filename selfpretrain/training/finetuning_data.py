"""Give a finetuning script its splits as a DatasetDict, and tokenize them."""

import logging
from typing import Any

from datasets import DatasetDict

from selfpretrain.data.features import Features, Preprocess, tokenize_split
from selfpretrain.data.soft_targets import soft_target_dataset
from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.training.runs.run import Run

log = logging.getLogger(__name__)


def load_datasets(run: Run, task: TaskData | None = None) -> DatasetDict:
    """Return the splits that the run uses, of `train`, `validation`, `test` and `extra_test`.

    `task` names one task of a multitask run.
    """
    splits = run.finetuning_splits(task or run.data)
    if "test" in splits and not splits["test"].marks["labelled"].any():
        run.warn(f"{splits['test'].source} has no labels, so it is predicted and not scored.", "not_scored")
    if any(split.side_layout for split in splits.values()):
        run.warn("A network reads only the text. The side columns are read by other members of a `fit`.", "unread_key")
    log.info("Rows: %s.", ", ".join(f"{len(split):,} {name}" for name, split in splits.items()))
    return DatasetDict({name: split.dataset for name, split in splits.items()})


def tokenize_datasets(
    run: Run,
    raw_datasets: DatasetDict,
    preprocess: Preprocess,
    tokenizer: Any,
    preprocess_train: Preprocess | None = None,
    task: TaskData | None = None,
) -> DatasetDict:
    """Return `raw_datasets.map(preprocess, batched=True)`, from the package's cache if it is there.

    `preprocess_train` takes the place of `preprocess` on the training split.
    """
    task, settings = task or run.data, run.recipe.finetune
    # Users edit the scripts, so the script's code and its own flags are part of the cache's key.
    lengths = [settings.max_seq_length, settings.doc_stride, settings.windows]
    cache_key = [run.code, settings.extra, task.kind, task.class_ids, task.classes, lengths]

    tokenized_datasets = DatasetDict()
    for name, split in run.finetuning_splits(task).items():
        dataset, is_training = raw_datasets[name], name == "train"
        if not is_training and list(dataset["id"][:]) != split.ids:
            raise InputError(
                f"The script drops or reorders {name} rows, but they are scored against the rows that were read. "
                "To score other rows, change the file or pass --max_eval_samples."
            )
        swap_pairs = is_training and bool(settings.swap_pairs)
        if swap_pairs and len(split.text_layout["text_columns"]) != 2:
            raise InputError(f"swap_pairs needs two text columns, which {split.source} does not have.")
        function = preprocess_train if is_training and preprocess_train else preprocess
        key = [*cache_key, function is preprocess_train]
        workers = settings.preprocessing_num_workers
        tokenized_datasets[name] = tokenize_split(dataset, name, function, tokenizer, key, swap_pairs, workers)
        warn_of_truncation(run, name, Features(split, tokenized_datasets[name]))

    if settings.soft_targets and "train" in tokenized_datasets:
        tokenized_datasets["train"] = soft_target_dataset(settings.soft_targets, task, preprocess_train or preprocess)
    return tokenized_datasets


def warn_of_truncation(run: Run, name: str, features: Features) -> None:
    if share := features.truncated_share:
        total, limit = len(features.split), run.settings.max_seq_length
        message = f"{round(share * total):,} of {total:,} {name} texts ({share:.1%}) are cut to fit {limit} tokens."
        run.warn(message, "cut_texts")
