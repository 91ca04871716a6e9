"""Turn pretraining text into a corpus of token sequences, which is cached by content and memory-mapped."""

import itertools
import logging
import string
from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import pyarrow as pa

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Encoder
from selfpretrain.data.corpus.packing import Line, Segments, one_example_each, pack_lines, pack_segments, sentences
from selfpretrain.data.corpus.sentence_order import reordered
from selfpretrain.data.corpus.word_cache import WordCache, cache_pays, encode_whole, splits_at_spaces
from selfpretrain.data.splits import Split
from selfpretrain.data.task import TaskData
from selfpretrain.data.vocabulary import plain_backend, tokenizer_digest, train_vocabulary
from selfpretrain.errors import InputError
from selfpretrain.storage import cache_root, cached, read_json, write_json
from selfpretrain_runtime.normalization import replace_private

log = logging.getLogger(__name__)

CHUNK = 2000  # rows or sequences handled at a time


class Corpus:
    """Token sequences that lie end to end in one memory-mapped array, from which a batch is gathered in one step."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.facts = read_json(folder / "facts.json")  # what `write_corpus` counted
        # The tokens in each sequence, and in its first segment. Both counts include the special tokens.
        self.lengths, self.first_lengths = np.fromfile(folder / "lengths", np.int32).reshape(-1, 2).T
        self.starts = np.cumsum(self.lengths, dtype=np.int64) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Corpus, (self.folder,)  # loader workers map the file themselves

    @cached_property
    def tokens(self) -> np.ndarray:
        return np.memmap(self.folder / "tokens", self.facts["dtype"], "r")

    @property
    def token_counts(self) -> np.ndarray:
        """How often each token id occurs. [CLS] and [SEP] count as 0."""
        return np.load(self.folder / "counts.npy")

    @property
    def has_segments(self) -> bool:
        """Whether its batches have `token_type_ids`."""
        return bool(self.facts["segments"])

    def rows(self, rows: np.ndarray, width: int) -> dict[str, np.ndarray]:
        """Return the model inputs of these sequences, padded to `width`."""
        columns = np.arange(width)
        is_token = columns < self.lengths[rows, None]
        ids = self.tokens[np.where(is_token, self.starts[rows, None] + columns, 0)].astype(np.int64)
        batch = {
            "input_ids": np.where(is_token, ids, self.facts["pad_id"]),
            "attention_mask": is_token.astype(np.int64),
        }
        if self.has_segments:
            batch["token_type_ids"] = (is_token & (columns >= self.first_lengths[rows, None])).astype(np.int64)
        return batch

    def as_dataset(self) -> Any:
        """Return a `datasets.Dataset` with the columns `input_ids` and `first_segment_length`. No token is copied."""
        import datasets

        offsets = np.append(self.starts, len(self.tokens))
        input_ids = pa.LargeListArray.from_arrays(offsets, np.asarray(self.tokens))
        table = pa.table({"input_ids": input_ids, "first_segment_length": self.first_lengths})
        return datasets.Dataset(table, fingerprint=self.folder.name)

    @staticmethod
    def from_dataset(dataset: Any, tokenizer: Any) -> "Corpus":
        """Return the corpus behind the result of `as_dataset`. If a script has changed the rows, write a new one."""
        if dataset.format["type"] == "custom":  # as `set_transform` leaves it
            raise InputError("Pretraining does not apply a dataset's transform. Use `map`, or edit the collator.")
        if (unchanged := cache_root() / "corpora" / dataset._fingerprint).is_dir():
            return Corpus(unchanged)

        def build(folder: Path) -> None:
            rows = (row for batch in dataset.with_format("arrow").iter(CHUNK) for row in batch.to_pylist())
            sequences = ((row["input_ids"], row.get("first_segment_length", len(row["input_ids"]))) for row in rows)
            write_corpus(folder, sequences, tokenizer)

        return Corpus(cached("corpora", [dataset._fingerprint, tokenizer_digest(tokenizer)], build))


def corpus_texts(splits: list[Split], seed: int | None = None) -> Iterator[list[str]]:
    """Yield each row's texts. With a seed, the rows are shuffled and the splits are mixed."""
    if seed is None:
        return itertools.chain.from_iterable(split.texts() for split in splits)
    random = np.random.default_rng(seed)
    streams = [Split(split.stored, random.permutation(split.rows)).texts() for split in splits]
    # A split of questions also yields each passage as a row, so it outlasts its turns and is drained at the end.
    turns = random.permutation(np.repeat(np.arange(len(splits)), [len(split) for split in splits]))
    return itertools.chain((next(streams[turn]) for turn in turns), *streams)


def anonymized(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """Give each long number and e-mail address random characters. A language model could recite the real ones."""
    random = Random(0)

    def random_like(character: str) -> str:
        return random.choice(string.digits if character.isdigit() else string.ascii_lowercase)

    return ([replace_private(text, random_like) for text in row] for row in rows)


def tokenized(rows: Iterator[list[str]], tokenizer: Any, word_cache: bool) -> Iterator[list[Line]]:
    """Yield the token ids of each row's texts, without special tokens."""
    backend = plain_backend(tokenizer)
    backend.encode_special_tokens = True  # a text that says [MASK] is only text
    encode = WordCache(backend).encode if word_cache and splits_at_spaces(backend) else partial(encode_whole, backend)
    while chunk := list(itertools.islice(rows, CHUNK)):
        lines = iter(encode([text for row in chunk for text in row]))
        yield from ([next(lines) for _ in row] for row in chunk if row)


def with_special_tokens(sequences: Iterable[Segments], tokenizer: Any) -> Iterator[tuple[Line, int]]:
    """Yield each sequence as `[CLS] first [SEP] second [SEP]`, with the length of its first segment."""
    start, end = tokenizer.cls_token_id, tokenizer.sep_token_id
    for first, second in sequences:
        yield [start, *first, end, *second, end] if second else [start, *first, end], len(first) + 2


def write_corpus(folder: Path, sequences: Iterator[tuple[Line, int]], tokenizer: Any) -> None:
    """Write the files of a Corpus. Each sequence comes with the length of its first segment."""
    vocab_size = len(tokenizer)
    typecode = "H" if vocab_size <= 2**16 else "I"  # unsigned integers of 16 or 32 bits
    counts = np.zeros(vocab_size, np.int64)
    with (folder / "tokens").open("wb") as token_file, (folder / "lengths").open("wb") as length_file:
        while chunk := list(itertools.islice(sequences, CHUNK)):
            tokens, lengths = array(typecode), array("i")
            for sequence, first_length in chunk:
                tokens.fromlist(sequence)
                lengths.extend((len(sequence), first_length))
            counts += np.bincount(np.frombuffer(tokens, typecode), minlength=vocab_size)
            tokens.tofile(token_file)
            lengths.tofile(length_file)
    counts[[tokenizer.cls_token_id, tokenizer.sep_token_id]] = 0
    np.save(folder / "counts.npy", counts)
    frequencies = counts[counts > 0] / counts.sum()
    facts = {
        "dtype": typecode,
        "pad_id": tokenizer.pad_token_id,
        "segments": "token_type_ids" in tokenizer.model_input_names,
        "tokens": int(counts.sum()),
        "unigram_entropy": float(-(frequencies * np.log(frequencies)).sum()),
    }
    write_json(folder / "facts.json", facts)


def build_corpus(
    splits: list[Split],
    tokenizer: Any,
    layout: str,
    objective: str,
    length: int,
    seed: int,
    order: str | None = None,
    word_cache: bool | None = None,
    with_questions: bool = True,
) -> Corpus:
    """Return the corpus of these splits. The other arguments are the recipe's keys; `order` is `sentence_order`."""
    packing = objective if layout == "packed" else layout  # "electra" and "mlm" (RoBERTa) pack in their own ways

    def build(folder: Path) -> None:
        if with_questions:
            rows = anonymized(corpus_texts(splits, seed if layout == "packed" else None))
        else:
            rows = anonymized(row for split in splits for row in split.texts(with_questions=False))
        if order:  # "shuffled" or "tfidf". `reordered` splits the texts into sentences itself.
            rows = reordered(rows, order, seed, folder)
        elif packing == "electra":
            rows = ([sentence for text in row for sentence in sentences(text)] for row in rows)
        encoded = tokenized(rows, tokenizer, cache_pays() if word_cache is None else word_cache)
        lines = itertools.chain.from_iterable(encoded)
        if packing == "electra":
            sequences = pack_segments(lines, length, seed)
        elif packing == "mlm":
            sequences = pack_lines(lines, length, tokenizer.sep_token_id)
        else:
            sequences = one_example_each(encoded, length)
        write_corpus(folder, with_special_tokens(sequences, tokenizer), tokenizer)

    texts = [split.fingerprint(labels=False) for split in splits]
    key = [texts, tokenizer_digest(tokenizer), packing, length, seed, order, with_questions]
    return Corpus(cached("corpora", key, build))


def corpora_of(task: TaskData, recipe: Recipe, tokenizer: Any) -> tuple[Corpus, Corpus | None]:
    """Return the training corpus, and the validation rows laid out the same way, if there are any."""
    settings, held_out = recipe.pretrain, task.of_role("validation")
    assert settings.objective
    layout = (tokenizer, settings.layout, settings.objective, settings.max_seq_length, recipe.data.split_seed)
    with_questions = not (settings.cloze_weight and settings.objective == "mlm")  # cloze questions take their place
    build = partial(build_corpus, word_cache=settings.word_cache, with_questions=with_questions)
    return build(task.corpus, *layout, settings.sentence_order), build(held_out, *layout) if held_out else None


def trained_vocabulary(encoder: Encoder, corpus: list[Split]) -> Path:
    """Return the folder of a tokenizer trained on the corpus, as the recipe's `encoder` section describes it."""
    if not (encoder.vocabulary and encoder.vocab_size and corpus):
        raise InputError("encoder needs tokenizer_name, or else vocabulary, vocab_size and a training split.")
    has_segments, min_count = encoder.type_vocab_size != 1, encoder.min_piece_count or 0
    # `single_characters` makes each character a token in scripts without spaces, such as Japanese and Thai.
    lowercase, single_characters = bool(encoder.lowercase), bool(encoder.single_characters)
    settings = (encoder.vocabulary, encoder.vocab_size, lowercase, has_segments, min_count, single_characters)

    def texts() -> Iterator[str]:
        return (text for row in corpus_texts(corpus) for text in row)

    def train(folder: Path) -> None:
        log.info("Training a %s vocabulary of up to %s pieces.", encoder.vocabulary, f"{encoder.vocab_size:,}")
        train_vocabulary(texts, *settings).save_pretrained(folder)

    return cached("vocabularies", [[split.fingerprint(labels=False) for split in corpus], settings], train)
