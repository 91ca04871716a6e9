"""The data sets, and the settings that `fit` would give each if its steps were fixed instead of its seconds."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path

from selfpretrain.automl.fit_data import settle_data
from selfpretrain.automl.planning import sizing
from selfpretrain.data.corpus.wordnet import glosses_file
from selfpretrain.data.task import TaskData
from selfpretrain.studies.definition import Settings
from selfpretrain.studies.jobs import recipe_of

FILES: dict[str, Settings] = {
    "WordNet": {"test_size": 5000},
    "AG News": {"train_file": "agnews/train.jsonl", "test_file": "agnews/test.jsonl"},
    "Banking77": {"train_file": "banking77/train.csv", "test_file": "banking77/test.csv"},
    "SST-2": {"train_file": "sst2/train.tsv", "test_file": "sst2/dev.tsv"},
    "GoEmotions": {
        "train_file": "goemotions/train.tsv",
        "validation_file": "goemotions/dev.tsv",
        "test_file": "goemotions/test.tsv",
        "text_column_names": "1",
        "label_column_name": "2",
    },
    "Quora": {
        "train_file": "cs224n/quora-train-derived.csv",
        "test_file": "cs224n/quora-dev.csv",
        "text_column_names": ["sentence1", "sentence2"],
        "label_column_name": "is_duplicate",
    },
}
REPLICATED = list(FILES)
FILES |= {
    "SQuAD": {"train_file": "squad/train-subset-v1.1.json", "test_file": "squad/dev-half1-v1.1.json"},
    "WNUT-17": {
        "train_file": "wnut17/wnut17train.conll",
        "validation_file": "wnut17/emerging.dev.conll",
        "test_file": "wnut17/emerging.test.annotated",
    },
    "STS-B": {
        "train_file": "stsb/sts-train.tsv",
        "validation_file": "stsb/sts-dev.tsv",
        "test_file": "stsb/sts-test.tsv",
        "text_column_names": ["6", "7"],
        "label_column_name": "5",
    },
    "MIT restaurant": {"train_file": "mit_restaurant/train.conll", "test_file": "mit_restaurant/test.conll"},
}
FEW_LABELS = {"WordNet": 2000, "AG News": 1000, "Banking77": 770}
PRETRAINING_STEPS, MOST_VALIDATION_ROWS = 2500, 3000
MOST_FINETUNING_TOKENS = 4e6  # in one run
THREE_RATES_UP_TO = 1.5e6  # tokens of one run; a longer one tries two learning rates


def data_flags(folder: Path, name: str) -> Settings:
    """Return the data flags of a set, with its files under `folder`."""
    flags = {key: str(folder / value) if key.endswith("_file") else value for key, value in FILES[name].items()}
    return flags if "train_file" in flags else {"train_file": str(glosses_file()), **flags}


@dataclass
class Problem:
    """A data set with all of its labels or some, and the settings and learning rates to train on it with."""

    name: str
    task: TaskData
    settings: Settings
    labels: int
    rates: list[float]


@functools.cache
def problem(folder: Path, name: str, most_labels: int | None = None) -> Problem:
    """Load a data set, and choose its settings by the rules of `fit`."""
    settings = {f"data.{key}": value for key, value in data_flags(folder, name).items()}
    recipe, task = settle_data([], settings)
    lengths, labels = sizing.text_lengths(task), most_labels or len(task.splits["train"])
    settings["model"] = "tiny"  # else it is read from the pretraining run, and a job's name changes once that exists
    settings |= sizing.choose_for_task(task, labels) | sizing.choose_lengths(lengths, "tiny", task)
    settings["finetune.layer_decay_steps"] = None  # so that runs of any length are finetuned alike
    settings["finetune.max_train_samples"] = most_labels
    settings["finetune.max_eval_samples"] = most_labels or MOST_VALIDATION_ROWS

    most_steps = sizing.MOST_PASSES * len(task.splits["train"]) // settings["pretrain.batch_size"]
    settings |= {"pretrain.max_steps": min(PRETRAINING_STEPS, most_steps), "pretrain.eval_strategy": "no"}
    steps_an_epoch, tokens = math.ceil(labels / settings["finetune.batch_size"]), labels * lengths.mean()
    epochs = max(2, int(min(sizing.wanted_epochs(steps_an_epoch), MOST_FINETUNING_TOKENS / tokens)))
    factors = (0.4, 1, 2) if epochs * tokens <= THREE_RATES_UP_TO else (0.5, 1.4)
    rates = sizing.learning_rates(recipe.finetune.trainer["learning_rate"], factors, epochs * steps_an_epoch)
    return Problem(name, task, settings | {"finetune.num_train_epochs": epochs}, labels, rates)


def rates_from_random(dataset: Problem) -> list[float]:
    """Return the learning rates to try without pretraining."""
    return sizing.rates_from_random(dataset.rates, recipe_of(dataset.settings).finetune)
