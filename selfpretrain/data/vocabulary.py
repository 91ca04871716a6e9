"""Train a WordPiece or BPE tokenizer on the corpus, with the same result on every run, and check tokenizers."""

import itertools
import math
import string
from collections.abc import Callable, Iterator
from typing import Any

import regex
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from selfpretrain.data.task import TaskData
from selfpretrain.errors import InputError
from selfpretrain.storage import digest
from selfpretrain_runtime.encoding import encode_untruncated
from selfpretrain_runtime.normalization import replace_private
from selfpretrain_runtime.words import UNSPACED

Texts = Callable[[], Iterator[str]]  # each call starts a new pass over the corpus
WORDPIECE_SPECIALS = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
BPE_SPECIALS = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
LONGEST_WORD = 100  # characters. WordPiece would give up on a longer one, such as a gene, so that is split first.
# Capitals do not show these differences: Turkish has an i with a dot and one without, ß becomes SS, and ς becomes Σ.
CASE_FOLDS = {"İ": "i", "ı": "i", "ß": "ss", "ς": "σ"}
SAMPLED_ROWS, SAMPLED_CHARACTERS = 300, 3000  # rows in which unknown tokens are counted, and the length of each
MOST_UNSPACED = 2_000_000  # characters of scripts without spaces that the trainer gets, which bounds its memory
RUNS = regex.compile(rf"[{UNSPACED}]{{6,}}")  # six or more characters in a row of a script without spaces
RUNS_BUT_HAN = regex.compile(rf"[[{UNSPACED}]--\p{{Han}}]{{6,}}", regex.V1)  # WordPiece splits Han into characters


def sample_unspaced_runs(texts: Texts, runs: regex.Pattern[str]) -> Texts:
    """Return the texts with only a sample of their `runs` of characters without spaces.

    In such a script nearly every run is a new "word", and the trainer keeps all distinct words in memory.
    """
    size = sum(len(run) for text in texts() if not text.isascii() for run in runs.findall(text))
    if size <= MOST_UNSPACED:
        return texts

    def sampled() -> Iterator[str]:
        turns = itertools.cycle(range(math.ceil(size / MOST_UNSPACED)))
        return (runs.sub(lambda run: " " if next(turns) else run[0], text) for text in texts())

    return sampled


def case_folds(texts: Texts) -> list[Any]:
    """Return the normalizers of `CASE_FOLDS` that these texts need to match their own upper-case form."""
    found = {letter for text in texts() if not text.isascii() for letter in CASE_FOLDS if letter in text}
    found |= {"İ", "ı"} if found & {"İ", "ı"} else set()
    return [normalizers.Replace(letter, CASE_FOLDS[letter]) for letter in sorted(found)]


def wordpiece_tokenizer(
    pieces: dict[str, int] | None, lowercase: bool, folds: list[Any], isolated: list[str]
) -> Tokenizer:
    """Build a WordPiece tokenizer, untrained if `pieces` is None. A match of an `isolated` pattern is a word."""
    tokenizer = Tokenizer(models.WordPiece(pieces, unk_token="[UNK]", max_input_chars_per_word=LONGEST_WORD))
    # BERT's own accent stripping also removes the vowel signs of Indic scripts.
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFC(), *folds, normalizers.BertNormalizer(strip_accents=False, lowercase=lowercase)]
    )
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in isolated]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), *splits])
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def train_wordpiece(texts: Texts, size: int, lowercase: bool, min_frequency: int, single_characters: bool) -> Tokenizer:
    """Train a WordPiece tokenizer reproducibly.

    The trainer numbers its `##x` pieces in hash order and breaks ties by that number, which would differ between runs.
    So all single characters are numbered beforehand, as special tokens.
    """
    isolated = [rf"[{UNSPACED}]\p{{M}}*"] if single_characters else []
    isolated.append(f".{{{LONGEST_WORD}}}")
    folds = case_folds(texts) if lowercase else []
    tokenizer = wordpiece_tokenizer(None, lowercase, folds, isolated)
    normalise, split = tokenizer.normalizer.normalize_str, tokenizer.pre_tokenizer.pre_tokenize_str
    letters = set(normalise(string.printable))
    for text in texts():
        if not text.isascii():
            letters.update(normalise(text))
    alphabet = sorted(letter for letter in letters if split(letter))  # white space splits into nothing
    in_words = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    # Only a character that stays joined to a letter before it can continue a word. Punctuation does not.
    continuations = [f"##{letter}" for letter in alphabet if len(in_words(normalise(f"a{letter}"))) == 1]
    fixed = [*WORDPIECE_SPECIALS.values(), *alphabet, *continuations]
    trainer = trainers.WordPieceTrainer(
        vocab_size=size, min_frequency=min_frequency, special_tokens=fixed, show_progress=False
    )
    sample = texts if single_characters else sample_unspaced_runs(texts, RUNS_BUT_HAN)
    tokenizer.train_from_iterator(sample(), trainer)
    # WordPiece turns a whole word into [UNK] for one character that it lacks, so such characters are split off.
    unseen = "[^" + "".join(rf"\x{{{ord(letter):x}}}" for letter in alphabet) + "]+"
    return wordpiece_tokenizer(tokenizer.get_vocab(), lowercase, folds, [*isolated, unseen])


def train_bpe(texts: Texts, size: int, lowercase: bool, min_frequency: int) -> Tokenizer:
    """Train a byte-level BPE tokenizer, like RoBERTa's."""
    tokenizer = Tokenizer(models.BPE())
    lowering = [*case_folds(texts), normalizers.Lowercase()] if lowercase else []
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), *lowering])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=min_frequency,
        special_tokens=list(BPE_SPECIALS.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(sample_unspaced_runs(texts, RUNS)(), trainer)
    return tokenizer


def train_vocabulary(
    texts: Texts,
    method: str,
    size: int,
    lowercase: bool,
    segments: bool,
    min_frequency: int = 0,
    single_characters: bool = False,
) -> PreTrainedTokenizerFast:
    """Train a tokenizer of about `size` pieces. `method` is "wordpiece" or "bpe".

    Every character of the corpus gets a piece, even where that takes more than `size`. A longer piece must occur
    `min_frequency` times. Long numbers and e-mail addresses are left out, as anyone can read the pieces. With
    `segments` the tokenizer returns `token_type_ids`. With `single_characters`, each character of a script without
    spaces is a token.
    """

    def without_private() -> Iterator[str]:
        return (replace_private(text, lambda _: " ") for text in texts())

    if method == "wordpiece":
        tokenizer, specials = (
            train_wordpiece(without_private, size, lowercase, min_frequency, single_characters),
            WORDPIECE_SPECIALS,
        )
    else:
        tokenizer, specials = train_bpe(without_private, size, lowercase, min_frequency), BPE_SPECIALS
    start, end = specials["cls"], specials["sep"]
    template = processors.TemplateProcessing(
        single=f"{start} $A {end}",
        pair=f"{start} $A {end} $B:1 {end}:1",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in (start, end)],
    )
    trim = [processors.ByteLevel(add_prefix_space=True, trim_offsets=True)] if method == "bpe" else []
    tokenizer.post_processor = processors.Sequence([*trim, template]) if trim else template
    token_types = ["token_type_ids"] if segments else []
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_input_names=["input_ids", *token_types, "attention_mask"],
        **{f"{name}_token": token for name, token in specials.items()},
    )


def space_before_words(tokenizer: Any) -> None:
    """Make a tokenizer encode a single word as it does in running text, where a space comes before it.

    The generic fast tokenizer class ignores `add_prefix_space`, so this sets it on the pre-tokenizer.
    """
    splitter = tokenizer.backend_tokenizer.pre_tokenizer
    steps: Any = splitter if isinstance(splitter, pre_tokenizers.Sequence) else [splitter]
    for step in steps:
        if isinstance(step, pre_tokenizers.ByteLevel) and step.use_regex:
            step.add_prefix_space = True
        if isinstance(step, pre_tokenizers.Metaspace) and step.prepend_scheme == "never":
            step.prepend_scheme = "always"


def unknown_share(tokenizer: Any, texts: list[str]) -> float:
    """Return the share of the texts' characters that the tokenizer turns into its unknown token."""
    lost = 0
    for encoding in encode_untruncated(tokenizer, texts):
        tokens = zip(encoding.ids, encoding.offsets, strict=True)
        lost += sum(end - start for token, (start, end) in tokens if token == tokenizer.unk_token_id)
    return min(1.0, lost / max(1, sum(len(word) for text in texts for word in text.split())))


def check_unknown_share(name: str, tokenizer: Any, task: TaskData) -> float:
    """Return `unknown_share` for a sample of the task's text, and refuse a tokenizer that loses most."""
    splits = [*task.corpus, *task.splits.values()]
    rows = (row for split in splits[:1] for row in split.subset(SAMPLED_ROWS, seed=0).texts())
    share = unknown_share(tokenizer, [text[:SAMPLED_CHARACTERS] for row in rows for text in row])
    if share > 0.5:
        raise InputError(
            f"{splits[0].source}: the tokenizer of {name} turns {share:.0%} of this text into {tokenizer.unk_token}. "
            "Name a model that knows its script, or train a vocabulary with --model tiny."
        )
    return share


def plain_backend(tokenizer: Any) -> Tokenizer:
    """Return a copy of the Rust tokenizer without the truncation and padding that earlier calls left on."""
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    return backend


def tokenizer_digest(tokenizer: Any) -> str:
    """Return a digest of all that decides a tokenizer's output, for cache keys."""
    return digest([plain_backend(tokenizer).to_str(), tokenizer.all_special_ids, tokenizer.model_input_names])
