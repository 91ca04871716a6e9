"""All that the package needs to know about one kind of task. Each module of this folder fills in a `TaskKind`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from selfpretrain.config.schema import Data, Finetune
from selfpretrain.config.scripts import TaskOrTasks
from selfpretrain.errors import InputError
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.tables.columns import Columns, Layout
from selfpretrain.tasks.tables.labels import Example, Remark
from selfpretrain.tasks.tables.table import Record, Table
from selfpretrain_runtime.kinds.decoder import Decoder, Outputs, Prediction

if TYPE_CHECKING:
    from selfpretrain.tasks.metrics.comparison import Statistic
    from selfpretrain.tasks.scorer import Scorer

Pairs = list[tuple[Any, Any]]  # of a label and its prediction
Tuning = Callable[["Scorer", np.ndarray, list[Example]], dict[str, Any]]  # gives fields of the decoder

# The ends of the stock models' class names
TEXTS, TAGS, CHOICES, ANSWERS = "SequenceClassification", "TokenClassification", "MultipleChoice", "QuestionAnswering"


@dataclass(frozen=True, kw_only=True)
class OwnColumns:
    """How to find the columns of a kind that is more than labelled text."""

    find_text: Callable[[Table, bool], list[str]]  # told whether the user insisted on this kind; empty if not found
    text_count: range
    text_order: str  # for the message that asks for them
    find_label: Callable[[Table, list[str]], list[str]]
    complete: Callable[[Columns, Table, Data, Layout], None]
    # For tables that only their cells give away. Takes the text columns that were asked for, and returns its own.
    claims: Callable[[Table, Data, list[str] | None], list[str]] | None = None


@dataclass(frozen=True, kw_only=True)
class TaskKind:
    name: TaskOrTasks
    title: str
    script: str | None
    keys: tuple[str, ...] = ()  # of the finetuning keys that only some kinds take, those that this one does

    # Reading
    columns: OwnColumns | None = None  # None for whole texts
    example: Callable[[Record, Columns, Remark], Example]
    schema: dict[str, Any]  # the Arrow type of each of an example's fields
    texts: Callable[[Example], list[str]]  # what it gives a pretraining corpus
    shares_passages: bool = False  # its first text is a passage, which many examples ask about
    label_key: str = "label"  # in `check --rows`
    printed: Callable[[Example], Example | None] = lambda example: None  # there, instead of the example's fields
    classes_in: Callable[[Any], list[str]] = lambda label: []
    # From the classes found and those listed, the lists to try as the model's classes
    class_lists: Callable[[list[str], list[str] | None], list[list[str]]] = lambda found, listed: [listed or found]
    fewest_classes: int = 1

    # The model
    head: str
    decoder: type[Decoder]  # how rows become its inputs, and its logits become predictions
    pipeline: str  # the Hub's name for the task
    tokenizer_options: dict[str, Any] = field(default_factory=dict)
    # From the finetuning settings and the training labels, the fields of the decoder of a blend
    decoding: Callable[[Finetune, list[Any]], dict[str, Any]] = lambda settings, labels: {}

    # Scoring. Import from scoring/ inside these functions, as that takes seconds and `check` does not need it.
    metrics: tuple[str, ...]  # the first is the default
    truth: Callable[["Scorer", list[Example]], np.ndarray]  # the labels, with a row for each of a table's
    likelihood: TaskOrTasks = "classification"  # each row of a table is calibrated as a text of that kind would be
    score: Callable[["Scorer", np.ndarray, list[Prediction], list[Example]], Scored]  # takes the table
    score_network: Callable[["Scorer", Outputs], Scored] | None = None  # where one network needs no table
    tuning: Tuning = lambda scorer, logits, examples: {}  # on validation, for any model
    blend_tuning: Tuning = lambda scorer, logits, examples: {}  # and for a blend
    statistic: Callable[[str, Any, Pairs], "Statistic"]  # for the bootstrap; takes the metric and the saved arrays
    # From an example and its row of predictions, the label and the prediction in the form that they are compared in
    compared: Callable[[Example, dict[str, Any]], tuple[Any, Any]] = lambda own, row: (own["label"], row["prediction"])
    has_one_class: bool = False  # so that models can be compared row by row, and ensembled

    # `fit` and `study`
    fit_settings: dict[str, Any] = field(default_factory=dict)
    published_settings: dict[str, Any] = field(default_factory=dict)  # of finetuning, for `--published` and `--hurry`
    # From the training examples, the table that a model which never reads would give for the other examples
    guess: Callable[["Scorer", list[Example], list[Example]], np.ndarray] | None = None
    guessing: str = ""  # that model, in words
    tokens_a_row: int | None = None  # where that does not follow from the size of the text
    mentions: Callable[[Any], set[tuple[Any, ...]]] | None = None  # what a label asserts, each item led by its class
    confused: Callable[[Pairs], Pairs] | None = None  # the pairs of class names for a confusion matrix
    confusion_unit: str = "rows"

    @property
    def whole_texts(self) -> bool:
        """Its head reads a text as one, and not word by word."""
        return self.head in (TEXTS, CHOICES)

    def metric(self, name: str | None, key: str = "data.metric") -> str:
        if name and name not in self.metrics:
            raise InputError(f"{key}: {self.name} is scored by {', '.join(self.metrics)}, not {name}.")
        return name or self.metrics[0]
