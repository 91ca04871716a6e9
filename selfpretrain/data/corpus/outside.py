"""Read and cache text from outside the task, such as Wikipedia: all of it, or a random sample of a given size."""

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

SHORTEST_DOCUMENT = 2000  # characters; shorter rows are joined with their neighbours
# Neighbouring articles are alike, so a sample takes only a share of each Parquet row group: a tenth, or as much
# more as keeps the text that is fetched within MOST_FETCHED bytes.
LEAST_SHARE, MOST_FETCHED = 0.1, 2e9


def documents(texts: Iterable[str]) -> Iterator[str]:
    """Join short neighbouring rows into documents.

    BookCorpus has one sentence in each row, and shuffling the rows must not break up its prose.
    """
    document = ""
    for text in filter(None, texts):
        document = f"{document}\n{text}" if document else text
        if len(document) >= SHORTEST_DOCUMENT:
            yield document
            document = ""
    if document:
        yield document


def sampled_rows(files: list[Any], size: int, seed: int) -> Iterator[str]:
    """Yield a uniform sample of about `size` bytes from Parquet files, fetching only the row groups drawn."""
    groups = [(file, number) for file in files for number in range(file.num_row_groups)]
    share = min(1, max(LEAST_SHARE, size / MOST_FETCHED))
    for first_pass in (True, False):  # the second takes the rest, if the source is that small
        for index in np.random.default_rng(seed).permutation(len(groups)):
            file, number = groups[index]
            texts = file.read_row_group(number, ["text"])["text"]
            rng = np.random.default_rng([seed, index])
            order = rng.permutation(len(texts))
            is_in_pass = (rng.random(len(texts)) < share) == first_pass
            for text in texts.take(order[is_in_pass]).drop_null().to_pylist():
                yield text
                if (size := size - len(text.encode())) <= 0:
                    return


def hub_rows(pattern: str, size: int | None, seed: int) -> Iterator[str]:
    """Yield the `text` column of the Parquet files that an hf:// pattern matches: all of it, or `size` bytes."""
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
    """Yield the text of each row, unless it, or either half of a pair, is among the hashes in `held_out`.

    Outside text is often a dump that also holds the rows to be scored.
    """
    for row in rows:
        if held_out and not held_out.isdisjoint(map(loose_hash, row["text"])):
            left_out, reason = reading.reports[-1].left_out, "they repeat validation or test rows"
            left_out[reason] = left_out.get(reason, 0) + 1
        else:
            yield " ".join(row["text"])


def store_outside(name: str, size: int | None, seed: int, held_out: set[int]) -> Stored:
    """Cache one entry of `outside_file` as documents.

    A local file is stored whole, except for the texts whose `loose_hash` is in `held_out`. Of an hf:// pattern, about
    `size` bytes are stored, or all if that is None.
    """
    paths = [] if name.startswith(HUB_PREFIX) else expand([name])

    def read(reading: Reading) -> Iterator[Example]:
        if paths:
            rows = read_source(file_source("unlabeled", list(map(str, paths)), Data()), Data(), "unused", reading)
            texts: Iterable[str] = unseen_texts(rows, held_out, reading)
        else:
            reading.reports.append(Report(name, "row", choices=["Parquet on the Hub"]))
            texts = hub_rows(name, size, seed)
        for number, document in enumerate(documents(texts), 1):
            if not paths:  # `read_source` counts a local file's rows itself
                reading.reports[-1].rows += 1
            yield {"id": str(number), "group": None, "text": [document], "label": None}

    key = ["outside", name, [list(map(file_digest, paths)), sorted(held_out)] if paths else [size, seed]]
    return store_examples(key, Reading("text"), read)
