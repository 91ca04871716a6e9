"""A task's data: its splits, classes and unlabelled text."""

import dataclasses
import hashlib
import logging
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind, TaskOrTasks
from selfpretrain.data.classes import class_ids_for
from selfpretrain.data.copies import case_matters, has_copy_among, mark_copies, tell_cases_apart, wording_hash
from selfpretrain.data.pieces import MANY, group_with_wholes
from selfpretrain.data.sources import TEST_ROLES, find_sources
from selfpretrain.data.splits import SIDES, cut, cut_as_before, find_groups, rows_wanted, spread_order
from selfpretrain.data.store import Stored, store
from selfpretrain.errors import InputError
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables.labels import Example, in_order, lookalikes
from selfpretrain.tasks.tables.table import Report
from selfpretrain_runtime.kinds.marks import learn_marks
from selfpretrain_runtime.kinds.texts import EVEN_CUT

log = logging.getLogger(__name__)

COMPARED_AT_ONCE = 100_000  # rows of a file, so that memory does not grow with unlabelled text
FEWEST_NEW_ROWS = 30


@dataclass
class Split:
    stored: Stored
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def source(self) -> str:
        return self.stored.reading.reports[0].source

    @property
    def text_layout(self) -> dict[str, Any]:
        """Where the text was, and how the labels were written."""
        layout = self.stored.reading.layout
        kept = ("text_columns", "columns", "header", "spans", "word_rules", "label_column", "label_type")
        return {key: layout[key] for key in kept if key in layout}

    @cached_property
    def input_format(self) -> dict[str, Any]:
        """All that a model which learnt from these labelled rows keeps of them, to read new ones alike."""
        is_tagged = KINDS[self.stored.kind].head == "TokenClassification"
        return self.text_layout | ({"marks": learn_marks(self.examples())} if is_tagged else {})

    @property
    def marks(self) -> np.ndarray:
        return self.stored.marks[self.rows]

    @cached_property
    def dataset(self) -> Any:
        """The examples, memory-mapped."""
        import datasets

        whole = datasets.Dataset.from_file(str(self.stored.folder / "examples.arrow"))
        return whole.select(self.rows, keep_in_memory=True, new_fingerprint=self.fingerprint(labels=True)[:32])

    @property
    def ids(self) -> list[str]:
        return list(self.dataset["id"][:])

    @cached_property
    def labels(self) -> list[Any]:
        return list(self.dataset["label"][:])

    def examples(self) -> Iterator[Example]:
        return self.stored.examples(self.rows)

    def texts(self) -> Iterator[list[str]]:
        """Rows for a corpus. A passage counts once, however many questions it has, and each question is a row."""
        rows = (KINDS[self.stored.kind].texts(example) for example in self.examples())
        if not KINDS[self.stored.kind].shares_passages:
            yield from rows
            return
        firsts = set(np.unique(self.marks["repeat"], return_index=True)[1].tolist())
        for place, (context, question) in enumerate(rows):
            yield from [[context], [question]] if place in firsts else [[question]]

    def sizes(self) -> np.ndarray:
        """The bytes of text in each corpus row."""
        return np.fromiter((sum(len(text.encode()) for text in row) for row in self.texts()), np.int64)

    def fingerprint(self, labels: bool) -> str:
        columns = ("text", "label") if labels else ("text",)
        return hashlib.sha256(b"".join(self.stored.marks[name][self.rows].tobytes() for name in columns)).hexdigest()

    def where(self, is_wanted: np.ndarray) -> "Split":
        return Split(self.stored, self.rows[is_wanted])

    def is_among(self, hashes: np.ndarray) -> np.ndarray:
        """For each row. Another question on a passage is another row."""
        marks = self.marks
        whole, cased, first, last = (np.isin(marks[name], hashes) for name in ("repeat", "cased", "first", "last"))
        return first & last if KINDS[self.stored.kind].shares_passages else whole | cased

    @property
    def groups(self) -> np.ndarray:
        """A number for each row. Repeats, near copies and the rows of one `--group` share theirs."""
        return find_groups(self.marks)

    def wordings(self) -> np.ndarray:
        return np.array([wording_hash(self.stored.kind, example) for example in self.examples()], np.uint64)

    def has_copy_in(self, other: "Split") -> np.ndarray:
        if other.stored is self.stored:
            return np.isin(self.marks["copy"], other.marks["copy"]) & (self.marks["copy"] != 0)
        parts = np.split(self.rows, range(COMPARED_AT_ONCE, len(self), COMPARED_AT_ONCE))
        return np.concatenate([has_copy_among(self.stored, rows, other.stored, other.rows) for rows in parts])

    def without_copies(self, is_copy: np.ndarray) -> "Split":
        """Where nearly every row is a copy, that is what the data is like, and the few others could show nothing."""
        return self.where(~is_copy) if np.sum(~is_copy) >= FEWEST_NEW_ROWS else self

    def subset(self, most: int | None, seed: int) -> "Split":
        """A seeded sample in which the classes keep their shares, and each has a row if there is room."""
        if most is None or most >= len(self):
            return self
        order = spread_order(self.marks["stratum"], np.random.default_rng([seed, 2]), rare_first=True)
        return Split(self.stored, np.sort(self.rows[order[:most]]))


@dataclass
class TaskData:
    kind: TaskOrTasks
    splits: dict[str, Split]  # those of train, validation, test and extra_test that have rows
    corpus: list[Split]  # all that a vocabulary and pretraining may see
    found_classes: list[str]
    reports: list[Report]
    classes: list[str] = field(default_factory=list)  # by id
    class_ids: dict[str, int] = field(default_factory=dict)  # by the name in the files
    metric: str | None = None
    tasks: dict[str, "TaskData"] = field(default_factory=dict)  # of a multitask run, whose splits are named task/role
    cut: float = EVEN_CUT  # the probability above which one of several labels is given
    scorable: bool = True  # false when a checkpoint only predicts, in classes that are not the files'
    ignores_task: bool = False  # true for a pretraining run that is to serve every task
    used_columns: dict[str, list[str] | None] = field(default_factory=dict)  # as `Reading` has them

    @property
    def is_paired(self) -> bool:
        """Whether finetuning will show the model two segments at once."""
        splits = [split for split in [*self.splits.values()] or self.corpus if len(split)]
        has_two = any(len(next(split.subset(1, 0).texts())) > 1 for split in splits)
        return not self.ignores_task and (has_two or KINDS[self.kind].shares_passages)

    @property
    def is_cased(self) -> bool:
        """Whether the labels show that letter case carries meaning."""
        return any(split.stored.is_cased for split in self.of_role("train"))

    def left_out(self, role: str) -> Split:
        """The labelled rows of a supplied file that `unseen_only` took out of its split."""
        split = self.splits[role]
        rows = np.setdiff1d(np.flatnonzero(split.stored.marks["labelled"]), split.rows)
        return Split(split.stored, rows[:0] if split.stored is self.splits["train"].stored else rows)

    def of_role(self, role: str) -> list[Split]:
        return [split for name, split in self.splits.items() if name.rpartition("/")[2] == role]

    def skipped_test_rows(self) -> dict[str, int]:
        """By split, the unusable rows of test files. A score leaves them out, where a published one may not."""
        trained_on = [split.stored for split in self.of_role("train")]
        skipped = {
            name: sum(report.skipped for report in split.stored.reading.reports)
            for name, split in self.splits.items()
            if name.rpartition("/")[2] in TEST_ROLES and all(split.stored is not other for other in trained_on)
        }
        return {name: count for name, count in skipped.items() if count}

    def finetuning_rows(self, role: str, recipe: Recipe) -> Split:
        """The test split whole; of the others the labelled rows, with validation no larger than a limited train."""
        split, settings = self.splits[role], recipe.finetune
        if role in TEST_ROLES:
            return split
        labelled = Split(split.stored, split.rows[split.marks["labelled"]])
        if not len(labelled):
            raise InputError(f"{split.source}: the {role} split has no labels.")
        most = (settings.max_eval_samples or recipe.fit.validation_rows) if role == "validation" else None
        return labelled.subset(most or settings.max_train_samples, recipe.data.split_seed)

    def adopt_classes(self, classes: list[str]) -> bool:
        """Take over a list of classes if the files' labels are its names, or else its ids."""
        ids = class_ids_for(classes, self.found_classes)
        places = {ids[name] for name in self.found_classes if name in ids}
        if len(places) < len(self.found_classes):
            return False
        self.classes, self.class_ids = classes, ids
        return True


def hashes_of(splits: list[Split]) -> np.ndarray:
    """Of whole rows, and of either half of a pair."""
    columns = [split.marks[name] for split in splits for name in ("repeat", "first", "last")]
    return np.unique(np.concatenate([np.zeros(0, np.uint64), *columns]))


def learnt_hashes(splits: list[Split]) -> np.ndarray:
    """Return what a model keeps of its labelled rows, to know them again under other numbers too."""
    wordings = [split.wordings() for split in splits if split.marks["copy"].any() and not split.stored.is_cased]
    return np.unique(np.concatenate([hashes_of(splits), *wordings]))


def read_sides(options: Data) -> dict[str, np.ndarray]:
    try:
        return dict(np.load(options.sides_file)) if options.sides_file else {}
    except (OSError, ValueError, zipfile.BadZipFile):
        raise InputError(f"sides_file: {options.sides_file} is missing, or is not a fit's {SIDES}.") from None


def leave_out_repeats(splits: dict[str, Split], sides: dict[str, np.ndarray]) -> None:
    """Files that the user supplies may repeat each other's rows. A model would be scored on those for its memory."""
    learnt = hashes_of([splits["train"].where(splits["train"].marks["labelled"])])
    if test := splits.get("test"):
        splits["test"] = test.where(~test.is_among(np.union1d(learnt, sides.get("train", learnt))))
        if not splits["test"]:
            raise InputError(f"{test.source}: all its rows are also trained or pretrained on. Give other rows.")
    if validation := splits.pop("validation", None):
        taken = np.union1d(learnt, hashes_of([test] if test else []))
        if rest := validation.where(~validation.is_among(taken)):
            splits["validation"] = rest


def leave_out_near_copies(splits: dict[str, Split]) -> None:
    """A supplied file that is full of near copies of training rows was cut from the same copies.

    A few are just how people write. Of those, only the rows go that differ by numbers, case or punctuation alone.
    """
    train = splits["train"].where(splits["train"].marks["labelled"])
    for role in splits.keys() & {"validation", "test"}:
        if (is_copy := splits[role].has_copy_in(train)).mean() < MANY:
            is_copy = np.isin(splits[role].wordings(), learnt_hashes([train]))
        splits[role] = splits[role].without_copies(is_copy)


def find_copies(stored: dict[str, Stored]) -> None:
    is_cased = "train" in stored and case_matters(stored["train"].marks)
    for part in stored.values():
        if is_cased:
            part.is_cased = True
            tell_cases_apart(part.marks)
        mark_copies(part)


def cut_splits(stored: dict[str, Stored], options: Data) -> tuple[dict[str, Split], list[Split]]:
    """Return the splits, and the training rows that have no label."""
    splits = {role: Split(part, np.arange(len(part.marks))) for role, part in stored.items() if role != "unlabeled"}
    if "train" not in stored:
        return splits, []
    train, sides, stratify = stored["train"], read_sides(options), bool(options.stratify)
    if options.group_pieces:
        group_with_wholes(train)
    if options.unseen_only:
        leave_out_repeats(splits, sides)
    if options.unseen_only and options.group_near_copies:
        leave_out_near_copies(splits)
    has_label = train.marks["labelled"] if train.marks["labelled"].any() else np.ones(len(train.marks), bool)
    rows = np.setdiff1d(np.flatnonzero(has_label), np.array(train.reading.overruled, int))
    sizes = {"test": options.test_size, "validation": options.validation_size}
    roles = [role for role in sizes if role not in splits and (sizes[role] is not None or role == "validation")]
    wanted = {role: rows_wanted(sizes[role], len(rows), f"{role}_size") for role in roles}
    as_before = cut_as_before(train.marks, rows, wanted, sides, options.split_seed, stratify) if sides else {}
    for role in roles:
        seed = [options.split_seed, list(sizes).index(role)]
        held = as_before[role] if sides else cut(train.marks, rows, wanted[role], seed, stratify)[1]
        rows, splits[role] = np.setdiff1d(rows, held), Split(train, held)
    if options.half:
        halves = cut(train.marks, rows, len(rows) // 2, [options.split_seed, 3], stratify)
        rows = halves[options.half == "b"]
    splits["train"] = Split(train, rows)
    ordered = {role: splits[role] for role in ("train", "validation", *TEST_ROLES) if len(splits.get(role, ()))}
    return ordered, [Split(train, np.flatnonzero(~has_label))]


def without_held_out(extra: Split, held_out: list[Split]) -> Split:
    """Unlabelled text is often a dump that also holds the rows to be scored."""
    seen = np.zeros(len(extra), bool)
    for split in held_out:
        texts = np.concatenate([split.marks["first"], split.marks["last"]])  # half of a pair counts, or a passage
        seen |= np.isin(extra.marks["first"], texts) | np.isin(extra.marks["last"], texts)
        seen |= np.isin(extra.marks["group"], split.marks["group"]) & (extra.marks["group"] != 0)
        if len(extra) and split.marks["copy"].any():
            seen |= extra.has_copy_in(split)
    if seen.any():
        log.info("Left out %s unlabelled texts that repeat validation or test rows.", f"{seen.sum():,}")
    return Split(extra.stored, extra.rows[~seen])


def cut_corpus(corpus: list[Split], options: Data, quiet: bool) -> list[Split]:
    """The same share of each part. The rows come in the order of `max_train_samples`, so that those are kept first."""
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


def load_task(
    options: Data, labels: str, kind: Kind | None = None, quiet: bool = False, layout: dict[str, Any] | None = None
) -> TaskData:
    """`labels` says what the training rows need, as for `find_columns`. `kind` applies where the recipe has none."""
    if options.tasks:
        return load_tasks(options, labels)
    options = dataclasses.replace(options, kind=options.kind or kind)
    kind = options.kind
    stored: dict[str, Stored] = {}
    layout = layout or {}
    for role, source in find_sources(options).items():
        need = "unused" if role == "unlabeled" else labels
        need = "optional" if role in TEST_ROLES and need == "required" else need
        stored[role] = store(source, options, None if role == "unlabeled" else kind, need, layout)
        kind, layout = kind or stored[role].kind, layout or stored[role].reading.layout
    reports = [report for part in stored.values() for report in part.reading.reports]
    for report in [] if quiet else reports:
        report.log()

    if options.group_near_copies:
        find_copies(stored)
    splits, extra = cut_splits(stored, options)
    if "unlabeled" in stored:
        extra.append(Split(stored["unlabeled"], np.arange(len(stored["unlabeled"].marks))))
    held_out = [split for role, split in splits.items() if role != "train"]
    corpus = [splits["train"]] if "train" in splits else []
    corpus += [kept for split in extra if len(kept := without_held_out(split, held_out))]

    if (unlabelled := sum(map(len, corpus[1:]))) and not quiet:
        log.info("%s rows with no label are text for pretraining.", f"{unlabelled:,}")
    corpus = cut_corpus(corpus, options, quiet)

    first = next(iter(stored.values())).reading
    assert kind
    task = TaskData(kind, splits, corpus, in_order(first.classes), reports, metric=options.metric)
    task.used_columns = {file: used for part in stored.values() for file, used in part.reading.used_columns.items()}
    class_lists = KINDS[kind].class_lists(task.found_classes, options.labels or first.class_order)
    if not any(map(task.adopt_classes, class_lists)):
        unknown = [name for name in task.found_classes if name not in (options.labels or [])]
        raise InputError(f"labels: {reports[0].source} also has {', '.join(unknown[:10])}.")
    return task


def load_tasks(options: Data, labels: str) -> TaskData:
    """The corpus is the training text of the tasks in `corpora`, and any extra unlabelled text."""
    tasks = {str(entry.name): load_task(entry, labels) for entry in options.tasks or []}
    if unknown := set(options.corpora or []) - set(tasks):
        raise InputError(f"corpora: {unknown.pop()} is not one of the tasks ({', '.join(tasks)}).")
    splits = {f"{name}/{role}": split for name, task in tasks.items() for role, split in task.splits.items()}
    reports = [report for task in tasks.values() for report in task.reports]
    together = TaskData("multitask", splits, [], [], reports, tasks=tasks)
    chosen = [task for name, task in tasks.items() if name in (options.corpora or tasks) and task.corpus]
    most = min(len(task.corpus[0]) for task in chosen) if options.equal_corpora and chosen else None
    for task in chosen:
        together.corpus += [task.corpus[0].subset(most, options.split_seed)] if most else task.corpus
    if options.unlabeled_file:
        extra = load_task(dataclasses.replace(options, tasks=None), "unused").corpus
        together.corpus += [
            without_held_out(split, together.of_role("validation") + together.of_role("test")) for split in extra
        ]
    together.corpus = cut_corpus(together.corpus, options, quiet=False)
    return together


def check_classes(task: TaskData) -> None:
    """Name the classes that only the held-out rows have. No model can predict them, so they count as errors."""
    train = task.splits.get("train")
    if task.kind == "regression" and train and len(train) > 1 and len(set(train.labels)) == 1:
        raise InputError(f"{train.source}: all its training rows have the same label, so there is nothing to learn.")
    for remark in lookalikes(task.found_classes):
        log.warning("%s: %s", task.reports[0].source, remark)
    for role, split in task.splits.items():
        counts, source = split.stored.reading.classes, split.source
        if new := in_order(set(counts) - set(task.class_ids)):
            listed = ", ".join(new[:10]) + (", ..." if len(new) > 10 else "")
            if sum(counts[name] for name in new) > counts.total() / 2:
                raise InputError(
                    f"{source}: most of its labels ({listed}) are not among {', '.join(task.classes[:10])}."
                )
            log.warning(
                "%s: the %s split has classes that training lacks, and they count as errors: %s", source, role, listed
            )


def labels_needed(recipe: Recipe, stage: str) -> str:
    """Pretraining reads labels only to cut the split that finetuning will cut."""
    is_cut_by_class = recipe.data.stratify and recipe.data.kind not in (None, "text")
    return "required" if stage == "finetune" or is_cut_by_class else "unused"
