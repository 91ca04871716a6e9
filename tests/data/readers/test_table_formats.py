"""A table gives the same examples however it was saved, or a message that names the cause."""

import csv
import gzip
import io
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import examples, topic_rows, write

from selfpretrain.config.schema import Data
from selfpretrain.data.readers.opening import open_table
from selfpretrain.errors import InputError

TEXT = st.text(st.sampled_from([*"abé€ ,;|\t\n\"'#{[=\\"]), max_size=12).map(lambda text: f"x{text}y")
TABLES = st.lists(
    st.tuples(TEXT | st.sampled_from(["NA", "null", '"q"']), st.sampled_from(["None", "01", "1", "b c"])),
    min_size=1,
    max_size=12,
)
ROWS = [(row["text"], row["label"]) for row in topic_rows(30)]


def expected(rows):
    return [{"text": [text], "label": label} for text, label in rows], []


def delimited(rows, separator=",", header=("text", "label"), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, **dialect).writerows([header, *rows] if header else rows)
    return buffer.getvalue()


@given(
    rows=TABLES,
    separator=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    name=st.sampled_from(["a.csv", "a.tsv", "a.txt", "a"]),
    title=st.sampled_from(["", "Export of tickets\n\n"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_delimited_round_trip(rows, separator, quoting, ending, encoding, name, title, pack):
    text = title + delimited(rows, separator, (" Text", "LABEL "), quoting=quoting, lineterminator=ending)
    assert examples(name, pack((text + ending).encode(encoding))) == expected(rows)


@given(rows=TABLES, form=st.sampled_from(["jsonl", "records", "columns", "split", "parquet", "xlsx"]))
def test_other_formats_round_trip(rows, form):
    frame, buffer = pd.DataFrame(rows, columns=["text", "label"]), io.BytesIO()
    if form == "parquet":
        frame.to_parquet(buffer)
    elif form == "xlsx":
        frame.to_excel(buffer, index=False, startrow=2)
    else:
        frame.to_json(buffer, orient="records" if form == "jsonl" else form, lines=form == "jsonl")
    assert examples("data", buffer.getvalue()) == expected(rows)


@given(rows=TABLES)
def test_fasttext_round_trip(rows):
    rows = [(" ".join(text.split()), label.replace(" ", "_")) for text, label in rows]
    assert examples("data.txt", "".join(f"__label__{label} {text}\n" for text, label in rows)) == expected(rows)


def test_raw_tsv_keeps_its_quote_marks_and_every_row():
    rows = [('"Open quote only', "a"), ('He said "hi" twice', "b"), ('closing"', "a"), ('"Whole"', "b"), *ROWS]
    assert examples("a.tsv", "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in rows)) == expected(rows)


def test_no_header_unknown_names_and_columns_by_number():
    assert examples("a.csv", delimited(ROWS, header=None)) == expected(ROWS)
    assert examples("a.csv", delimited(ROWS, header=("Nachricht", "Thema"))) == expected(ROWS)
    wide = delimited([(label, "x", text) for text, label in ROWS], header=None)
    assert examples("a.csv", wide, text_column_names=["3"], label_column_name=["1"]) == expected(ROWS)


def test_globs_and_folders():
    write("parts/license_requests.csv", delimited(ROWS[:9]))
    write("parts/more.jsonl", [{"text": text, "label": label} for text, label in ROWS[9:]])
    write("parts/README.md", "Not data")
    assert examples("parts") == examples("parts/[lm]*") == expected(ROWS)


def test_prose_with_commas_is_plain_text():
    lines = ["Well, it rains.", "Yes, and it snows.", "No, it does not."]
    assert examples("a.txt", "\n".join(lines))[0] == [{"text": [line], "label": None} for line in lines]


def test_an_empty_text_and_a_blank_label_are_reported_by_line():
    found, remarks = examples("a.csv", "text,label\nnull,None\n,1\nNA,\nx,1.0\ny,01\n,\nz,1,surplus\n")
    assert [(row["text"][0], row["label"]) for row in found] == [
        ("null", "None"),
        ("NA", None),
        ("x", "1"),
        ("y", "01"),
    ]
    assert remarks == [
        "a.csv, line 3: skipped, no text",
        "a.csv, line 4: no label",
        "a.csv, line 8: skipped, more cells than the table's 2 columns",
    ]


def test_the_recipes_kind_wins_and_decimal_commas_are_numbers():
    assert [row["label"] for row in examples("a.csv", "text,label\na,1\nb,2\n", kind="regression")[0]] == [1.0, 2.0]
    assert [row["label"] for row in examples("a.csv", "text;score\na;0,5\nb;1.234,5\n", kind="regression")[0]] == [
        0.5,
        1234.5,
    ]


@pytest.mark.parametrize(
    "content",
    [
        [{"text": "x", "labels": ["b", "a"]}, {"text": "y", "labels": ["a"]}, {"text": "z", "labels": ["b"]}],
        'text,labels\nx,"a, b"\ny,a\nz,b\n',
        "text,labels\nx,a|b\ny,a\nz,b\n",
        "text,labels\nx,\"['a', 'b']\"\ny,['a']\nz,['b']\n",
        "text,labels\nx,['a' 'b']\ny,['a']\nz,['b']\n",
        "id,text,a,b\n1,x,1,1\n2,y,1,0\n3,z,0,1\n",
        "__label__a __label__b x\n__label__a y\n__label__b z\n",
    ],
)
def test_multilabel_formats_give_the_same_targets(content):
    assert [row["label"] for row in examples("data", content)[0]] == [["a", "b"], ["a"], ["b"]]


def two_sheets():
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["text"])
    book.create_sheet("Other").append(["text"])
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("text;label\na;4,27\nb;3\n", {}, "4,27 may be one number or several labels. Pass --kind"),
        ("text;label\na;1,234\nb;3\n", {"kind": "regression"}, "decimals or thousands. Pass --decimal"),
        ("text,topic,sentiment\na,b,c\n", {}, "any of sentiment, topic. Pass --label_column_name"),
        ("text,label,label\na,b,c\n", {}, "two columns are called label"),
        ("text,label\na,b\n", {"text_column_names": ["txt"]}, "no column txt .* Did you mean text"),
        ('text,label\na,x\n"open,x\nb,y\nc,x\n', {}, "line 3: a quote mark opened here runs on to line 5"),
        ("text,label\n" + "a,x\n" * 90 + "a,x,y\n" * 10, {}, "10 of 100 rows are unusable(.|\n)*lines 92-101"),
        ("text,label\nab,x\n".encode("utf-16-le"), {}, "--encoding utf-16-le"),
        ("text,label\nпривет мой друг,да\n".encode("cp1251"), {}, "pass --encoding"),
        pytest.param(
            b"text,y\nit\x92s,a\n" + b"a b,c\n" * 200_000 + "é,a".encode(), {}, "line 2: not utf-8", id="late"
        ),
        ("text,label\né,x\n".encode() + b"\xff,y\n", {}, "line 3: not utf-8 text. Name it with --encoding"),
        (gzip.compress(b"text,label\n" * 999)[:-9], {}, "gzip data is damaged"),
        ('[{"text": "a"},\n{"text": }]', {}, "line 2, column 10: not valid JSON"),
        (two_sheets(), {}, r"\(Sheet, Other\) with --sheet"),
        (bytes(range(256)) * 9, {}, "not UTF-8"),
        ("text,label\n" + "x,a\ny,b\n" * 2500 + "z,a|b\n", {}, "later ones have decimals or lists. Pass --kind"),
        ("text;label\na;993,500\nb;1,250,500\n", {}, "Pass --kind regression"),
        ("text\tlabel\nx\ta, b|c\ny\tc|d\n", {"kind": "multilabel"}, "Pass --label_delimiter"),
        ("text,price,quality\nx,0,1\ny,1,1\n", {}, "any of price, quality"),
        ("", {}, "no rows"),
        ("text,label\n", {}, "no rows"),
        ("text," * 5001 + "\n", {}, "over the limit of 5,000"),
        ("text,label\n" + "".join(f"a,c{n}\n" for n in range(10_001)), {}, "line 10002: more than 10,000 classes"),
    ],
    ids=lambda value: "",
)
def test_an_ambiguous_or_damaged_file_gets_one_message(content, options, message):
    with pytest.raises(InputError, match=message):
        examples("data.csv", content, **options)


def test_a_file_of_one_column_is_not_called_tab_separated():
    with pytest.raises(InputError, match=r"a.csv \(one column, quoted.*no label column"):
        examples("a.csv", "text\nhello there, you\nsecond one\n", labels="required")


def test_a_field_of_a_megabyte_is_read():
    assert examples("a.csv", delimited([("word " * 200_000 + "end", "a")]))[0][0]["text"][0].endswith("end")
    assert len(examples("a.json", json.dumps([{"text": "a b", "label": 1}] * 3))[0]) == 3


def test_a_quoted_cell_whose_lines_each_hold_a_comma_is_one_cell():
    post = "Well, hello\nagain, friend\nand goodbye"
    write("a.csv", f'text,label\none,x\n"{post}",y\ntwo,y\nthree,x\n')
    texts = [record["text"] for _, record in open_table(Path("a.csv"), Data()).rows()]
    assert texts == ["one", post, "two", "three"]
