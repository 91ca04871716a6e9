"""The pretraining corpus: tokenised once, cached by content and memory-mapped."""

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

from selfpretrain.config.merge import Recipe
from selfpretrain.config.schema import Encoder
from selfpretrain.data.corpus.packing import Line, Segments, one_example_each, pack_lines, pack_segments, sentences
from selfpretrain.data.corpus.sentence_order import reordered
from selfpretrain.data.corpus.word_cache import WordCache, cache_pays, encode_whole, splits_at_spaces
from selfpretrain.data.task import Split, TaskData
from selfpretrain.data.vocabulary import plain_backend, tokenizer_digest, train_vocabulary
from selfpretrain.errors import InputError
from selfpretrain.storage import cached, read_json, write_json
from selfpretrain_runtime.normalization import replace_private

log = logging.getLogger(__name__)

CHUNK = 2000  # rows or sequences handled at a time


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.facts = read_json(folder / "facts.json")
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
        return np.load(self.folder / "counts.npy")

    def rows(self, rows: np.ndarray, width: int) -> dict[str, np.ndarray]:
        columns = np.arange(width)
        real = columns < self.lengths[rows, None]
        ids = self.tokens[np.where(real, self.starts[rows, None] + columns, 0)].astype(np.int64)
        batch = {"input_ids": np.where(real, ids, self.facts["pad_id"]), "attention_mask": real.astype(np.int64)}
        if self.facts["segments"]:
            batch["token_type_ids"] = (real & (columns >= self.first_lengths[rows, None])).astype(np.int64)
        return batch


def corpus_texts(splits: list[Split], seed: int | None = None) -> Iterator[list[str]]:
    """Each row's texts. With a seed the rows are shuffled, and the splits mixed."""
    if seed is None:
        return itertools.chain.from_iterable(split.texts() for split in splits)
    random = np.random.default_rng(seed)
    streams = [Split(split.stored, random.permutation(split.rows)).texts() for split in splits]
    # A QA split has more rows than examples, so each stream is drained at the end.
    turns = random.permutation(np.repeat(np.arange(len(splits)), [len(split) for split in splits]))
    return itertools.chain((next(streams[turn]) for turn in turns), *streams)


def with_decoys(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """Give each long number and e-mail address random characters. A language model could recite the real ones."""
    dice = Random(0)

    def decoy(character: str) -> str:
        return dice.choice(string.digits if character.isdigit() else string.ascii_lowercase)

    return ([replace_private(text, decoy) for text in row] for row in rows)


def tokenised(rows: Iterator[list[str]], tokenizer: Any, word_cache: bool) -> Iterator[list[Line]]:
    backend = plain_backend(tokenizer)
    backend.encode_special_tokens = True  # a text that says [MASK] is only text
    encode = WordCache(backend).encode if word_cache and splits_at_spaces(backend) else partial(encode_whole, backend)
    while chunk := list(itertools.islice(rows, CHUNK)):
        lines = iter(encode([text for row in chunk for text in row]))
        yield from ([next(lines) for _ in row] for row in chunk if row)


def write_corpus(folder: Path, sequences: Iterable[Segments], tokenizer: Any) -> None:
    start, end, size = tokenizer.cls_token_id, tokenizer.sep_token_id, len(tokenizer)
    code = "H" if size <= 2**16 else "I"
    counts = np.zeros(size, np.int64)
    remaining = iter(sequences)
    with (folder / "tokens").open("wb") as token_file, (folder / "lengths").open("wb") as length_file:
        while chunk := list(itertools.islice(remaining, CHUNK)):
            tokens, lengths = array(code), array("i")
            for first, second in chunk:
                sequence = [start, *first, end, *second, end] if second else [start, *first, end]
                tokens.fromlist(sequence)
                lengths.extend((len(sequence), len(first) + 2))
            counts += np.bincount(np.frombuffer(tokens, code), minlength=size)
            tokens.tofile(token_file)
            lengths.tofile(length_file)
    counts[[start, end]] = 0
    np.save(folder / "counts.npy", counts)
    shares = counts[counts > 0] / counts.sum()
    facts = {
        "dtype": code,
        "pad_id": tokenizer.pad_token_id,
        "segments": "token_type_ids" in tokenizer.model_input_names,
        "tokens": int(counts.sum()),
        "unigram_entropy": float(-(shares * np.log(shares)).sum()),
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
) -> Corpus:
    rule = objective if layout == "packed" else layout

    def build(folder: Path) -> None:
        rows = with_decoys(corpus_texts(splits, seed if layout == "packed" else None))
        if order:
            rows = reordered(rows, order, seed, folder)
        elif rule == "electra":
            rows = ([sentence for text in row for sentence in sentences(text)] for row in rows)
        encoded = tokenised(rows, tokenizer, cache_pays() if word_cache is None else word_cache)
        lines = itertools.chain.from_iterable(encoded)
        if rule == "electra":
            sequences = pack_segments(lines, length, seed)
        elif rule == "mlm":
            sequences = pack_lines(lines, length, tokenizer.sep_token_id)
        else:
            sequences = one_example_each(encoded, length)
        write_corpus(folder, sequences, tokenizer)

    texts = [split.fingerprint(labels=False) for split in splits]
    return Corpus(cached("corpora", [texts, tokenizer_digest(tokenizer), rule, length, seed, order], build))


def corpora_of(task: TaskData, recipe: Recipe, tokenizer: Any) -> tuple[Corpus, Corpus | None]:
    """The training corpus, and the validation rows laid out the same way."""
    settings, held_out = recipe.pretrain, task.of_role("validation")
    assert settings.objective
    layout = (tokenizer, settings.layout, settings.objective, settings.max_seq_length, recipe.data.split_seed)
    corpus = build_corpus(task.corpus, *layout, settings.sentence_order, settings.word_cache)
    return corpus, build_corpus(held_out, *layout, None, settings.word_cache) if held_out else None


def trained_vocabulary(encoder: Encoder, corpus: list[Split]) -> Path:
    if not (encoder.vocabulary and encoder.vocab_size and corpus):
        raise InputError("encoder needs tokenizer_name, or else vocabulary, vocab_size and a training split.")
    segments, fewest = encoder.type_vocab_size != 1, encoder.min_piece_count or 0
    lowercase, singly = bool(encoder.lowercase), bool(encoder.single_characters)
    settings = (encoder.vocabulary, encoder.vocab_size, lowercase, segments, fewest, singly)

    def train(folder: Path) -> None:
        log.info("Training a %s vocabulary of up to %s pieces.", encoder.vocabulary, f"{encoder.vocab_size:,}")
        train_vocabulary(lambda: (text for row in corpus_texts(corpus) for text in row), *settings).save_pretrained(
            folder
        )

    return cached("vocabularies", [[split.fingerprint(labels=False) for split in corpus], settings], train)
