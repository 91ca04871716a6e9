"""Files that `predict` and `review` write are read back as their input was, and hold no spreadsheet formula."""

import csv
import json
import re
from pathlib import Path

import annotation_samples
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from samples import LEARN, examples, run, topic_rows, write

from selfpretrain.cli.main import main
from selfpretrain.config.schema import Data
from selfpretrain.data.readers.opening import open_table
from selfpretrain.inference import inputs, tables
from selfpretrain.outputs import Outputs

PIECES = [*"'=+-@＝ \t\r\n\",;|\\[]{}#é😀\0\ufeff\u2028", "''", "\r\n", "cmd", "5", "__label__", "O"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
NAME = TEXT.map(lambda text: f"{text}x".strip())
ENDINGS = [".csv", ".tsv", ".jsonl"]
ADDED = [
    {"prediction": 0.5},
    {"prediction": "=cmd", "probability": 0.5},
    {"prediction": ["=cmd"], "probability": [0.5], "reason": "label_next"},
]


def written_again(name, ending, added=ADDED[1]):
    """Write a file again as `predict` or `review` would, with `added` in place of a model's answer."""
    table, output = inputs.open_input(name, Data()), f"out{ending}"
    rows = (tables.cells_of(record) | added for _, record in table.rows())
    tables.write_rows(rows, table, added, Outputs("predict", [], True), output)
    return output


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(TEXT, TEXT, st.lists(TEXT, max_size=2)), min_size=1, max_size=4),
    name=NAME,
    ending=st.sampled_from(ENDINGS),
    added=st.sampled_from(ADDED),
)
@example(
    rows=[("=cmd", "'=cmd", ["=cmd"]), (" =cmd", "''=cmd", []), ("-5", "'-5", [])],
    name="=x",
    ending=".csv",
    added=ADDED[0],
)
def test_every_cell_and_name_is_read_back_as_it_was(rows, name, ending, added):
    records = [{"text": text, name: cell, "list": items} for text, cell, items in rows]
    output = written_again(write("in.jsonl", records), ending, added)

    table = open_table(Path(output), Data())
    assert table.columns == ["text", name, "list", *added]
    for wanted, (_, found) in zip(records, table.rows(), strict=True):
        items = found["list"] if ending == ".jsonl" else json.loads(found["list"])
        assert {"text": found["text"], name: found[name], "list": items} == wanted

    if ending != ".jsonl":
        with open(output, newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file, delimiter="," if ending == ".csv" else "\t") for cell in row]
        assert not [
            cell for cell in cells if re.match(r"\s*[=+@＝-]|[\t\r]", cell) and not re.fullmatch("[-+]5+(,5+)?", cell)
        ]


@given(
    rows=st.lists(st.tuples(NAME, NAME), min_size=1, max_size=4),
    several=st.booleans(),
    ending=st.sampled_from(ENDINGS),
)
def test_the_examples_are_those_of_the_input(rows, several, ending):
    records = [{"text": text, "label": [label, "=cmd"] if several else label} for text, label in rows]
    name, kind = write("in.jsonl", records), "multilabel" if several else "classification"
    assert examples(written_again(name, ending), kind=kind)[0] == examples(name, kind=kind)[0]


def test_apostrophes_in_an_ordinary_file_are_left_alone():
    texts = ["'tis the season", "'=cmd", "'@ada said so'", "'- and then'"]
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        content = annotation_samples.as_csv([{"text": text, "label": "'=a"} for text in texts], quoting=quoting)
        assert examples("a.csv", content)[0] == [{"text": [text], "label": "'=a"} for text in texts]


def test_a_file_that_a_spreadsheet_saved_again_is_read_back_too():
    rows = [{"text": "-so it goes", "label": "=cmd"}, {"text": "'tis fine", "label": "ok"}]
    shown = pd.read_csv(written_again(write("in.jsonl", rows), ".csv"))
    shown.to_excel("saved.xlsx", index=False)
    shown.to_csv("saved.csv", index=False, sep=";")
    assert examples("saved.xlsx")[0] == examples("saved.csv")[0] == examples("in.jsonl")[0]


SPANS = {"prediction": ["O"], "probability": [0.5], "entities": [{"start": 4, "end": 8, "label": "X", "text": "left"}]}
ANSWER = {"prediction": "left", "answer_start": 4, "probability": 0.5}
CLASS_ROWS = [("it froze", ["app"]), ("not seen yet", None), ("paid twice", ["billing"])]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    ("make", "added"),
    [
        (lambda: write("a.csv", "text,Thema\nit froze,app\npaid twice,billing\nit broke,app\n"), ADDED[1]),
        (lambda: write("a.txt", "it froze\nit broke\n"), ADDED[1]),
        (lambda: write("a.jsonl", [{"text": "Ada\r\nleft", "label": [[5, 9, "X"]]}]), SPANS),
        (lambda: write("a.jsonl", [{"question": "Who?", "context": "Ada left Ada.", "answer": "Ada."}]), ANSWER),
        (lambda: write("a.jsonl", topic_rows(5000) + [{"text": "late", "label": "metal", "by": "Ada"}]), ADDED[1]),
        (lambda: annotation_samples.doccano(CLASS_ROWS), ADDED[1]),
        (lambda: annotation_samples.doccano([("Ada left", [[0, 3, "PER"]])]), SPANS),
        (lambda: annotation_samples.prodigy(CLASS_ROWS), ADDED[1]),
        (lambda: annotation_samples.label_studio_csv(CLASS_ROWS), ADDED[1]),
    ],
    ids=["own name", "no label", "line ends", "answer", "late field", "doccano", "doccano spans", "Prodigy", "flat"],
)
def test_predictions_are_not_read_in_place_of_the_files_own_labels(make, added, ending):
    name = make()
    found, remarks = examples(written_again(name, ending, added))
    assert found == examples(name)[0] and not any("corrected" in remark for remark in remarks)


def test_parquets_bytes_and_missing_numbers_are_not_written_as_words():
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"text": [b"it froze", b"it broke"], "label": [1.0, float("nan")]}), "a.parquet")
    wanted = [{"text": ["it froze"], "label": "1"}, {"text": ["it broke"], "label": None}]
    assert examples(written_again("a.parquet", ".csv"))[0] == wanted


def test_review_and_predict_with_a_class_that_looks_like_a_formula(capsys):
    def checked(name):
        capsys.readouterr()
        assert main(["check", name, "--rows"]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    rows = [row | {"label": row["label"].replace("metal", "=cmd")} for row in topic_rows(300)]
    run("finetune", "--train_file", write("train.jsonl", rows), *LEARN, "--output_dir", "out")
    write("new.csv", "text,label\n-the plum pear,=cmd\n'=the nile rhine,\none cell,too,many\nthe iron zinc,\n")

    assert main(["review", "out", "new.csv", "--output", "r.csv"]) == 0
    assert '"\'-the plum pear","\'=cmd"' in Path("r.csv").read_text()
    assert checked("r.csv")[0] == {"text": ["-the plum pear"], "label": "=cmd"}
    assert sorted(checked("r.csv"), key=str) == sorted(checked("new.csv"), key=str)

    assert main(["predict", "out", "new.csv", "--output", "p.tsv", "--all_probabilities"]) == 0
    assert checked("p.tsv") == checked("new.csv")
