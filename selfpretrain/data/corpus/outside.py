"""Text from outside the task, such as Wikipedia: all of it, or a random sample of a given size."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from selfpretrain.config.schema import HUB_PREFIX, Data
from selfpretrain.data.readers.files import expand
from selfpretrain.data.sources import Reading, file_source, read_source
from selfpretrain.data.store import Stored, loose_hash, store_examples
from selfpretrain.errors import InputError
from selfpretrain.storage import file_digest
from selfpretrain.tasks.tables.labels import Example
from selfpretrain.tasks.tables.table import Report

SHORTEST_DOCUMENT = 2000  # characters
# Neighbouring articles are alike, so a sample takes only a share of each row group: a tenth, or as much more
# as keeps the text that is fetched within MOST_FETCHED bytes.
LEAST_SHARE, MOST_FETCHED = 0.1, 2e9


def documents(texts: Iterable[str]) -> Iterator[str]:
    """Join short neighbours. BookCorpus has a sentence a row, and shuffling rows must not break up its prose."""
    document = ""
    for text in filter(None, texts):
        document = f"{document}\n{text}" if document else text
        if len(document) >= SHORTEST_DOCUMENT:
            yield document
            document = ""
    if document:
        yield document


def sampled_rows(files: list[Any], size: int, seed: int) -> Iterator[str]:
    """Every row is equally likely, and only the row groups that are drawn are fetched."""
    groups = [(file, number) for file in files for number in range(file.num_row_groups)]
    share = min(1, max(LEAST_SHARE, size / MOST_FETCHED))
    for first_pass in (True, False):  # the second takes the rest, if the source is that small
        for place in np.random.default_rng(seed).permutation(len(groups)):
            file, number = groups[place]
            texts = file.read_row_group(number, ["text"])["text"]
            random = np.random.default_rng([seed, place])
            order = random.permutation(len(texts))
            for text in texts.take(order[(random.random(len(texts)) < share) == first_pass]).drop_null().to_pylist():
                yield text
                if (size := size - len(text.encode())) <= 0:
                    return


def hub_rows(pattern: str, size: int | None, seed: int) -> Iterator[str]:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from huggingface_hub import HfFileSystem
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import httpx

    hub = HfFileSystem(skip_instance_cache=True)
    try:
        with contextlib.ExitStack() as opened:
            paths = sorted(hub.glob(pattern))
            files = [pq.ParquetFile(opened.enter_context(hub.open(path, cache_type="none"))) for path in paths]
            if not files or not all("text" in file.schema_arrow.names for file in files):
                raise FileNotFoundError("no Parquet files with a text column")
            if size:
                yield from sampled_rows(files, size, seed)
                return
            for file in files:
                for number in range(file.num_row_groups):
                    yield from file.read_row_group(number, ["text"])["text"].to_pylist()
    except (OSError, ValueError, pa.ArrowException, HfHubHTTPError, httpx.TransportError) as error:
        raise InputError(
            f"outside_file: cannot read {pattern} ({str(error).partition(chr(10))[0]}). "
            "To use text files of your own instead, pass --outside_file."
        ) from None


def unseen_texts(rows: Iterable[Example], held_out: set[int], reading: Reading) -> Iterator[str]:
    """Outside text is often a dump that also holds the rows to be scored. Half of a pair counts."""
    for row in rows:
        if held_out and not held_out.isdisjoint(map(loose_hash, row["text"])):
            left_out, reason = reading.reports[-1].left_out, "they repeat validation or test rows"
            left_out[reason] = left_out.get(reason, 0) + 1
        else:
            yield " ".join(row["text"])


def store_outside(name: str, size: int | None, seed: int, held_out: set[int]) -> Stored:
    """`name` is local, and is then stored but for `held_out`, or an hf:// pattern, of which about `size` bytes are."""
    paths = [] if name.startswith(HUB_PREFIX) else expand([name])

    def read(reading: Reading) -> Iterator[Example]:
        if paths:
            rows = read_source(file_source("unlabeled", list(map(str, paths)), Data()), Data(), "unused", reading)
            texts: Iterable[str] = unseen_texts(rows, held_out, reading)
        else:
            reading.reports.append(Report(name, "row", choices=["Parquet on the Hub"]))
            texts = hub_rows(name, size, seed)
        for number, document in enumerate(documents(texts), 1):
            reading.reports[-1].rows += not paths
            yield {"id": str(number), "group": None, "text": [document], "label": None}

    key = ["outside", name, [list(map(file_digest, paths)), sorted(held_out)] if paths else [size, seed]]
    return store_examples(key, Reading("text"), read)
