"""`selfpretrain check`: read the data as a run would, and describe it. Nothing here imports torch."""

import itertools
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.data.copies import case_matters, compared_text, copy_marks, tell_cases_apart
from selfpretrain.data.examples import LOOKALIKE_ADVICE, feature_texts
from selfpretrain.data.sources import Reading, find_sources, read_source
from selfpretrain.data.splits import find_groups
from selfpretrain.data.store import MARKS, marks_of, short_hash
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables import renames
from selfpretrain.tasks.tables.columns import Layout
from selfpretrain.tasks.tables.labels import Example, in_order, lookalikes

MOST_CLASSES_SHOWN = 20


def readings(options: Data) -> Iterator[tuple[str, Reading, Iterator[Example]]]:
    """Yield the name, the `Reading` and the examples of each split, without using the cache.

    Read all of one split's examples before asking for the next split, as that takes over their kind and columns.
    """
    kind: Kind | None = options.kind
    layout: Layout = {}
    for split, source in find_sources(options).items():
        needs_labels = options.label_column_name and split in ("train", "validation") and kind != "text"
        reading = Reading(None if split == "unlabeled" else kind, layout=layout, unused_columns=[])
        yield split, reading, read_source(source, options, "required" if needs_labels else "optional", reading)
        kind, layout = kind or reading.kind, layout or reading.layout


def as_printed(kind: Kind, example: Example) -> Example:
    """Return an example as `check --rows` prints it. Only questions show their id, as they share their passages."""
    if printed := KINDS[kind].printed(example):
        return printed
    shown = {"id": example["id"]} if KINDS[kind].shares_passages else {}
    shown |= {key: value for key, value in example.items() if key not in ("id", "group", "label", "raw")}
    return shown | {KINDS[kind].label_key: example["label"]}


@dataclass
class SplitStatistics:
    """What `check` counts in one split. Examples are added one at a time, so that few are in memory."""

    reading: Reading
    texts: array = field(default_factory=lambda: array("Q"))  # a hash of each row's text
    words: Counter[int] = field(default_factory=Counter)  # how many rows have each number of words
    amounts: array = field(default_factory=lambda: array("d"))  # the labels of a regression task
    unlabelled: int = 0
    size: int = 0  # bytes of corpus text
    passages: set[int] = field(default_factory=set)  # the hashes of the passages that `size` has counted
    marks: bytearray = field(default_factory=bytearray)  # of the labelled rows
    compared: list[str] = field(default_factory=list)  # the labelled rows' texts, to find near copies in

    def add(self, example: Example) -> None:
        kind = KINDS[self.reading.kind or "text"]
        fields = kind.texts(example)
        words = " ".join(fields).casefold().split()
        if kind.shares_passages:  # a passage counts once
            passage = short_hash(fields[0])
            fields = fields[1:] if passage in self.passages else fields
            self.passages.add(passage)
        self.size += sum(len(text.encode()) + 1 for text in fields)
        self.texts.append(short_hash(" ".join([*words, *feature_texts(example)])))
        self.words[len(words)] += 1
        self.unlabelled += example["label"] is None
        if example["label"] is not None:
            self.marks += np.array([marks_of(self.reading.kind or "text", example)], MARKS).tobytes()
            self.compared.append(compared_text(self.reading.kind or "text", example))
        if isinstance(example["label"], float):
            self.amounts.append(example["label"])

    @property
    def skipped(self) -> int:
        return sum(report.skipped for report in self.reading.reports)

    def length_at(self, share: float) -> int:
        """Return the number of words that this share of the rows does not exceed."""
        lengths = sorted(self.words)
        running = np.cumsum([self.words[length] for length in lengths])
        return lengths[np.searchsorted(running, share * running[-1])]

    def describe_repeats(self, with_near_copies: bool) -> Iterator[str]:
        """Yield the lines about duplicates and near copies, grouped as for a split."""
        repeats, near = len(self.texts) - len(np.unique(self.texts)), 0
        marks = np.frombuffer(self.marks, MARKS)
        if with_near_copies and len(marks):
            if is_cased := case_matters(marks):
                repeats -= len(np.unique(marks["cased"])) - len(np.unique(marks["repeat"]))
                tell_cases_apart(marks)
                yield "  case matters: rows that differ only by case have other labels, so case is kept"
            marks["copy"], marks["group"] = copy_marks(marks, self.compared, is_cased), 0  # `--group` makes no copies
            near = len(np.unique(marks["repeat"])) - len(np.unique(find_groups(marks)))
        nearly = f", or nearly ({near:,} are near copies)" if near else ""
        yield f"  repeats: {repeats + near:,} rows have the text of an earlier one{nearly}"

    def describe(self, split: str, with_near_copies: bool) -> Iterator[str]:
        use = ", which are text for pretraining" if split == "train" and self.unlabelled else ""
        yield f"{split}: {len(self.texts):,} rows, {self.skipped:,} skipped, {self.unlabelled:,} without a label{use}"
        for report in self.reading.reports:
            yield f"  {report.source}: {'; '.join(report.choices)}"
        if split == "train" and (unused := self.reading.unused_columns):
            yield f"  columns that --features could add, if new rows will have them: {', '.join(unused)}"
        if classes := self.reading.classes:
            shown = ", ".join(f"{name} {count:,}" for name, count in classes.most_common(MOST_CLASSES_SHOWN))
            rest = f", ... down to {min(classes.values()):,}" if len(classes) > MOST_CLASSES_SHOWN else ""
            yield f"  {len(classes):,} labels: {shown}{rest}"
            yield from (f"  {remark}. {LOOKALIKE_ADVICE}" for remark in lookalikes(classes))
        if self.amounts:
            yield f"  labels from {min(self.amounts):g} to {max(self.amounts):g}, mean {np.mean(self.amounts):.3g}"
        median, long, longest = map(self.length_at, (0.5, 0.95, 1))
        yield f"  words a row: median {median:,}, 95% within {long:,}, most {longest:,}"
        yield from self.describe_repeats(with_near_copies)
        for report in self.reading.reports:
            yield from (f"  {remark}" for remark in report.remarks())


def compare_with_published(statistics: dict[str, SplitStatistics], options: Data) -> Iterator[str]:
    """Yield lines that compare the data with its published row counts, and the corpus size in Krishna et al."""
    for split, expected in (options.expected_rows or {}).items():
        rows = len(statistics[split].texts) + statistics[split].skipped if split in statistics else 0
        verdict = "as published" if rows == expected else f"DIFFERS from the published {expected:,}"
        yield f"{split} count: {rows:,}, {verdict}"
    if "train" in statistics:
        size = statistics["train"].size / 2**20
        paper = options.expected_mib
        yield f"corpus: {size:,.1f} MiB" + (f", {size / paper:.0%} of the paper's {paper:,g}" if paper else "")


def describe_data(options: Data) -> Iterator[str]:
    """Yield the lines that `check` prints: each split, then the overlap between splits."""
    statistics: dict[str, SplitStatistics] = {}
    for split, reading, examples in readings(options):
        statistics[split] = SplitStatistics(reading)
        for example in examples:
            statistics[split].add(example)
        yield from statistics[split].describe(split, bool(options.group_near_copies))
    if names := renames.parse(options.rename):
        reports = [report for part in statistics.values() for report in part.reading.reports]
        found = {name for part in statistics.values() for name in part.reading.classes}
        renames.require_known(names, found | renames.met_in(reports, names))
    for (split, one), (later_split, other) in itertools.combinations(statistics.items(), 2):
        yield f"overlap: {np.isin(other.texts, one.texts).sum():,} {later_split} rows have a text that is in {split}"
        if split == "train" and (new := set(other.reading.classes) - set(one.reading.classes)):
            yield f"labels in {later_split} and not in train: {', '.join(in_order(new))}"
    yield from compare_with_published(statistics, options)
