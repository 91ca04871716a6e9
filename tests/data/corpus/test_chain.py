"""The TF-IDF chain puts each sentence after the most similar one from another example."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import write

from selfpretrain.config.schema import Data
from selfpretrain.data.corpus import chain as chaining
from selfpretrain.data.corpus.chain import chain, tfidf
from selfpretrain.data.corpus.sentence_order import reordered
from selfpretrain.data.task import load_task


def test_a_chain_worked_by_hand():
    """0 may not take its own example's 1, and takes 4, which shares more with it than 2 does. From 4, the short 3
    beats 1. 3 shares nothing with what is left, so the earliest follows: 1. Then come 2, by `red`, and 5."""
    sentences = ["red apple tree", "red apple tree house", "red car", "pie", "apple tree pie pie", "blue car"]
    vectors = tfidf(sentences)
    red, car = 1 + np.log(7 / 4), 1 + np.log(7 / 3)  # the idf of a word in 3, and in 2, of 6 sentences
    assert (vectors @ vectors.T)[0, 2] == pytest.approx(red / (3**0.5 * np.hypot(red, car)))
    assert chain(vectors, np.array([0, 0, 1, 2, 3, 4])).tolist() == [0, 4, 3, 1, 2, 5]


def naive_chain(cosines, example_ids):
    order, left = [0], list(range(1, len(example_ids)))
    while allowed := [other for other in left if example_ids[other] != example_ids[order[-1]]]:
        order.append(max(allowed, key=lambda other: (round(cosines[order[-1], other], 5), -other)))
        left.remove(order[-1])
    return order


def random_sentences(count, seed=0):
    rng, words = random.Random(seed), [f"w{number}" for number in range(1500)]
    return [
        " ".join(rng.choices(words, [1 / rank for rank in range(1, 1501)], k=rng.randint(5, 20))) for _ in range(count)
    ]


def test_the_exact_chain_equals_the_naive_greedy_one():
    vectors, example_ids = tfidf(random_sentences(300)), np.arange(300)
    assert chain(vectors, example_ids).tolist() == naive_chain((vectors @ vectors.T).toarray(), example_ids)


@given(
    st.lists(st.lists(st.sampled_from(["a b", "b c", "c", "d d", "?!", "中文"]), min_size=1, max_size=2), min_size=1),
    st.booleans(),
)
def test_every_sentence_comes_once_and_never_after_its_own_example(rows, exact):
    example_ids = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    order = chain(tfidf(sentence for row in rows for sentence in row), example_ids, exact)
    assert sorted(order) == list(range(len(example_ids)))
    assert len(rows) == 1 or np.diff(example_ids[order]).all()


def test_the_approximate_chain_comes_close(monkeypatch):
    monkeypatch.setattr(chaining, "ENTRIES", 300)
    vectors, example_ids = tfidf(random_sentences(2000)), np.arange(2000) // 2
    exact, approximate = (chain(vectors, example_ids, exact) for exact in (True, False))
    similarity = [vectors[order[1:]].multiply(vectors[order[:-1]]).sum() for order in (exact, approximate)]
    assert exact.tolist() != approximate.tolist() and similarity[1] > 0.95 * similarity[0]


@pytest.mark.parametrize("rule", ["shuffled", "tfidf"])
def test_reordering_keeps_every_sentence_and_separates_neighbours(rule, tmp_path):
    rows = [[f"Row {n} starts. Row {n} goes on!", f"Ende {n} größer"] for n in range(40)]
    found = [sentence for [sentence] in reordered(iter(rows), rule, 0, tmp_path)]
    assert sorted(found) == sorted(
        s for n in range(40) for s in (f"Row {n} starts.", f"Row {n} goes on!", f"Ende {n} größer")
    )
    together = sum(one.split()[1] == other.split()[1] for one, other in zip(found, found[1:], strict=False))
    assert together <= (8 if rule == "shuffled" else 0) and not list(tmp_path.glob("sentences"))


def test_halves_share_their_held_out_rows_and_no_training_row():
    name = write("t.jsonl", [{"text": f"row number {n}", "label": n % 2} for n in range(110)])
    a, b = (load_task(Data(train_file=[name], validation_size=10, half=half), "required") for half in "ab")
    assert a.splits["validation"].ids == b.splits["validation"].ids
    assert len(a.corpus[0]) == len(b.corpus[0]) == 50 and not set(a.corpus[0].ids) & set(b.splits["train"].ids)
