"""Cache a source's examples on disk as Arrow, keyed by the source's content and the options for reading it."""

import dataclasses
import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from selfpretrain.config.schema import Data
from selfpretrain.config.scripts import Kind
from selfpretrain.data.examples import feature_texts
from selfpretrain.data.sources import Reading, Source, read_source
from selfpretrain.storage import cached, read_json, write_json
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.tables.table import Report

BATCH = 1000  # rows in one Arrow record batch
FETCHED_AT_ONCE = 10_000  # rows
SIDE_FIELDS = {"features": pa.list_(pa.string()), "weight": pa.float64()}  # that only some tables have

# A row's "marks" are these 64-bit hashes, and whether it has a label. With them, splits are cut, compared and
# fingerprinted without reading any text. The first three ignore case and spacing. A hash that does not apply is 0.
HASHES = (
    "repeat",  # of the whole text and any features, or of a question's passage. Duplicates share it.
    "plain",  # like "repeat", but without the features
    "first",  # of the first text of a pair, or of the only text
    "last",  # of the last text of a pair, or of the only text
    "cased",  # like "repeat", but case counts
    "copy",  # the "repeat" of the first of the row's near copies, once `mark_copies` has run
    "group",  # of the row's value in the `--group` column
    "text",  # of the exact text, for fingerprints
    "label",  # of the row's id and label, for fingerprints
    "target",  # of the label alone, where it is a label of the whole text
    "stratum",  # of the class, in single-label classification. Splits and samples are stratified by it.
)
MARKS = np.dtype([(name, "<u8") for name in HASHES] + [("labelled", "?"), ("time", "<f8")])  # -inf for no time

# The recipe keys that change how a file is read, and so are part of the cache key.
READING_KEYS = """text_column_names label_column_name group_column_name max_bad_share file_format encoding delimiter
    quoting header sheet decimal label_delimiter choice_answers labels column_names skip_documents
    test_label_file offsets missing_labels exact_labels rename learn_word_rules feature_column_names time_column_name
    weight_column_name day_first""".split()


def short_hash(text: str) -> int:
    """Return a 64-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode("utf-8", "replace"), digest_size=8).digest())


def loose_hash(text: str) -> int:
    """Return a hash that ignores case and spacing."""
    return short_hash(" ".join(text.casefold().split()))


NO_TEXT = loose_hash("")  # the mark "plain" of a row that has only features


def marks_of(kind: Kind, example: Example) -> tuple[float, ...]:
    """Return an example's marks, in the order of the fields of `MARKS`."""
    texts, label, shares_passages = KINDS[kind].texts(example), example["label"], KINDS[kind].shares_passages
    texts, features = texts or [""], feature_texts(example)  # only a row with features may have no text
    joined = "\x1f".join([*texts, *features])
    if not any(texts):  # different rows may well have the same few categories, so only its id makes this one a repeat
        features = [*features, example["id"]]
    first = loose_hash(texts[0])
    last = first if len(texts) == 1 else loose_hash(texts[-1])
    plain = first if shares_passages or len(texts) == 1 else loose_hash("\x1f".join(texts))
    repeat = loose_hash(repr([plain, features])) if features else plain
    # The \0 keeps "cased" apart from "repeat" for a text in lower case.
    cased = (
        repeat
        if shares_passages
        else short_hash(" ".join(["\0", *joined.split()]) + (repr(features) if features else ""))
    )
    group = short_hash(example["group"]) if example["group"] else 0
    id_and_label = short_hash(f"{example['id']}\x1f{label}{example.get('entities') or ''}{example.get('weight') or ''}")
    target = short_hash(str(label)) if KINDS[kind].whole_texts else 0
    stratum = target if kind == "classification" and label is not None else 0
    copy, text = 0, short_hash(joined)
    hashes = repeat, plain, first, last, cased, copy, group, text, id_and_label, target, stratum
    return *hashes, label is not None, example.get("time", -np.inf)


@dataclass
class Stored:
    """All the examples of one source, in the cache. A `Split` selects some of them."""

    folder: Path
    reading: Reading
    marks: np.ndarray  # a record of `MARKS` for each example
    is_cased: bool = False  # true if texts that differ only by case are not duplicates

    @property
    def kind(self) -> Kind:
        assert self.reading.kind
        return self.reading.kind

    def examples(self, rows: np.ndarray) -> Iterator[Example]:
        """Yield the examples of `rows`, in that order.

        They are fetched by record batch, because fetching them one by one is several times slower.
        """
        if not len(rows):
            return
        batches = list(pa.ipc.open_stream(pa.memory_map(str(self.folder / "examples.arrow"))))
        for wanted in np.split(rows, range(FETCHED_AT_ONCE, len(rows), FETCHED_AT_ONCE)):
            ascending, order = np.unique(wanted, return_inverse=True)
            by_batch = np.split(ascending, np.flatnonzero(np.diff(ascending // BATCH)) + 1)
            taken = pa.Table.from_batches([batches[part[0] // BATCH].take(part % BATCH) for part in by_batch])
            for batch in taken.take(order).to_batches(BATCH):
                yield from batch.to_pylist()


def store(source: Source, options: Data, kind: Kind | None, labels: str, layout: dict[str, Any]) -> Stored:
    """Return a source's examples from the cache, reading the source first if they are not there.

    `kind` and `layout` are imposed if they are given. `labels` is "required", "optional" or "unused".
    """
    settings = {key: getattr(options, key) for key in READING_KEYS}
    key = [source.split == "unlabeled", source.names, source.content(), kind, labels, settings, layout]
    return store_examples(key, Reading(kind, layout=layout), partial(read_source, source, options, labels))


def store_examples(key: Any, reading: Reading, read: Callable[[Reading], Iterator[Example]]) -> Stored:
    """Return the cache entry for `key`. If there is none, write the examples that `read` yields."""

    def build(folder: Path) -> None:
        examples = read(reading)
        batch = list(itertools.islice(examples, BATCH))
        assert reading.kind  # reading the first rows has settled it
        side_fields = {name: field for name, field in SIDE_FIELDS.items() if name in batch[0]}
        schema = pa.schema({"id": pa.string(), **KINDS[reading.kind].schema, **side_fields})
        with pa.ipc.new_stream(folder / "examples.arrow", schema) as writer, (folder / "marks").open("wb") as marks:
            while batch:
                writer.write_batch(pa.RecordBatch.from_pylist(batch, schema))
                marks.write(np.array([marks_of(reading.kind, example) for example in batch], MARKS).tobytes())
                batch = list(itertools.islice(examples, BATCH))
        write_json(folder / "reading.json", vars(reading) | {"reports": list(map(dataclasses.asdict, reading.reports))})

    folder = cached("examples", key, build)
    saved = read_json(folder / "reading.json")
    reports = [Report(**report) for report in saved["reports"]]
    found = Reading(saved["kind"], reports, Counter(saved["classes"]), saved["class_order"], saved["layout"])
    found.overruled, found.used_columns = saved["overruled"], saved["used_columns"]
    return Stored(folder, found, np.fromfile(folder / "marks", MARKS))
