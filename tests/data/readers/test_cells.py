"""Spreadsheet cells are read as they are shown, and invisible or broken characters do not split a word."""

import io
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from annotation_samples import labels_of
from samples import LEARN, examples, run, tagged_rows, write

import selfpretrain
from selfpretrain.automl.frame_files import FrameFiles
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables.label_formats import find_kind
from selfpretrain_runtime.words import words_in


def sheet(labels, number_format="General"):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["text", "clause"])
    for number, label in enumerate(labels, 2):
        book.active.append([f"about lease {number}", label])
        book.active.cell(number, 2).number_format = number_format
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("codes", [["1.1", "1.10", "2.5"], ["1.1", "2.5"] * 2])
def test_codes_typed_as_text_are_classes(codes):
    assert labels_of("a.xlsx", sheet(codes)) == labels_of("a.xlsx", label_column_name=["clause"]) == codes
    assert labels_of("a.xlsx", kind="regression") == list(map(float, codes))


def test_numbers_that_may_be_codes_or_amounts_are_asked_about():
    with pytest.raises(InputError, match="column clause: its numbers are typed as text.* --kind"):
        examples("a.xlsx", sheet([f"{number}.25" for number in range(30)]))
    with pytest.raises(InputError, match="1.1 and 1.10 may be two codes or one amount.* --kind"):
        examples("a.csv", "text,label\n" + "a b,1.1\nc d,1.10\n" * 2)


@pytest.mark.parametrize(
    ("cells", "number_format", "labels"),
    [
        ([1, "001", 20, 1234], "000", ["001", "001", "020", "1234"]),
        ([7, "A-07"], '"A-"00', ["A-07", "A-07"]),
        ([12345, "012-345"], r"000\-000", ["012-345", "012-345"]),
        ([3.14159, 2.5], "0.00", [3.14159, 2.5]),
        ([0.125, 0.5], "0%", [0.125, 0.5]),
    ],
)
def test_a_code_is_read_as_it_is_shown_and_an_amount_in_full(cells, number_format, labels):
    assert labels_of("a.xlsx", sheet(cells, number_format)) == labels


def test_training_asks_about_a_class_that_is_typed_in_two_ways():
    content = "text,label\nx,Spam\ny,spam\nz,ham\n"
    with pytest.raises(InputError, match="a.csv: Spam and spam count as different classes.* --exact_labels"):
        examples("a.csv", content, labels="required")
    assert labels_of("a.csv", labels="required", exact_labels=True) == ["Spam", "spam", "ham"]


@pytest.mark.parametrize("mark", "\xad\u200b\u200c\u200d\u200e\u200f\u2060\u202a\u2066\u061c\ufeff", ids=ascii)
def test_an_invisible_mark_stays_in_its_word(mark):
    assert words_in(f"Ada Lind{mark}qvist left.") == ["Ada", f"Lind{mark}qvist", "left", "."]


def test_an_invisible_mark_neither_splits_an_entity_nor_extends_it():
    text = "\u2068New \u200eYork\u2069 sleeps"
    [row], _ = examples("a.jsonl", [{"text": text, "entities": [[0, 11, "LOC"]]}])
    assert row["tokens"] == ["New", "York", "sleeps"] and row["label"] == ["B-LOC", "I-LOC", "O"]
    assert row["entities"] == [{"start": 1, "end": 10, "label": "LOC"}]


def test_ordinary_text_is_split_into_words_as_saved_models_expect():
    assert words_in("it's 3.5 👩‍💻 ก\u200bข") == ["it", "'", "s", "3", ".", "5", "👩‍💻", "ก", "\u200b", "ข"]


def test_tokens_given_as_records_are_words():
    row = {"tokens": [{"text": "Ada", "id": 0}, {"text": "left", "id": 1}], "tags": ["B-PER", "O"]}
    assert examples("a.jsonl", [row])[0] == [{"tokens": ["Ada", "left"], "label": ["B-PER", "O"]}]


def test_half_an_emoji_may_be_in_any_cell_of_the_training_data():
    rows = [{"id": "a\ud83d", "text": "awful \ud83d", "label": "bad\ud83d", "note\ud83d": None}]
    frame = pd.DataFrame([list(rows[0].values())], columns=pd.Index(list(rows[0]), dtype=object), dtype=object)
    for name in (write("a.jsonl", rows), FrameFiles(Path()).as_flag(frame)):
        assert examples(name)[0] == [{"text": ["awful ?"], "label": "bad?"}]


def test_a_tagger_handles_broken_emoji_invisible_marks_and_token_records():
    run("ner", "--train_file", write("train.jsonl", tagged_rows(300)), *LEARN, "--output_dir", "out")
    model = selfpretrain.load("out")

    texts = ["we saw iron", "we saw plum \ud83d"]
    file = Path(write("cut.jsonl", [{"text": text, "by": {"name": text}} for text in texts]))
    for given in (file, texts, pd.Series(texts, dtype=object), pd.DataFrame({"text": texts}, dtype=object)):
        assert [tags[2] for tags in model.predict(given)["prediction"]] == ["B-metal", "B-fruit"]

    [entities] = model.predict(["we saw cop\xadper"])["entities"]
    assert [span["text"] for span in entities] == ["cop\xadper"]

    tokens = [{"text": word, "id": number} for number, word in enumerate(texts[0].split())]
    [entities] = model.predict([{"text": texts[0], "tokens": tokens}])["entities"]
    assert [(span["start"], span["end"], span["label"]) for span in entities] == [(7, 11, "metal")]


def test_scores_that_are_written_in_several_ways_are_amounts():
    assert find_kind(["1.000", "3.8", "3.80", "3.800", "5", "0.25"] * 5, "a.tsv") == "regression"
