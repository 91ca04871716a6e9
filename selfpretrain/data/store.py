"""Examples on disk as Arrow, cached by the content of their source."""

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
from selfpretrain.data.sources import Reading, Source, read_source
from selfpretrain.storage import cached, read_json, write_json
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.tables.table import Report

BATCH, GATHERED = 1000, 10_000  # rows that are stored together, and rows that are fetched together
# A few numbers a row, from which splits are cut and fingerprinted without reading any text.
HASHES = ("repeat", "first", "last", "cased", "copy", "group", "text", "label", "target", "stratum")
MARKS = np.dtype([(name, "<u8") for name in HASHES] + [("labelled", "?")])
READING_KEYS = """text_column_names label_column_name group_column_name max_bad_share file_format encoding delimiter
    quoting header sheet decimal label_delimiter choice_answers labels column_names skip_documents
    test_label_file offsets missing_labels exact_labels rename learn_word_rules""".split()


def short_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode("utf-8", "replace"), digest_size=8).digest())


def loose_hash(text: str) -> int:
    return short_hash(" ".join(text.casefold().split()))


def marks_of(kind: Kind, example: Example) -> tuple[int, ...]:
    """Texts that differ only in letter case or spacing are repeats, and so are questions on one passage."""
    fields, label = KINDS[kind].texts(example), example["label"]
    text, first = "\x1f".join(fields), loose_hash(fields[0])
    is_by_first = KINDS[kind].shares_passages or len(fields) == 1
    repeat = first if is_by_first else loose_hash(text)
    return (
        repeat,
        first,
        first if len(fields) == 1 else loose_hash(fields[-1]),
        repeat if KINDS[kind].shares_passages else short_hash(" ".join(["\0", *text.split()])),
        0,  # until `mark_copies` fills it in
        short_hash(example["group"]) if example["group"] else 0,
        short_hash(text),
        short_hash(f"{example['id']}\x1f{label}{example.get('entities') or ''}"),
        target := short_hash(str(label)) if KINDS[kind].whole_texts else 0,
        target if kind == "classification" and label is not None else 0,
        label is not None,
    )


@dataclass
class Stored:
    folder: Path
    reading: Reading
    marks: np.ndarray
    is_cased: bool = False  # texts that differ only by case are not repeats

    @property
    def kind(self) -> Kind:
        assert self.reading.kind
        return self.reading.kind

    def examples(self, rows: np.ndarray) -> Iterator[Example]:
        """In the order given. Rows are fetched a stored batch at a time, as one by one is several times slower."""
        if not len(rows):
            return
        batches = list(pa.ipc.open_stream(pa.memory_map(str(self.folder / "examples.arrow"))))
        for wanted in np.split(rows, range(GATHERED, len(rows), GATHERED)):
            ascending, order = np.unique(wanted, return_inverse=True)
            runs = np.split(ascending, np.flatnonzero(np.diff(ascending // BATCH)) + 1)
            taken = pa.Table.from_batches([batches[run[0] // BATCH].take(run % BATCH) for run in runs])
            for batch in taken.take(order).to_batches(BATCH):
                yield from batch.to_pylist()


def store(source: Source, options: Data, kind: Kind | None, labels: str, layout: dict[str, Any]) -> Stored:
    settings = {key: getattr(options, key) for key in READING_KEYS}
    key = [source.role == "unlabeled", source.names, source.content(), kind, labels, settings, layout]
    return store_examples(key, Reading(kind, layout=layout), partial(read_source, source, options, labels))


def store_examples(key: Any, reading: Reading, read: Callable[[Reading], Iterator[Example]]) -> Stored:
    def build(folder: Path) -> None:
        examples = read(reading)
        batch = list(itertools.islice(examples, BATCH))
        assert reading.kind
        schema = pa.schema({"id": pa.string(), **KINDS[reading.kind].schema})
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
