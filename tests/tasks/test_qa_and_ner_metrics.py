"""SQuAD's scores and span decoding, and the scores of whole entities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from selfpretrain.tasks.ner_metrics import entity_scores
from selfpretrain.tasks.qa import squad_scores
from selfpretrain_runtime.kinds.answers import SpanDecoder
from selfpretrain_runtime.kinds.tags import entities_of


def test_squad_scores_by_hand():
    scores = squad_scores(
        ["The Eiffel tower!", "big red car", "", "x"], [["eiffel Tower"], ["bus", "red car park here"], [], []]
    )
    assert scores == pytest.approx({"exact_match": 0.5, "f1": (1 + 4 / 7 + 1 + 0) / 4})


def test_decoding_skips_backward_and_overlong_spans_and_can_abstain():
    window = {"example": 0, "first": 1, "starts": [0, 2, 4], "ends": [1, 3, 5]}
    logits = np.array([[4, 4], [5, 0], [0, 1], [1, 6]], float)

    def answer(longest, threshold):
        return SpanDecoder(20, longest, threshold).decode([window], [logits], ["a b c"])[0]["prediction"]

    assert [answer(3, None), answer(2, None), answer(2, 0), answer(2, 2)] == ["a b c", "c", "", "c"]


def test_entities_count_only_when_whole():
    scores = entity_scores([["B-A", "I-A", "B-B"]], [["B-A", "O", "B-B"]])
    assert scores == {"f1": 0.5, "precision": 0.5, "recall": 0.5, "f1/A": 0, "f1/B": 1}


@pytest.mark.parametrize(
    ("predicted", "answer", "exact", "f1"),
    [("港町", "東の港町", 0, 2 / 3), ("港町。", "港町", 1, 1), ("น่าน", "เมืองน่าน", 0, 0.6), ("port", "ports", 0, 0)],
)
def test_answers_without_spaces_get_credit_by_the_character(predicted, answer, exact, f1):
    assert squad_scores([predicted], [[answer]]) == pytest.approx({"exact_match": exact, "f1": f1})


@given(st.lists(st.sampled_from(["O", "B-a", "I-a", "B-b-c", "I-b-c"])))
def test_entities_are_those_of_seqeval(tags):
    assert entities_of(tags) == [(name, first, last + 1) for name, first, last in get_entities(tags)]
