"""Only what an annotator answered becomes a label. Where an export cannot tell, the user is asked."""

import json

import annotation_samples
import pytest
from annotation_samples import annotation, as_csv, labels_of, task
from samples import examples

from selfpretrain.errors import InputError

TEXTS = ["The kettle broke today", "The lamp is lovely", "The tent leaks badly"]
ADA = [[0, 3, "PER"]]


def plain_doccano(labels):
    return [{"id": number, "text": f"Ada left {number}", "label": label} for number, label in enumerate(labels)]


def test_lists_of_one_label_are_classes():
    assert labels_of("a.jsonl", plain_doccano([["keep"], [], ["return"]])) == ["keep", None, "return"]
    content = "text,labels\nit froze,['app']\nit is late,['post']\n"
    assert labels_of("a.csv", content) == labels_of("a.csv", kind="classification") == ["app", "post"]
    assert labels_of("a.csv", kind="multilabel") == [["app"], ["post"]]


@pytest.mark.parametrize(("one", "two", "last"), [(["a"], ["a", "b"], ["a", "b"]), ([1, 0], [1, 1], ["0", "1"])])
def test_a_late_row_with_two_labels_makes_the_file_multilabel(one, two, last):
    rows = [{"text": "x", "label": one}] * 5001 + [{"text": "y", "label": two}]
    assert labels_of("a.jsonl", rows)[-1] == last


@pytest.mark.parametrize(
    ("given", "read", "none"), [(ADA, ["B-PER", "O"], ["O", "O"]), (["a", "b"], ["a", "b"], [])], ids=["spans", "sets"]
)
def test_doccanos_empty_lists_are_asked_about(given, read, none):
    name = annotation_samples.doccano([("Ada left", given), ("Bo left", None), ("Ada came", given)])
    with pytest.raises(InputError, match="export.jsonl, line 2: .* --missing_labels absent .* unknown"):
        examples(name)
    assert labels_of(name, missing_labels="unknown") == [read, None, read]
    assert labels_of(name, missing_labels="absent") == [read, none, read]
    assert len(examples(name, labels="unused")[0]) == 3


def test_doccano_without_keys_of_its_own_is_asked_about_if_it_looks_unfinished():
    assert labels_of("a.jsonl", plain_doccano([ADA, [], ADA, ADA]))[1] == ["O", "O", "O"]
    assert labels_of("a.jsonl", missing_labels="unknown")[1] is None
    for labels in ([ADA, ADA, ADA, []], [[], [], ADA]):
        with pytest.raises(InputError, match="--missing_labels"):
            examples("a.jsonl", plain_doccano(labels))


def test_an_approved_text_with_no_label_has_none():
    rows = [row | {"annotation_approver": "ann"} for row in plain_doccano([["a", "b"], []])]
    assert labels_of("a.jsonl", rows) == [["a", "b"], []]


def test_label_studios_conll_is_asked_about_where_every_tag_is_o():
    content = "-DOCSTART- -X- O\nAda -X- _ B-PER\nleft -X- _ O\n\nBo -X- _ O\nleft -X- _ O\n"
    with pytest.raises(InputError, match="a.conll, line 5: every tag is O.* --missing_labels"):
        examples("a.conll", content)
    assert labels_of("a.conll", missing_labels="unknown") == [["B-PER", "O"], None]


def test_labels_that_prodigy_did_not_ask_about_are_not_taken_to_be_absent():
    decisions = [("x", "A"), ("x", "B"), ("y", "A")]
    rows = [{"text": text, "label": label, "answer": "accept"} for text, label in decisions]
    with pytest.raises(InputError, match="line 3: Prodigy did not ask about every label"):
        examples("a.jsonl", rows)
    assert labels_of("a.jsonl", missing_labels="unknown") == [["A", "B"], None]


def test_a_spacy_example_without_entities_says_nothing_of_them():
    pairs = [["Ada left", {"entities": ADA}], ["Bo left", {"cats": {"A": 1}}], ["We left", {"entities": []}]]
    assert labels_of("a.json", json.dumps(pairs), kind="ner") == [["B-PER", "O"], None, ["O", "O"]]


def flat(number, annotator, imported=None, **results):
    """Return a row of JSON-MIN, with its keys in Label Studio's order."""
    bookkeeping = {"annotator": annotator, "annotation_id": annotator and 10 * number + annotator}
    return {"text": TEXTS[number], **(imported or {}), "id": number, **results, **bookkeeping}


@pytest.mark.parametrize("save", [as_csv, json.dumps])
def test_a_free_text_field_does_not_keep_the_votes_on_a_task_apart(save):
    votes = [["bad", "bad", "good"], ["bad", "good", "good"]]
    rows = [
        flat(number, annotator, sentiment=vote, notes=f"Person {annotator} thought long about task {number}")
        for number, task_votes in enumerate(votes)
        for annotator, vote in enumerate(task_votes, 1)
    ]
    wanted = [{"text": [TEXTS[0]], "label": "bad"}, {"text": [TEXTS[1]], "label": "good"}]
    assert examples("export", save(rows))[0] == wanted


def test_different_texts_with_one_id_are_not_merged():
    rows = [{"body": text, "id": 7, "label": "a", "annotator": 1, "annotation_id": 1} for text in TEXTS]
    assert [row["text"][0] for row in examples("a.csv", as_csv(rows))[0]] == TEXTS


def test_an_annotation_outranks_an_imported_label_of_the_same_name():
    rows = [flat(0, annotator, {"label": vote}) for annotator, vote in enumerate(["bad", "good", "bad"], 1)]
    rows += [flat(1, 1, {"label": "good"}), flat(2, None, {"label": "good"})]
    assert labels_of("a.json", json.dumps(rows)) == ["bad", "good", None]
    with pytest.raises(InputError, match="a.csv: label has labels .* imported.* Export the project as JSON"):
        examples("a.csv", as_csv(rows))


def test_an_annotation_outranks_an_imported_label_of_another_name():
    rows = [flat(n, 1, {"label": "good"}, verdict=verdict) for n, verdict in enumerate(["bad", "good", "bad"])]
    assert labels_of("a.json", json.dumps(rows)) == ["bad", "good", "bad"]


def test_spans_are_of_the_field_that_they_fit_whatever_their_tag_is_called():
    data = {"body": "A long article that nobody marked", "summary": "Ada left"}
    [row], _ = examples("a.json", json.dumps([task("", annotation("Ada left", ADA)) | {"data": data}]))
    assert row["raw"] == "Ada left" and row["label"] == ["B-PER", "O"]


def test_a_pairwise_choice_is_a_class_of_both_texts():
    def compared(side):
        result = {"from_name": "better", "to_name": "better", "type": "pairwise", "value": {"selected": side}}
        return {"data": {"text": TEXTS[0], "rival": TEXTS[1]}, "annotations": [{"result": [result]}]}

    found, _ = examples("a.json", json.dumps(list(map(compared, ["left", "right", "none"]))))
    assert found == [{"text": TEXTS[:2], "label": label} for label in ("left", "right", None)]


def test_spans_of_hypertext_are_refused_by_name():
    value = {"start": "/p[1]", "end": "/p[1]", "startOffset": 0, "endOffset": 3, "hypertextlabels": ["PER"]}
    marked = {"result": [{"from_name": "who", "to_name": "page", "value": value}]}
    whole = {"data": {"html": "<p>Ada left us</p>", "label": "imported"}, "annotations": [marked]}
    for record in (whole, flat(0, 1, who=[value])):
        with pytest.raises(InputError, match="a.json: who marks parts of HyperText"):
            examples("a.json", json.dumps([record]))
