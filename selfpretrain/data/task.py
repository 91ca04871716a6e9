"""A task's data: its splits, classes and unlabelled text."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from selfpretrain.data.examples import Example, text_fields
from selfpretrain.data.labels import in_order
from selfpretrain.data.report import Report
from selfpretrain.data.sources import find_sources
from selfpretrain.data.splits import cut, rows_wanted, spread_order
from selfpretrain.data.store import Stored, store
from selfpretrain.errors import InputError
from selfpretrain.recipe.merge import Recipe
from selfpretrain.recipe.schema import Data

log = logging.getLogger(__name__)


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
    def marks(self) -> np.ndarray:
        return self.stored.marks[self.rows]

    @cached_property
    def dataset(self) -> Any:
        """The examples, memory-mapped."""
        import datasets

        whole = datasets.Dataset.from_file(str(self.stored.folder / "examples.arrow"))
        return whole.select(self.rows, keep_in_memory=True, new_fingerprint=self.fingerprint(labels=True)[:32])

    @cached_property
    def labels(self) -> list[Any]:
        return list(self.dataset["label"][:])

    def examples(self) -> Iterator[Example]:
        for batch in self.dataset.with_format("arrow").iter(1000) if len(self) else ():
            yield from batch.to_pylist()

    def texts(self) -> Iterator[list[str]]:
        return (text_fields(self.stored.kind, example) for example in self.examples())

    def fingerprint(self, labels: bool) -> str:
        columns = ("text", "label") if labels else ("text",)
        return hashlib.sha256(b"".join(self.stored.marks[name][self.rows].tobytes() for name in columns)).hexdigest()

    def subset(self, most: int | None, seed: int) -> "Split":
        """A seeded sample in which the classes keep their shares, and each has a row if there is room."""
        if most is None or most >= len(self):
            return self
        order = spread_order(self.marks["stratum"], np.random.default_rng([seed, 2]), rare_first=True)
        return Split(self.stored, np.sort(self.rows[order[:most]]))


@dataclass
class TaskData:
    kind: str
    splits: dict[str, Split]  # those of train, validation and test that have rows
    corpus: list[Split]  # all that a vocabulary and pretraining may see
    found_classes: list[str]
    reports: list[Report]
    classes: list[str] = field(default_factory=list)  # by id
    class_ids: dict[str, int] = field(default_factory=dict)  # by the name in the files

    def finetuning_rows(self, role: str, recipe: Recipe) -> Split:
        """The test split whole; of the others the labelled rows, with validation no larger than a limited train."""
        split, settings = self.splits[role], recipe.finetune
        if role == "test":
            return split
        labelled = Split(split.stored, split.rows[split.marks["labelled"]])
        if not len(labelled):
            raise InputError(f"{split.source}: the {role} split has no labels.")
        most = settings.max_eval_samples if role == "validation" else None
        return labelled.subset(most or settings.max_train_samples, recipe.data.split_seed)

    def adopt_classes(self, classes: list[str]) -> bool:
        """Take over a list of classes if the files' labels are its names, or else its ids."""
        by_name = {name: index for index, name in enumerate(classes)}
        by_folded_name = {name.casefold(): index for name, index in by_name.items()}
        by_id = {str(index): index for index in range(len(classes))}
        for known, spelling in ((by_name, str), (by_folded_name, str.casefold), (by_id, str)):
            ids = {name: known[spelling(name)] for name in self.found_classes if spelling(name) in known}
            if len(set(ids.values())) == len(self.found_classes):
                self.classes, self.class_ids = classes, known | ids
                return True
        return False


def cut_splits(stored: dict[str, Stored], options: Data) -> tuple[dict[str, Split], list[Split]]:
    """Return the splits, and the training rows that have no label."""
    splits = {role: Split(part, np.arange(len(part.marks))) for role, part in stored.items() if role != "unlabeled"}
    if "train" not in stored:
        return splits, []
    train = stored["train"]
    has_label = train.marks["labelled"] if train.marks["labelled"].any() else np.ones(len(train.marks), bool)
    rows = np.flatnonzero(has_label)
    available = len(rows)
    for number, role in enumerate(("test", "validation")):
        size = getattr(options, f"{role}_size")
        if role not in splits and (size is not None or role == "validation"):
            wanted = rows_wanted(size, available, f"{role}_size")
            rows, held = cut(train.marks, rows, wanted, [options.split_seed, number], bool(options.stratify))
            splits[role] = Split(train, held)
    splits["train"] = Split(train, rows)
    ordered = {role: splits[role] for role in ("train", "validation", "test") if len(splits.get(role, ()))}
    return ordered, [Split(train, np.flatnonzero(~has_label))]


def without_held_out(extra: Split, held_out: list[Split]) -> Split:
    """Unlabelled text is often a dump that also holds the rows to be scored."""
    seen = np.zeros(len(extra), bool)
    for split in held_out:
        seen |= np.isin(extra.marks["repeat"], split.marks["repeat"])
        seen |= np.isin(extra.marks["group"], split.marks["group"]) & (extra.marks["group"] != 0)
    if seen.any():
        log.info("Left out %s unlabelled texts that repeat validation or test rows.", f"{seen.sum():,}")
    return Split(extra.stored, extra.rows[~seen])


def load_task(options: Data, labels: str, kind: str | None = None) -> TaskData:
    """`labels` says what the training rows need, as for `find_columns`. `kind` applies where the recipe has none."""
    kind = options.kind or kind
    stored: dict[str, Stored] = {}
    for role, source in find_sources(options).items():
        need = "unused" if role == "unlabeled" else "optional" if role == "test" and labels == "required" else labels
        stored[role] = store(source, options, None if role == "unlabeled" else kind, need)
        kind = kind or stored[role].kind
    reports = [report for part in stored.values() for report in part.reading.reports]
    for report in reports:
        log.info("%s: %s rows (%s)", report.source, f"{report.rows:,}", "; ".join(report.choices))
        for remark in report.remarks():
            log.warning("%s", remark)

    splits, extra = cut_splits(stored, options)
    if "unlabeled" in stored:
        extra.append(Split(stored["unlabeled"], np.arange(len(stored["unlabeled"].marks))))
    held_out = [split for role, split in splits.items() if role != "train"]
    corpus = [splits["train"]] if "train" in splits else []
    corpus += [kept for split in extra if len(kept := without_held_out(split, held_out))]

    first = next(iter(stored.values())).reading
    assert kind
    task = TaskData(kind, splits, corpus, in_order(first.classes), reports)
    if not task.adopt_classes(options.labels or first.class_order or task.found_classes):
        unknown = [name for name in task.found_classes if name not in (options.labels or [])]
        raise InputError(f"labels: {reports[0].source} also has {', '.join(unknown[:10])}.")
    return task


def check_classes(task: TaskData) -> None:
    """Name the classes that only the held-out rows have. No model can predict them, so they count as errors."""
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
