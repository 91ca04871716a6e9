"""Read a task's data, cut it into splits, and prepare it for training. Start at `task.load_task`.

A file passes through these modules, in this order:

    readers/        A file of any format becomes a `Table` of records. Start at `readers/opening.py`.
    sources.py      Finds each split's files or Hub split, and chooses their text and label columns.
    examples.py     Turns each record into an example, or skips it as a bad row.
    store.py        Caches the examples as Arrow, with a few hashes (the "marks") for each row.
    splitting.py    Cuts off validation and test rows, and keeps their text out of training.
    splits.py       `Split`, which is a selection of cached rows.
    task.py         `TaskData`, which is what a run gets: splits, classes and the pretraining corpus.
    vocabulary.py   Trains a tokenizer on the corpus.
    corpus/         Turns the corpus into sequences of tokens, for pretraining.
    features.py     Turns a split into model inputs, for finetuning. `soft_targets.py` adds a teacher's outputs.

**Bad rows are refused in `examples.read_examples`.** A reader yields a `BadRow` for a line that it cannot parse, and a
kind of task raises one for an unusable text or label. That one function catches both, reports the line, and stops the
command if there are too many. To find the check behind a message, search for the words that follow "skipped,".

The other modules serve those steps:

    copies.py, near_copies.py, pieces.py    Find rows that repeat each other, and so must stay in one split.
    label_history.py, label_leakage.py      Notice conflicting labels, renamed classes, and a text that is the label.
    table_edits.py                          Joins test labels from another file, and leaves documents out.
    classes.py                              Matches a file's labels to a model's classes.
    seen_texts.py                           Records which texts a run was trained on.
    inspection.py                           Prints what `selfpretrain check` shows.
"""
