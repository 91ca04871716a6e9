"""The CRF and the readers, with the features that they use."""

import random

import numpy as np
import pycrfsuite
import pytest
from samples import tagged_rows

from selfpretrain.automl.deadline import Deadline
from selfpretrain.automl.learners import crf, reader
from selfpretrain.inference.reporting.entity_errors import errors_in
from selfpretrain.tasks import KINDS
from selfpretrain.tasks.scorer import Scorer
from selfpretrain.tasks.tables.tags import all_tags
from selfpretrain_runtime.members.matching import asking_words
from selfpretrain_runtime.members.ngrams import count
from selfpretrain_runtime.members.pair_similarity import leftovers
from selfpretrain_runtime.members.reader import Reader

pytestmark = pytest.mark.slow


def scorer_of(kind, tags=()):
    decoder = KINDS[kind].decoder.of({"classes": list(tags), "valid_tags": True})
    return Scorer(KINDS[kind], decoder, {tag: place for place, tag in enumerate(tags)})


def scores_of_reader(scorer, rows, train_rows, steps, folder):
    """Train a reader on the first rows, save and load it, and return its metrics on the rest."""
    dataset = reader.DATASETS[scorer.kind.head](scorer, rows[:train_rows], None, Deadline())
    network, taken = dataset.train(0, Deadline(), steps)
    assert taken == steps
    reader.save(dataset.reader, network, None, folder)
    return scorer.scored(Reader.load(folder, None).logits(rows[train_rows:]), rows[train_rows:]).metrics


def test_a_stored_crf_gives_the_probabilities_of_crfsuite(tmp_path):
    rows = tagged_rows(60)
    tags = all_tags([tag for row in rows for tag in row["tags"]])
    ids = [np.array(list(map(tags.index, row["tags"]))) for row in rows]
    seen = sorted(set(np.concatenate(ids).tolist()))
    trainer = crf.CrfTrainer(scorer_of("ner", tags), [row | {"label": row["tags"]} for row in rows])
    trainer.fit(1.0).save(tmp_path)
    trainer.train("theirs")
    words = "we saw a brand new nile near zinc".split()
    ours = np.exp(crf.Crf.load(tmp_path).logits([{"tokens": words}, {"tokens": ["pear"]}]))[: len(words)]
    with pycrfsuite.Tagger().open("theirs") as tagger:
        tagger.set([list(map(str, trainer.known.of(item))) for item in crf.features_of(words)])
        expected = [[tagger.marginal(str(tag), place) for tag in seen] for place in range(len(words))]
    np.testing.assert_allclose(ours[:, seen], expected, atol=1e-4)


def made_up_word(rng, letters="abcdefghijklmnopqrstuvwxyz", size=6):
    return "".join(rng.choices(letters, k=size))


def test_a_reader_tags_unseen_words_by_their_shape(tmp_path):
    rng, tags, rows = random.Random(0), ["O", "B-name", "I-name"], []
    for _ in range(150):
        is_name = [rng.random() < 0.3 and place % 2 == 0 for place in range(6)]
        tokens = [made_up_word(rng).title() if item else made_up_word(rng) for item in is_name]
        rows.append({"tokens": tokens, "label": [tags[item] for item in is_name]})
    assert scores_of_reader(scorer_of("ner", tags), rows, 120, 70, tmp_path)["f1"] > 0.95


HAN, THAI = "".join(map(chr, range(0x4E00, 0x4F00))), "".join(map(chr, range(0x0E01, 0x0E2F)))


@pytest.mark.parametrize(
    ("letters", "fact", "question"),
    [
        ("abcdefghijklmnopqrstuvwxyz", "{} owns {}. ", "What does {} own?"),
        (HAN, "{}有{}。", "{}有啥？"),
        (THAI, "{}มี{} ", "{}มีอะไร"),
    ],
    ids=["English", "Chinese", "Thai"],
)
def test_a_reader_finds_answers_by_words_that_it_never_saw(letters, fact, question, tmp_path):
    rng, rows = random.Random(0), []
    for _ in range(340):
        facts = [(made_up_word(rng, letters, 4), made_up_word(rng, letters, 3)) for _ in range(4)]
        context, (owner, thing) = "".join(fact.format(*item) for item in facts), rng.choice(facts)
        label = {"text": [thing], "answer_start": [context.index(thing)]}
        rows.append({"question": question.format(owner), "context": context, "label": label})
    assert scores_of_reader(scorer_of("qa"), rows, 300, 120, tmp_path)["exact_match"] > 0.85


def test_question_words_are_told_from_words_that_are_merely_common():
    questions = [f"{asker} did the {verb}" for asker in ("what", "what", "who") for verb in ("a", "b", "c", "d")]
    questions += ["what is it", "what is that", "who is it"] * 2
    found = asking_words([set(item.split()) for item in questions], {"the": 1, "did": 0.3, "is": 0.8, "who": 0.2})
    assert found == ["what", "who"]


def test_a_pair_shows_which_numbers_only_one_side_has():
    counts = count(["rose 5 percent", "up 5 percent", "rose 5 percent", "rose 7 percent"], "numbers", "caseless")
    assert leftovers(counts)[:, :4].any(1).tolist() == [False, True]


def test_errors_are_sorted_by_what_went_wrong():
    wanted = [("a", 0, 2), ("a", 3, 5), ("a", 6, 8), ("a", 9, 11)]
    found = [("a", 0, 2), ("b", 3, 5), ("a", 7, 8), ("a", 12, 13)]
    assert [error[0] for error in errors_in(wanted, found)] == ["Wrong type", "Wrong bounds", "Missed", "Not an entity"]
