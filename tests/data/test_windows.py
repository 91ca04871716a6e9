"""Tags and answer spans survive being cut into windows and put together again."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfpretrain.data.vocabulary import train_vocabulary
from selfpretrain.tasks import ner, qa, text
from selfpretrain_runtime.encoding import IGNORE, Limits
from selfpretrain_runtime.kinds.answers import SpanDecoder
from selfpretrain_runtime.kinds.tags import word_logits

WORDS = st.lists(st.text("abcé日-", min_size=1, max_size=9), min_size=1, max_size=60)
SIZES = {"length": st.integers(10, 40), "overlap": st.integers(0, 30)}


@pytest.fixture(scope="module", params=["wordpiece", "bpe"])
def tokenizer(request):
    return train_vocabulary(lambda: iter(["abc cab é 日 ab-c"] * 3), request.param, 270, True, True)


def rows_of(columns):
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


@given(words=WORDS, **SIZES)
def test_every_word_is_tagged_once_at_its_first_token(tokenizer, words, length, overlap):
    windows = rows_of(ner.encode(tokenizer, {"tokens": [words]}, Limits(length, overlap)))
    assert all(len(row["input_ids"]) == len(row["words"]) <= length for row in windows)
    assert [word for row in windows for word in row["words"] if word != IGNORE] == list(range(len(words)))
    # With token ids for logits, each word must come back with the id of its own first token.
    [found] = word_logits(windows, [np.array(row["input_ids"])[:, None] for row in windows], [len(words)], ["O"])
    assert found[:, 0].tolist() == [tokenizer([word], is_split_into_words=True)["input_ids"][1] for word in words]


@given(words=WORDS, question=WORDS, place=st.integers(0, 59), **SIZES)
def test_an_answer_comes_back_from_any_window_that_holds_it(tokenizer, words, question, place, length, overlap):
    place %= len(words)
    context, answer = (
        "  ".join(words),
        {"text": [words[place]], "answer_start": [sum(len(w) + 2 for w in words[:place])]},
    )
    batch = {"question": [" ".join(question)], "context": [context]}
    windows = rows_of(qa.encode(tokenizer, batch, Limits(length, overlap)))
    logits = [np.zeros((row["length"], 2)) for row in windows]
    spans = [qa.answer_positions(row["first"], row["starts"], row["ends"], answer) for row in windows]
    for values, (start, end) in zip(logits, spans, strict=True):
        values[start, 0] = values[end, 1] = 9

    assert all(row["length"] <= length for row in windows)
    assert {end for row in windows for end in row["ends"]} >= {len(context)}
    if len(tokenizer.tokenize(words[place])) == 1:
        assert any(span != (0, 0) for span in spans)
    if any(span != (0, 0) for span in spans):
        [found] = SpanDecoder(5, 99, 0.0).decode(windows, logits, [context])
        assert (found["prediction"], found["answer_start"]) == (words[place], answer["answer_start"][0])


@given(first=WORDS, second=WORDS, **SIZES)
def test_truncation_matches_transformers_and_windows_cover_the_text(tokenizer, first, second, length, overlap):
    for texts in ([" ".join(first)], [" ".join(first), " ".join(second)]):
        [ours] = rows_of(text.encode(tokenizer, {"text": [texts]}, Limits(length)))
        assert ours["input_ids"] == tokenizer(*texts, truncation=True, max_length=length)["input_ids"]
        assert ours["cut"] == (len(tokenizer(*texts)["input_ids"]) > length)
    windows = text.encode(tokenizer, {"text": [[" ".join(first)]]}, Limits(length, windows=True))["input_ids"]
    assert [token for ids in windows for token in ids[1:-1]] == tokenizer(" ".join(first))["input_ids"][1:-1]


def test_head_and_tail_truncation_gives_a_quarter_of_the_length_to_the_head(tokenizer):
    long = " ".join(np.random.default_rng(0).choice(["abc", "cab", "é", "日"], 60))
    whole = tokenizer(long)["input_ids"]
    rows = text.encode(tokenizer, {"text": [[long]]}, Limits(22, windows=True, ends=True))
    assert rows["input_ids"] == [whole[:6] + whole[-16:]] and rows["cut"] == [True]
