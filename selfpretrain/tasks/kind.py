"""`TaskKind`: everything that the package needs to know about one kind of task.

Two words recur in this folder:

- An *example* is one row of a file after reading: a dict with the fields of `TaskKind.schema`. Its `label` is None if
  the row has none.
- A *logit table*, or table of logits, is a 2-D array with the logits of many examples. A text takes one row of it,
  a tagged sentence one row for each word, a multiple-choice question one row for each choice, and a passage one row for
  "no answer" and one for each word. Every model gives its logits in this form, so that an ensemble can add them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from selfpretrain.config.schema import Data, Finetune
from selfpretrain.config.scripts import TaskOrTasks
from selfpretrain.errors import InputError
from selfpretrain.tasks.metrics.comparison import Statistic
from selfpretrain.tasks.metrics.scored_split import Scored
from selfpretrain.tasks.tables.columns import Columns, Layout
from selfpretrain.tasks.tables.labels import Example, Remark
from selfpretrain.tasks.tables.table import Record, Table
from selfpretrain_runtime.kinds.decoder import Decoder, Outputs, Prediction

if TYPE_CHECKING:
    from selfpretrain.tasks.scorer import Scorer

Pairs = list[tuple[Any, Any]]  # (label, prediction) for each labelled example
# Takes a validation split's logit table and examples. Returns the best values for some fields of the decoder.
Tuning = Callable[["Scorer", np.ndarray, list[Example]], dict[str, Any]]

# The model heads, named as in transformers' AutoModelFor... classes
TEXTS, TAGS, CHOICES, ANSWERS = "SequenceClassification", "TokenClassification", "MultipleChoice", "QuestionAnswering"


def label_and_prediction(example: Example, prediction: Prediction) -> tuple[Any, Any]:
    return example["label"], prediction["prediction"]


@dataclass(frozen=True, kw_only=True)
class ColumnFinder:
    """How to recognise the tables of a kind that has more structure than a text and a label."""

    # Returns the text columns, or [] if the table is not of this kind. The flag says that the user asked for the kind.
    find_text: Callable[[Table, bool], list[str]]
    text_count: range  # how many text columns the kind accepts
    text_order: str  # what those columns are, for the error message that asks for them
    find_label: Callable[[Table, list[str]], list[str]]  # takes the text columns
    complete: Callable[[Columns, Table, Data, Layout], None]  # fills in the kind's other fields of `Columns`
    # Like `find_text`, for tables whose cells show their kind where their column names do not. Takes the text columns
    # that the user named, if any.
    find_text_by_cells: Callable[[Table, Data, list[str] | None], list[str]] | None = None


@dataclass(frozen=True, kw_only=True)
class TaskKind:
    """One kind of task. Code outside this folder uses these fields, so that it need not branch on a kind's name."""

    name: TaskOrTasks  # a `Kind`, or `multitask`
    title: str  # for reports
    script: str | None  # the NAME of the run_NAME.py that finetunes it; None for unlabelled text
    keys: tuple[str, ...] = ()  # the finetuning keys that this kind accepts and some other kinds refuse

    # --- Reading a table
    columns: ColumnFinder | None = None  # None for plain texts and pairs, which text.py finds
    example: Callable[[Record, Columns, Remark], Example]  # converts one row, or raises `BadRow`
    schema: dict[str, Any]  # the Arrow type of each field of an example
    texts: Callable[[Example], list[str]]  # the texts that an example adds to a pretraining corpus
    shares_passages: bool = False  # the first of those texts is a passage, which many examples ask about
    label_key: str = "label"  # what `check --rows` calls the label
    printed: Callable[[Example], Example | None] = lambda example: None  # what it prints, if not the example's fields
    classes_in: Callable[[Any], list[str]] = lambda label: []  # the class names that occur in one label
    # Takes the classes found in the files and those that the user listed. Returns the lists to try, in turn, as the
    # model's classes.
    class_lists: Callable[[list[str], list[str] | None], list[list[str]]] = lambda found, listed: [listed or found]
    fewest_classes: int = 1  # that training needs

    # --- The model
    head: str  # TEXTS, TAGS, CHOICES or ANSWERS
    decoder: type[Decoder]  # tokenizes examples, and turns logits into predictions
    pipeline: str  # the Hub's `pipeline_tag`
    tokenizer_options: dict[str, Any] = field(default_factory=dict)  # for `AutoTokenizer.from_pretrained`
    # Takes the finetuning settings and the training labels. Returns the fields of an ensemble's decoder.
    decoding: Callable[[Finetune, list[Any]], dict[str, Any]] = lambda settings, labels: {}

    # --- Scoring. Call these through `Scorer`.
    metrics: tuple[str, ...]  # those that may pick the best checkpoint; the first is the default
    truth: Callable[["Scorer", list[Example]], np.ndarray]  # the targets, one for each row of the logit table
    likelihood: TaskOrTasks = "classification"  # the kind whose loss calibrates each row of the logit table
    score: Callable[["Scorer", np.ndarray, list[Prediction], list[Example]], Scored]  # takes the logit table
    # Replaces `score` for a network outside an ensemble, if that answers in tokens where the logit table has words.
    score_network: Callable[["Scorer", Outputs], Scored] | None = None
    tuning: Tuning = lambda scorer, logits, examples: {}  # applied to every model, such as a multi-label threshold
    blend_tuning: Tuning = lambda scorer, logits, examples: {}  # applied after that, to ensembles only
    # Takes a metric's name, `Scored.arrays` and the pairs. Returns that metric as a function for the bootstrap.
    statistic: Callable[[str, Any, Pairs], Statistic]
    # Takes an example and its prediction. Returns its entry of `Pairs`, with both in the same form.
    compared: Callable[[Example, Prediction], tuple[Any, Any]] = label_and_prediction
    has_one_class: bool = False  # each example has exactly one right class or choice

    # --- For `fit`, `study` and their reports
    fit_settings: dict[str, Any] = field(default_factory=dict)  # recipe keys for the networks that `fit` pretrains
    published_settings: dict[str, Any] = field(default_factory=dict)  # finetuning keys for `fit --published`, `--hurry`
    # The baseline that ignores the text. Takes the training examples and some others, and returns their logit table.
    guess: Callable[["Scorer", list[Example], list[Example]], np.ndarray] | None = None
    guessing: str = ""  # that baseline, in words
    tokens_a_row: int | None = None  # for a study's cost: an example's typical tokens, if some text is read repeatedly
    # For scores by class: a label's classes or entities, each as a tuple that starts with the name of its class.
    mentions: Callable[[Any], set[tuple[Any, ...]]] | None = None
    confused: Callable[[Pairs], Pairs] | None = None  # gives (true class, predicted class) for a confusion matrix
    confusion_unit: str = "rows"  # what that matrix counts

    @property
    def whole_texts(self) -> bool:
        """Whether the head gives logits for a text as a whole, and not for each of its tokens."""
        return self.head in (TEXTS, CHOICES)

    def metric(self, name: str | None, key: str = "data.metric") -> str:
        """Return the named metric, or the default. `key` is the setting to blame if the kind has no such metric."""
        if name and name not in self.metrics:
            raise InputError(f"{key}: {self.name} is scored by {', '.join(self.metrics)}, not {name}.")
        return name or self.metrics[0]
