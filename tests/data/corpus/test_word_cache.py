"""Tokenising word by word gives the same ids as the tokenizer itself."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import normalizers, pre_tokenizers

from selfpretrain.data.corpus import word_cache
from selfpretrain.data.corpus.word_cache import WordCache, splits_at_spaces
from selfpretrain.data.vocabulary import plain_backend, train_vocabulary

PIECES = [*"ab ab .,'s1Σé日İ", *" " * 8, "\u0301", "\t", "\n", "\xa0", "\0", "\u200b", "'s", "[MASK]", "<s>", "😀"]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=8)


def backend_of(method):
    texts = [" ".join([first + second, second, first]) for first in PIECES for second in PIECES]
    backend = plain_backend(train_vocabulary(lambda: iter(texts), method, 500, True, True))
    backend.encode_special_tokens = True
    return backend


@pytest.mark.parametrize("like", ["wordpiece", "bpe", "bert", "roberta"])
def test_the_cache_gives_the_tokenizers_own_ids(like, monkeypatch):
    monkeypatch.setattr(word_cache, "MOST_CHARACTERS", 200)
    backend = backend_of("bpe" if like in ("bpe", "roberta") else "wordpiece")
    if like == "bert":
        backend.normalizer = normalizers.BertNormalizer()
    if like == "roberta":
        backend.normalizer, backend.pre_tokenizer = None, pre_tokenizers.ByteLevel(add_prefix_space=False)
    assert splits_at_spaces(backend)
    cache = WordCache(backend)

    @settings(max_examples=150)
    @given(TEXTS)
    def same(texts):
        assert cache.encode(texts) == [backend.encode(text, add_special_tokens=False).ids for text in texts]

    same()


def test_tokenizers_that_look_across_spaces_are_not_cached():
    with_phrase, rewriting, unsplit = (backend_of("wordpiece") for _ in range(3))
    with_phrase.add_tokens(["new york"])
    rewriting.normalizer = normalizers.Replace("a b", "c")
    unsplit.pre_tokenizer = None
    assert not any(map(splits_at_spaces, (with_phrase, rewriting, unsplit)))
