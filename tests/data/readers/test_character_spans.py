"""Entities that are given as character offsets become tags of words."""

import json

import pytest
from samples import examples, write

from selfpretrain.cli.main import main

TEXT = "Ada left New York."
TAGS = ["B-PER", "O", "B-LOC", "I-LOC", "O"]
SPANS = [(0, 3, "PER"), (9, 17, "LOC")]


@pytest.mark.parametrize(
    ("column", "written"),
    [
        ("label", lambda start, end, name: [start, end, name]),
        ("spans", lambda start, end, name: {"start": start, "end": end, "label": name}),
        ("entities", lambda start, end, name: {"start_offset": start, "end_offset": end, "label": name}),
        ("entities", lambda start, end, name: {"name": TEXT[start:end], "span": [start, end], "type": name}),
    ],
)
def test_spans_are_read_with_no_flag_and_printed_in_one_form(column, written, capsys):
    rows = [{"text": TEXT, column: [written(*span) for span in SPANS]}, {"text": "Nobody came", column: []}]
    found, remarks = examples("a.jsonl", rows)
    assert [row["label"] for row in found] == [TAGS, ["O", "O"]] and not remarks
    assert main(["check", write("a.jsonl", rows), "--rows"]) == 0
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["text"], row["entities"]) for row in printed] == [(TEXT, list(map(list, SPANS))), ("Nobody came", [])]


@pytest.mark.parametrize(
    ("text", "span", "tags"),
    [
        ("東京タワーへ", [0, 2, "x"], "BIOOOO"),
        ("我在NASA工作", [2, 6, "x"], "OOBOO"),
        ("ไปที่น่าน", [5, 9, "x"], "OOOBII"),  # a letter keeps its marks
    ],
)
def test_without_spaces_an_entity_may_begin_at_any_character(text, span, tags):
    [row], remarks = examples("a.jsonl", [{"text": text, "entities": [span]}])
    assert "".join(tag[0] for tag in row["label"]) == tags and not remarks


def test_spans_that_tags_cannot_express_are_reported_and_kept_for_scoring():
    spans = [[[9, 17, "LOC"], [13, 17, "PER"]], [[0, 2, "PER"]], [[0, 4, "PER"]], [[0, 99, "PER"]], [[0, 3, "PER"]]]
    found, remarks = examples("a.jsonl", [{"text": TEXT, "entities": row_spans} for row_spans in spans])
    assert [[list(span.values()) for span in row["entities"]] for row in found] == [*spans[:2], spans[4], spans[4]]
    assert found[0]["label"][2:4] == ["B-LOC", "I-LOC"] and found[1]["label"][0] == "B-PER"
    for line, words in enumerate(("overlap", "cuts a word", "spaces at the edge", "outside the text"), 1):
        assert any(f"line {line}:" in remark and words in remark for remark in remarks)


def test_offsets_that_count_an_emoji_twice_are_corrected_by_the_entity_text():
    span = {"start": 3, "end": 6, "label": "PER", "text": "Ada"}
    [row], [remark] = examples("a.jsonl", [{"text": "😀 Ada left", "entities": [span]}])
    assert row["entities"] == [{"start": 2, "end": 5, "label": "PER"}] and "UTF-16" in remark


def test_choices_that_also_carry_spans_are_not_entities():
    row = {"context": TEXT, "choices": ["by sea", "by air"], "label": 0, "spans": [[0, 3, "PER"]]}
    assert examples("a.jsonl", [row])[0][0]["choices"] == row["choices"]
