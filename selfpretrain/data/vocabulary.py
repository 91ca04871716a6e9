"""Train a vocabulary on the corpus, with the same result on every run."""

import string
from collections.abc import Callable, Iterator
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from selfpretrain.storage import digest

Texts = Callable[[], Iterator[str]]
WORDPIECE_SPECIALS = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
BPE_SPECIALS = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
LONGEST_WORD = 1000  # characters; languages written without spaces pass WordPiece's usual 100


def wordpiece_tokenizer(pieces: dict[str, int] | None, lowercase: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(pieces, unk_token="[UNK]", max_input_chars_per_word=LONGEST_WORD))
    # BERT's own accent stripping also removes the vowel signs of Indic scripts.
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFC(), normalizers.BertNormalizer(strip_accents=False, lowercase=lowercase)]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def train_wordpiece(texts: Texts, size: int, lowercase: bool, fewest: int) -> Tokenizer:
    """The trainer numbers `##x` pieces in hash order and breaks ties by number, so they are numbered beforehand."""
    tokenizer = wordpiece_tokenizer(None, lowercase)
    normalise, split = tokenizer.normalizer.normalize_str, tokenizer.pre_tokenizer.pre_tokenize_str
    letters = set(normalise(string.printable))
    for text in texts():
        if not text.isascii():
            letters.update(normalise(text))
    alphabet = sorted(letter for letter in letters if split(letter))
    continuations = [f"##{letter}" for letter in alphabet if len(split(normalise(f"a{letter}"))) == 1]
    fixed = [*WORDPIECE_SPECIALS.values(), *alphabet, *continuations]
    trainer = trainers.WordPieceTrainer(
        vocab_size=size, min_frequency=fewest, special_tokens=fixed, show_progress=False
    )
    tokenizer.train_from_iterator(texts(), trainer)
    return wordpiece_tokenizer(tokenizer.get_vocab(), lowercase)  # a fresh one, in which letters are not special


def train_bpe(texts: Texts, size: int, lowercase: bool, fewest: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), *([normalizers.Lowercase()] if lowercase else [])])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=fewest,
        special_tokens=list(BPE_SPECIALS.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts(), trainer)
    return tokenizer


def train_vocabulary(
    texts: Texts, method: str, size: int, lowercase: bool, segments: bool, fewest: int = 0
) -> PreTrainedTokenizerFast:
    """Every letter of the corpus gets a piece, even where that takes more than `size`. A longer piece must
    occur `fewest` times.
    """
    train, specials = (train_wordpiece, WORDPIECE_SPECIALS) if method == "wordpiece" else (train_bpe, BPE_SPECIALS)
    tokenizer = train(texts, size, lowercase, fewest)
    start, end = specials["cls"], specials["sep"]
    template = processors.TemplateProcessing(
        single=f"{start} $A {end}",
        pair=f"{start} $A {end} $B:1 {end}:1",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in (start, end)],
    )
    trim = [processors.ByteLevel(add_prefix_space=True, trim_offsets=True)] if method == "bpe" else []
    tokenizer.post_processor = processors.Sequence([*trim, template]) if trim else template
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_input_names=["input_ids", *["token_type_ids"] * segments, "attention_mask"],
        **{f"{role}_token": token for role, token in specials.items()},
    )


def plain_backend(tokenizer: Any) -> Tokenizer:
    """A copy of the Rust tokenizer without the truncation and padding that earlier calls left switched on."""
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    return backend


def tokenizer_digest(tokenizer: Any) -> str:
    return digest([plain_backend(tokenizer).to_str(), tokenizer.all_special_ids, tokenizer.model_input_names])
