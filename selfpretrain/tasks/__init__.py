"""The kinds of task: how each one is read from a table, which model head it needs, and how it is scored.

Other code looks a kind up by its name, as in `KINDS["ner"]`, and uses the `TaskKind` that it finds.

    kind.py                  `TaskKind`, the record that every kind fills in. Start here.
    text.py, text_metrics.py Classification, multi-label classification and regression, of single texts or pairs.
    ner.py, ner_metrics.py   Named entity recognition.
    qa.py                    Extractive question answering.
    choice.py                Multiple choice.
    scorer.py                `Scorer`, which scores a model's logits for any kind.
    claims.py                The single answers that `predict --precision` counts.
    tables/                  From a table's columns and cells to examples, and the report on its bad rows.
    metrics/                 What the kinds share: `Scored`, the `evaluate` metrics, calibration and the bootstrap.

Tokenizing examples and turning logits into predictions is the job of each kind's `Decoder`. The decoders are in
`selfpretrain_runtime/kinds/`, because an export needs them too.

Importing this package must stay fast, as `selfpretrain check` does it. So the modules that import `evaluate` or
scikit-learn (text_metrics.py and metrics/offline_metrics.py) are imported here only inside functions.
"""

from selfpretrain.tasks import choice, ner, qa, text
from selfpretrain.tasks.kind import TaskKind

# Unless the user names a file's kind, the kinds that have a `ColumnFinder` are tried on it in this order.
KINDS: dict[str, TaskKind] = {
    kind.name: kind
    for kind in (
        text.CLASSIFICATION,
        text.MULTILABEL,
        text.REGRESSION,
        text.UNLABELLED,
        text.MULTITASK,
        ner.NER,
        choice.CHOICE,
        qa.QA,
    )
}
