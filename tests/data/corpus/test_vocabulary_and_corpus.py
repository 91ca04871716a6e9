"""Vocabularies are reproducible, and a corpus holds all of the training text and none of the held-out text."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import topic_rows, write
from tokenizers import pre_tokenizers
from transformers import AutoTokenizer

from selfpretrain.config.schema import Data
from selfpretrain.data.corpus.cooccurrence import counted_vectors
from selfpretrain.data.corpus.packing import one_example_each, pack_lines, pack_segments, sentences
from selfpretrain.data.corpus.sequences import build_corpus, corpus_texts
from selfpretrain.data.task import load_task
from selfpretrain.data.vocabulary import space_before_words, train_vocabulary
from selfpretrain.training.example_flags import recipe_from_command
from selfpretrain.training.initialization import load_corpora, tokenizer_for
from selfpretrain.training.runs.run import plan_run

# Random words give the trainer many ties to break.
TRAIN_BOTH = """
import json, random
from selfpretrain.data.vocabulary import train_vocabulary
rng = random.Random(0)
texts = [" ".join("".join(rng.choices("abcdéfgñ日किुk", k=rng.randint(2, 7))) for _ in range(9)) for _ in range(300)]
found = [train_vocabulary(lambda: iter(texts), method, 900, True, True).get_vocab() for method in ("wordpiece", "bpe")]
"""


def vocabulary(texts, method="wordpiece", size=300):
    return train_vocabulary(lambda: iter(texts), method, size, True, True)


def test_vocabulary_training_repeats_exactly_in_another_process():
    here = {}
    exec(TRAIN_BOTH, here)
    there = subprocess.check_output([sys.executable, "-c", TRAIN_BOTH + "print(json.dumps(found))"])
    assert json.loads(there) == here["found"] and [len(found) for found in here["found"]] == [900, 900]


@pytest.mark.parametrize("method", ["wordpiece", "bpe"])
def test_accents_and_vowel_signs_survive(method):
    words = ["resume", "résumé", "कल", "काल", "कुल", "ป่า", "ปา", "日本"]
    tokenizer = vocabulary(words, method)
    encoded = [tuple(ids) for ids in tokenizer(words)["input_ids"]]
    assert len(set(encoded)) == len(words) and all(tokenizer.unk_token_id not in ids for ids in encoded)
    assert tokenizer("re\u0301sume\u0301")["input_ids"] == list(encoded[1])


@given(st.lists(st.integers(1, 90), max_size=30), st.integers(8, 40), st.integers(0, 5))
def test_no_layout_loses_or_reorders_a_token(sizes, length, seed):
    numbers = iter(range(1, 10**6))
    lines = [[next(numbers) for _ in range(size)] for size in sizes]
    rows = [lines[start : start + 2] for start in range(0, len(lines), 2)]
    for blocks in (pack_segments(lines, length, seed), pack_lines(lines, length, 0), one_example_each(rows, length)):
        blocks = list(blocks)
        assert [token for first, second in blocks for token in first + second if token] == list(
            range(1, sum(sizes) + 1)
        )
        assert all(first and len(first) + len(second) + 2 + bool(second) <= length for first, second in blocks)


def test_electras_segment_rules():
    blocks = list(pack_segments([[1] * 10] * 40_000, 128, 0))
    sizes = np.array([[len(first), len(second)] for first, second in blocks])
    full = sizes.sum(1) >= 125
    assert 1 - full.mean() == pytest.approx(0.05, abs=0.015)
    assert (sizes[full, 1] == 0).mean() == pytest.approx(0.1, abs=0.02)
    assert np.median(sizes[full, 0]) == pytest.approx(62, abs=6)


def test_sentences_end_at_punctuation_and_line_breaks_but_not_at_initials():
    assert sentences("J. Doe left the U.S. today. Why? No\nidea") == [
        "J. Doe left the U.S. today.",
        "Why?",
        "No",
        "idea",
    ]


@pytest.mark.parametrize("objective", ["electra", "mlm"])
def test_packed_blocks_have_their_special_tokens_and_all_the_text(objective):
    texts = ["a " * 3, "b " * 20, "c " * 5]
    task = load_task(Data(train_file=[write("t.txt", "\n".join(texts))], validation_size=0), "unused")
    tokenizer = vocabulary(texts, "bpe")  # its pad id is 1
    corpus = build_corpus(task.corpus, tokenizer, "packed", objective, 16, 0)
    batch = corpus.rows(np.arange(len(corpus)), 16)
    assert corpus.facts["tokens"] == 28 == (batch["input_ids"] > 4).sum()
    for ids, length in zip(batch["input_ids"], corpus.lengths, strict=True):
        assert (ids[0], ids[length - 1]) == (tokenizer.cls_token_id, tokenizer.sep_token_id) and (
            ids[length:] == 1
        ).all()


def test_an_edited_file_or_another_tokenizer_rebuilds_the_corpus():
    def tokens(text, size):
        task = load_task(Data(train_file=[write("t.txt", text)], validation_size=0), "unused")
        return build_corpus(task.corpus, vocabulary(["hello world"], size=size), "examples", "mlm", 32, 0).facts[
            "tokens"
        ]

    assert [tokens("hello world", 300), tokens("hello", 300), tokens("hello", 10)] == [2, 1, 5]


def test_no_validation_or_test_row_reaches_the_corpus_or_the_vocabulary():
    # Each row has a letter of its own, and appears twice.
    rows = [row | {"text": f"{row['text']} {chr(0x4E00 + number)}"} for number, row in enumerate(topic_rows(100))]
    write("train.jsonl", rows[:80] * 2)
    write("test.jsonl", rows[80:])
    write("dump.txt", "\n".join(row["text"].upper() for row in rows) + "\nextra ξ")
    flags = "--train_file train.jsonl --test_file test.jsonl --unlabeled_file dump.txt --validation_size 40"
    run = plan_run("pretrain_mlm", recipe_from_command(flags.split(), "pretrain_mlm"))
    tokenizer = tokenizer_for(run)
    corpus, _ = load_corpora(run, tokenizer)

    letters = {name: {texts[0][-1] for texts in split.texts()} for name, split in run.data.splits.items()}
    assert [len(found) for found in letters.values()] == [60, 20, 20]
    assert {piece for piece in tokenizer.get_vocab() if len(piece) == 1 and not piece.isascii()} == letters["train"] | {
        "ξ"
    }
    assert {texts[0][-1] for texts in corpus_texts(run.data.corpus)} == letters["train"] | {"ξ"}
    assert tokenizer.unk_token_id not in corpus.tokens


def test_counted_vectors_put_the_words_of_a_topic_together():
    rows = topic_rows(2000)
    task = load_task(Data(train_file=[write("t.jsonl", rows)]), "unused")
    tokenizer = vocabulary([row["text"] for row in rows])
    vectors, log_shares = counted_vectors(build_corpus(task.corpus, tokenizer, "examples", "mlm", 32, 0), tokenizer, 8)
    iron, zinc, plum, unseen = vectors[tokenizer.convert_tokens_to_ids(["iron", "zinc", "plum", "q"])]
    assert iron @ zinc / 8 > iron @ plum / 8 + 0.5 and not unseen.any()
    assert np.exp(log_shares).sum() == pytest.approx(1, rel=1e-4)


def test_a_character_that_the_vocabulary_never_saw_hides_only_itself():
    tokenizer = train_vocabulary(lambda: iter(["great day"] * 5), "wordpiece", 300, True, True)
    assert tokenizer.tokenize("great😀day жgreat") == ["great", "[UNK]", "day", "[UNK]", "great"]


def test_single_characters_gives_each_character_without_spaces_a_token():
    texts = ["とうきょう ที่นี่ tokyo"] * 5
    tokenizer = train_vocabulary(lambda: iter(texts), "wordpiece", 300, True, True, single_characters=True)
    assert tokenizer.tokenize(texts[0]) == [*"とうきょう", "ที่", "นี่", "tokyo"]


def test_a_word_given_alone_has_the_pieces_that_it_has_in_running_text(tmp_path):
    train_vocabulary(lambda: iter(["we saw the river"] * 5), "bpe", 300, False, False).save_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    in_text = tokenizer(" saw the river").input_ids
    assert tokenizer(["saw", "the", "river"], is_split_into_words=True).input_ids != in_text
    space_before_words(tokenizer)
    assert tokenizer(["saw", "the", "river"], is_split_into_words=True).input_ids == in_text
