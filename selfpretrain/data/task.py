"""`TaskData`, which holds a task's splits, classes and pretraining corpus, and `load_task`, which builds it."""

import dataclasses
import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind, TaskOrTasks
from selfpretrain.data.classes import class_ids_for
from selfpretrain.data.copies import mark_all_copies
from selfpretrain.data.sources import TEST_SPLITS, find_sources
from selfpretrain.data.splits import Split
from selfpretrain.data.splitting import cut_splits, without_held_out
from selfpretrain.data.store import NO_TEXT, Stored, store
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables.labels import in_order, lookalikes
from selfpretrain.tasks.tables.table import Report
from selfpretrain_runtime.kinds.texts import EVEN_CUT

log = logging.getLogger(__name__)


@dataclass
class TaskData:
    """All the data of a run, as `load_task` returns it.

    `cut` is the decision threshold of a multilabel task: a label is predicted when its probability is above it. It
    starts at 0.5, and finetuning replaces it with the value that is best on validation, or with that of a checkpoint.
    """

    kind: TaskOrTasks
    splits: dict[str, Split]  # train, validation, test and extra_test, if they have rows; "TASK/train" in multitask
    corpus: list[Split]  # all the text that vocabulary training and pretraining may see; the train split is first
    found_classes: list[str]  # the labels that occur in the first source, as they are written there
    reports: list[Report]  # how each file was read
    classes: list[str] = field(default_factory=list)  # the model's class names, in the order of their ids
    class_ids: dict[str, int] = field(default_factory=dict)  # the id of each label, as it is written in the files
    metric: str | None = None
    tasks: dict[str, "TaskData"] = field(default_factory=dict)  # the tasks of a multitask run, by name
    cut: float = EVEN_CUT
    scorable: bool = True  # false when a checkpoint's classes are not those of the files, so it can only predict
    ignores_task: bool = False  # true for a pretraining run whose model is to serve every task
    used_columns: dict[str, list[str] | None] = field(default_factory=dict)  # see `Reading.used_columns`

    @property
    def is_paired(self) -> bool:
        """Whether finetuning will show the model two segments at once."""
        splits = list(self.splits.values()) or self.corpus
        has_two = any(len(next(split.subset(1, seed=0).texts())) > 1 for split in splits if len(split))
        return not self.ignores_task and (has_two or KINDS[self.kind].shares_passages)

    @property
    def is_cased(self) -> bool:
        """Whether the labels show that letter case carries meaning."""
        return any(split.stored.is_cased for split in self.of_role("train"))

    def left_out(self, name: str) -> Split:
        """Return the labelled rows that `unseen_only` removed from a split that has a file of its own."""
        split = self.splits[name]
        rows = np.setdiff1d(np.flatnonzero(split.stored.marks["labelled"]), split.rows)
        was_cut_from_train = split.stored is self.splits["train"].stored
        return Split(split.stored, rows[:0] if was_cut_from_train else rows)

    def late_repeats(self) -> int:
        """Return how many late rows `--time` has left out, as they repeat an earlier row or share its group."""
        stored = self.splits["train"].stored
        kept = sum(len(split) for split in self.splits.values() if split.stored is stored)
        unused = int(stored.marks["labelled"].sum()) - len(stored.reading.overruled) - kept
        return unused if "time" in stored.reading.layout else 0

    def of_role(self, name: str) -> list[Split]:
        """Return the splits of that name, such as "train": at most one, or one for each task of a multitask run."""
        return [split for full_name, split in self.splits.items() if full_name.rpartition("/")[2] == name]

    def skipped_test_rows(self) -> dict[str, int]:
        """Return how many bad rows were skipped in each test split that has a file of its own.

        Our score leaves those rows out, whereas a published score may count them.
        """
        trained_on = [split.stored for split in self.of_role("train")]
        skipped = {
            name: sum(report.skipped for report in split.stored.reading.reports)
            for name, split in self.splits.items()
            if name.rpartition("/")[2] in TEST_SPLITS and all(split.stored is not other for other in trained_on)
        }
        return {name: count for name, count in skipped.items() if count}

    def finetuning_rows(self, name: str, recipe: Recipe) -> Split:
        """Return the rows of a split that finetuning uses: all of a test split, and the labelled rows of the others.

        `max_train_samples` limits validation too, unless `max_eval_samples` or `fit.validation_rows` does.
        """
        split, settings = self.splits[name], recipe.finetune
        if name in TEST_SPLITS:
            return split
        labelled = split.where(split.marks["labelled"])
        if not len(labelled):
            raise InputError(f"{split.source}: the {name} split has no labels.")
        most = (settings.max_eval_samples or recipe.fit.validation_rows) if name == "validation" else None
        return labelled.subset(most or settings.max_train_samples, recipe.data.split_seed)

    def adopt_classes(self, classes: list[str]) -> bool:
        """Use a list of classes if the files' labels are its names or its ids, and return whether they are."""
        ids = class_ids_for(classes, self.found_classes)
        matched_ids = {ids[name] for name in self.found_classes if name in ids}
        if len(matched_ids) < len(self.found_classes):
            return False
        self.classes, self.class_ids = classes, ids
        return True


def limit_corpus(corpus: list[Split], options: Data, quiet: bool) -> list[Split]:
    """Sample the corpus down to `max_corpus_mb`, taking the same share of each part.

    The sample is drawn in the same order as that of `max_train_samples`, so it holds the rows that are finetuned on.
    """
    if not options.max_corpus_mb:
        return corpus
    megabytes = sum(int(split.sizes().sum()) for split in corpus) / 1e6
    if megabytes <= options.max_corpus_mb:
        return corpus
    if not quiet:
        log.info(
            "max_corpus_mb keeps about %.3g of the %.3g MB of text to pretrain on.", options.max_corpus_mb, megabytes
        )
    share = options.max_corpus_mb / megabytes
    return [split.subset(max(1, int(share * len(split))), options.split_seed) for split in corpus]


def store_sources(options: Data, labels: str, layout: dict[str, Any]) -> dict[str, Stored]:
    """Read and cache the source of each split. Later sources are read with the kind and the columns of the first."""
    stored: dict[str, Stored] = {}
    kind = options.kind
    for name, source in find_sources(options).items():
        if name == "unlabeled":
            stored[name] = store(source, options, kind=None, labels="unused", layout=layout)
        else:
            need = "optional" if name in TEST_SPLITS and labels == "required" else labels
            stored[name] = store(source, options, kind, need, layout)
        kind, layout = kind or stored[name].kind, layout or stored[name].reading.layout
    return stored


def load_task(
    options: Data, labels: str, kind: Kind | None = None, quiet: bool = False, layout: dict[str, Any] | None = None
) -> TaskData:
    """Read the data that a recipe names, cut its splits, and collect the text that may be pretrained on.

    `labels` says whether the training rows need labels: "required", "optional" or "unused". `kind` applies where the
    recipe names none. `layout` holds the columns that a saved model was trained on, if they are to be read again.
    """
    if options.tasks:
        return load_tasks(options, labels)

    # 1. Read every source.
    options = dataclasses.replace(options, kind=options.kind or kind)
    stored = store_sources(options, labels, layout or {})
    reports = [report for part in stored.values() for report in part.reading.reports]
    if not quiet:
        for report in reports:
            report.log()

    # 2. Cut the splits.
    if options.group_near_copies:
        mark_all_copies(stored)
    splits, unlabelled = cut_splits(stored, options)

    # 3. The corpus is the training split, and all unlabelled text that repeats no held-out row.
    if "unlabeled" in stored:
        unlabelled.append(Split.whole(stored["unlabeled"]))
    unlabelled = [split.where(split.marks["plain"] != NO_TEXT) for split in unlabelled]
    held_out = [split for name, split in splits.items() if name != "train"]
    corpus = [splits["train"]] if "train" in splits else []
    corpus = [split.where(split.marks["plain"] != NO_TEXT) for split in corpus]
    corpus += [kept for split in unlabelled if len(kept := without_held_out(split, held_out))]
    if (extra_rows := sum(map(len, corpus[1:]))) and not quiet:
        log.info("%s rows with no label are text for pretraining.", f"{extra_rows:,}")
    corpus = limit_corpus(corpus, options, quiet)

    # 4. Number the classes.
    first = next(iter(stored.values()))
    kind = options.kind or first.kind
    task = TaskData(kind, splits, corpus, in_order(first.reading.classes), reports, metric=options.metric)
    task.used_columns = {file: used for part in stored.values() for file, used in part.reading.used_columns.items()}
    class_lists = KINDS[kind].class_lists(task.found_classes, options.labels or first.reading.class_order)
    if not any(map(task.adopt_classes, class_lists)):  # adopts the first list that fits
        unknown = [name for name in task.found_classes if name not in (options.labels or [])]
        raise InputError(f"labels: {reports[0].source} also has {', '.join(unknown[:10])}.")
    return task


def load_tasks(options: Data, labels: str) -> TaskData:
    """Load the tasks of a multitask run. Its corpus is the text of those in `corpora`, and any unlabelled text."""
    tasks = {str(entry.name): load_task(entry, labels) for entry in options.tasks or []}
    if unknown := set(options.corpora or []) - set(tasks):
        raise InputError(f"corpora: {unknown.pop()} is not one of the tasks ({', '.join(tasks)}).")
    splits = {f"{prefix}/{name}": split for prefix, task in tasks.items() for name, split in task.splits.items()}
    reports = [report for task in tasks.values() for report in task.reports]
    together = TaskData("multitask", splits, corpus=[], found_classes=[], reports=reports, tasks=tasks)
    in_corpus = [task for name, task in tasks.items() if name in (options.corpora or tasks) and task.corpus]
    rows_each = min(len(task.corpus[0]) for task in in_corpus) if options.equal_corpora and in_corpus else None
    for task in in_corpus:
        together.corpus += [task.corpus[0].subset(rows_each, options.split_seed)] if rows_each else task.corpus
    if options.unlabeled_file:
        unlabelled = load_task(dataclasses.replace(options, tasks=None), "unused").corpus
        held_out = [split for name in ("validation", *TEST_SPLITS) for split in together.of_role(name)]
        together.corpus += [without_held_out(split, held_out) for split in unlabelled]
    together.corpus = limit_corpus(together.corpus, options, quiet=False)
    return together


def check_classes(task: TaskData) -> None:
    """Refuse labels that nothing can be learnt from, and warn of classes that only held-out rows have.

    No model can predict such a class, so its rows count as errors.
    """
    train = task.splits.get("train")
    if task.kind == "regression" and train and len(train) > 1 and len(set(train.labels)) == 1:
        raise InputError(f"{train.source}: all its training rows have the same label, so there is nothing to learn.")
    for remark in lookalikes(task.found_classes):
        log.warning("%s: %s", task.reports[0].source, remark)
    for split_name, split in task.splits.items():
        counts, source = split.stored.reading.classes, split.source
        if new := in_order(set(counts) - set(task.class_ids)):
            listed = ", ".join(new[:10]) + (", ..." if len(new) > 10 else "")
            if sum(counts[name] for name in new) > counts.total() / 2:
                raise InputError(
                    f"{source}: most of its labels ({listed}) are not among {', '.join(task.classes[:10])}."
                )
            log.warning(
                "%s: the %s split has classes that training lacks, and they count as errors: %s",
                source,
                split_name,
                listed,
            )


def labels_needed(recipe: Recipe, stage: str) -> str:
    """Return the `labels` argument of `load_task` for a stage, which is "pretrain" or "finetune".

    Pretraining needs labels only to cut the same stratified splits that finetuning will cut.
    """
    is_stratified = recipe.data.stratify and recipe.data.kind not in (None, "text")
    return "required" if stage == "finetune" or is_stratified else "unused"
