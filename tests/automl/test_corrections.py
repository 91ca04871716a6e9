"""`review`, a spreadsheet, and `correct`; and classes that change their names."""

import csv
import random
from pathlib import Path

import look_alikes
import numpy as np
import openpyxl
import pytest
import torch
from samples import TOPICS, read_lines, stored, topic_rows, write

import selfpretrain
from selfpretrain.automl.review import matching
from selfpretrain.automl.review.row_keys import key_for
from selfpretrain.cli.main import main
from selfpretrain.config.schema import Data
from selfpretrain.data.task import load_task
from selfpretrain.errors import InputError
from selfpretrain.tasks.tables import renames


@pytest.fixture
def model():
    """Save a classifier in `m` that knows the three topics, and has no record of its training."""
    classifier = look_alikes.encoder("m", "AutoModelForSequenceClassification", labels=list(TOPICS))
    for table in classifier.bert.embeddings.parameters():  # so that only the topics' words count
        table.data.round_()
    attention = classifier.bert.encoder.layer[0].attention
    for layer in (attention.self.value, attention.output.dense, classifier.bert.pooler.dense):
        layer.weight.data = torch.eye(32)
    classifier.classifier.weight.data = 8 * torch.eye(3, 32)
    classifier.save_pretrained("m")


def write_csv(name, rows, **dialect):
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return name


def read_csv(name, **dialect):
    with open(name, newline="") as file:
        return list(csv.DictReader(file, **dialect))


@pytest.fixture
def tickets(model):
    """Review 90 rows, of which the first three have a wrong label and the last ten have none."""
    rows = [{"id": f"{place:05}", **row, "note": "=1+1; 007"} for place, row in enumerate(topic_rows(90))]
    for row in rows[:3]:
        row["label"] = list(TOPICS)[list(TOPICS).index(row["label"]) - 1]
    for row in rows[80:]:
        row["label"] = ""
    rows[81]["text"] = rows[80]["text"]
    assert main(["review", "m", write_csv("t.csv", rows, delimiter=";"), "--output", "review.csv"]) == 0
    return rows


def edited(edits, dropped=()):
    """Return the edited review as a spreadsheet leaves it: in another order, and with numbers for ids."""
    rows = [row | {"id": int(row["id"])} | edits.get(int(row["id"]), {}) for row in read_csv("review.csv")]
    random.Random(0).shuffle(rows)
    return [{name: cell for name, cell in row.items() if name not in dropped} for row in rows]


@pytest.mark.parametrize(("ending", "dropped"), [("csv", []), ("xlsx", ["id"]), ("csv", ["row_key"])])
def test_every_decision_arrives_and_nothing_else_changes(tickets, capsys, ending, dropped):
    right = topic_rows(90)[0]["label"]
    rows = edited({0: {"label": right.title()}, 1: {"checked": "yes"}, 81: {"label": "rock"}}, dropped)
    if ending == "xlsx":
        book = openpyxl.Workbook()
        for cells in [list(rows[0]), *(list(row.values()) for row in rows)]:
            book.active.append(cells)
        book.save("saved.xlsx")
    else:
        write_csv("saved.csv", rows)
    assert main(["correct", "t.csv", f"saved.{ending}", "--output", "new.csv"]) == 0
    assert "1 labels changed, 1 added and 1 confirmed" in capsys.readouterr().out
    decided = {0: {"label": right, "checked": "x"}, 1: {"checked": "x"}, 81: {"label": "rock", "checked": "x"}}
    wanted = [row | {"checked": ""} | decided.get(place, {}) for place, row in enumerate(tickets)]
    assert Path("new.csv").read_bytes() == Path(write_csv("wanted.csv", wanted, delimiter=";")).read_bytes()

    assert main(["review", "m", "new.csv", "--output", "again.csv"]) == 0
    listed = {int(row["id"]) for row in read_csv("again.csv")}
    assert 2 in listed and not listed & set(decided)


@pytest.mark.parametrize(
    ("edits", "dropped", "message"),
    [
        ({0: {"text": "of another file", "row_key": "", "label": "fruit"}}, [], "has no such row"),
        ({0: {"text": topic_rows(90)[8]["text"]}}, [], "some columns sorted"),
        ({81: {"label": "fruit"}}, ["id", "row_key"], "2 rows of t.csv match it"),
        ({85: {"checked": "x"}}, [], "has no label"),
        ({85: {"label": "01/02/26"}}, [], "made a date"),
    ],
)
def test_an_ambiguous_edit_stops_correct(tickets, capsys, edits, dropped, message):
    assert main(["correct", "t.csv", write_csv("saved.csv", edited(edits, dropped)), "--output", "new.csv"]) == 2
    said = capsys.readouterr().err
    assert "saved.csv, line" in said and message in said and not Path("new.csv").exists()


def test_two_people_may_each_edit_a_copy_of_one_review(tickets):
    first, second = (write_csv(f"{place}.csv", edited({place: {"label": "rock"}})) for place in (0, 1))
    assert main(["correct", "t.csv", first, "--output", "one.csv"]) == 0
    assert main(["correct", "one.csv", second, "--output", "both.csv"]) == 0
    assert [row["label"] for row in read_csv("both.csv", delimiter=";")[:3]] == ["rock", "rock", tickets[2]["label"]]


def write_review(rows, labels, change):
    """Write a reviewed file without a model. `change` gives the edited cells of a row."""
    return write_csv(
        "saved.csv", [row | change(row) | {"row_key": key_for(at, row, labels)} for at, row in enumerate(rows)]
    )


@pytest.mark.parametrize(("label", "saved"), [("Rückgabe", "RÃ¼ckgabe"), ("возврат", "???????"), ("true", "WAHR")])
def test_what_a_spreadsheet_does_to_a_class_name_is_refused(label, saved):
    rows = [{"text": f"row {place}", "label": label} for place in range(4)]
    reviewed = write_review(rows, ["label"], lambda row: {"label": saved})
    assert main(["correct", write_csv("t.csv", rows), reviewed, "--output", "new.csv"]) == 2


def test_binary_label_columns_are_found_by_the_row_key():
    rows = [{"text": f"row {place}", "toxic": "0", "spam": "1", "category": "ab"[place % 2]} for place in range(4)]
    reviewed = write_review(rows, ["toxic", "spam"], lambda row: {"toxic": int(row["text"] == "row 1")})
    assert main(["correct", write_csv("t.csv", rows), reviewed, "--output", "new.csv"]) == 0
    assert [row["toxic"] + row["checked"] for row in read_csv("new.csv")] == ["0", "1x", "0", "0"]


def test_a_workbook_keeps_its_numbers_and_its_other_cells():
    book, rows = openpyxl.Workbook(), [{"text": f"row {place}", "score": f"{place}.5"} for place in range(4)]
    for cells in [["Ratings"], ["text", "score"], *([row["text"], float(row["score"])] for row in rows)]:
        book.active.append(cells)
    book.save("t.xlsx")
    reviewed = write_review(rows, ["score"], lambda row: {"score": row["score"].replace("1.5", "3,7")})
    assert main(["correct", "t.xlsx", reviewed, "--output", "new.xlsx"]) == 0
    assert list(openpyxl.load_workbook("new.xlsx").active.values)[:4] == [
        ("Ratings", None, None),
        ("text", "score", "checked"),
        ("row 0", 0.5, None),
        ("row 1", 3.7, "x"),
    ]


def test_a_tagger_names_the_span_that_it_doubts_and_gets_it_back():
    look_alikes.tagger("m", ["B-fruit", "B-metal", "B-river"])
    row = {"id": 1, "text": "we saw iron near the nile", "entities": [[7, 11, "fruit"], [21, 25, "river"]]}
    assert main(["review", "m", write("a.jsonl", [row]), "--output", "review.csv"]) == 0
    [listed] = read_csv("review.csv")
    assert listed["doubted"] == '[{"text": "iron", "label": "fruit", "start": 7, "end": 11}]'
    assert listed["suggested"] == listed["doubted"].replace("fruit", "metal")
    write_csv("saved.csv", [listed | {"entities": listed["entities"].replace("fruit", "metal")}])
    assert main(["correct", "a.jsonl", "saved.csv", "--output", "b.jsonl"]) == 0
    assert read_lines("b.jsonl") == [row | {"entities": [[7, 11, "metal"], [21, 25, "river"]], "checked": "x"}]


@pytest.mark.parametrize("written", [["a=b", "b=c"], ["a=b", "b=a"], ["a=b=c"], ["a=b", "a=c"], ["a"], ["=b"]])
def test_renames_that_could_mean_two_things_are_refused(written):
    with pytest.raises(InputError, match="--rename"):
        renames.parse(written)


def test_renames_add_up_from_one_fit_to_the_next():
    first = renames.parse([r"a\=1=b", "c=d"])
    assert renames.parse(renames.written(first)) == first == {"a=1": "b", "c": "d"}
    assert renames.one_after_another(first, {"b": "e", "d": "c"}) == {"a=1": "e", "b": "e", "d": "c"}


def merged(rows):
    return [row | {"label": "nature" if row["label"] in ("fruit", "river") else "metal"} for row in rows]


def test_merged_classes_add_their_probabilities_and_are_scored_as_one(model, capsys):
    rows, flags = topic_rows(40), ["--rename", "fruit=nature", "--rename", "river=nature"]
    before = selfpretrain.load("m").predict_proba(rows)
    after = selfpretrain.predict("m", rows, all_probabilities=True, rename=flags[1::2])
    assert np.array(after["probability_nature"]) == pytest.approx(before[:, 0] + before[:, 2])
    for name, labelled in (("old", rows), ("new", merged(rows))):
        assert main(["evaluate", "m", write(f"{name}.jsonl", labelled), *flags, "--output_dir", name]) == 0
    assert stored("old/result.json")["by_class"] == stored("new/result.json")["by_class"]
    assert stored("new/result.json")["by_class"]["nature"]["recall"] > 0.9
    for command in (["predict", "m"], ["review", "m"], ["evaluate", "m"], ["check"], ["fit"]):
        assert main([*command, "old.jsonl", "--rename", "friut=nature"]) == 2
        assert "no class friut. Did you mean fruit?" in capsys.readouterr().err


def test_a_merge_in_the_newer_file_is_named_and_a_class_that_only_stops_is_not(capsys):
    old, new = write("old.jsonl", topic_rows(90)), topic_rows(90, seed=1)
    assert main(["check", old, write("new.jsonl", merged(new))]) == 0
    assert "--rename fruit=nature river=nature" in capsys.readouterr().out.replace(
        "river=nature fruit", "fruit=nature river"
    )
    assert main(["check", old, write("fewer.jsonl", [row for row in new if row["label"] != "river"])]) == 0
    assert "--rename" not in capsys.readouterr().out


def test_a_checked_label_wins_over_an_unchecked_one(caplog):
    rows = [{"text": f"row {place}", "label": "ab"[place % 2]} for place in range(20)]
    later = [rows[0] | {"label": "b", "checked": "x"}, rows[1] | {"label": "a", "checked": None}]
    task = load_task(Data(train_file=[write("a.jsonl", rows), write("b.jsonl", later)]), "required")
    found = [(row["text"][0], row["label"]) for split in task.splits.values() for row in split.examples()]
    assert sorted(pair for pair in found if pair[0] in ("row 0", "row 1")) == [
        ("row 0", "b"),
        ("row 1", "a"),
        ("row 1", "b"),
    ]
    assert "a.jsonl, line 1: one text has the labels a and b; this row is left out" in caplog.text


def test_a_copy_keeps_the_encoding_and_the_formulas_that_have_no_saved_value():
    rows = [{"text": f"zażółć gęślą {place}", "label": "ab"[place % 2]} for place in range(4)]
    reviewed = write_review(rows, ["label"], lambda row: {"label": "a"})
    original = Path(write_csv("utf8.csv", rows)).read_bytes().decode()
    write("t.csv", original.encode("cp1250"))
    assert main(["correct", "t.csv", reviewed, "--output", "new.csv", "--encoding", "cp1250"]) == 0
    assert Path("new.csv").read_bytes().decode("cp1250").splitlines()[2] == "zażółć gęślą 1,a,x"

    book = openpyxl.Workbook()
    for cells in [["text", "label", "length"], *([*row.values(), "=LEN(A2)"] for row in rows)]:
        book.active.append(cells)
    book.save("t.xlsx")
    assert main(["correct", "t.xlsx", reviewed, "--output", "new.xlsx"]) == 0
    assert [cell.value for cell in openpyxl.load_workbook("new.xlsx").active[3]][1:] == ["a", "=LEN(A2)", "x"]


def test_rows_that_share_a_text_are_found_without_comparing_each_with_all(monkeypatch):
    rows = [{"text": "thanks", "customer": f"c{place}", "label": "ab"[place % 2]} for place in range(400)]
    reviewed, compared = write_csv("saved.csv", [row | {"label": "a"} for row in rows]), []
    loose_text = matching.loose_text
    monkeypatch.setattr(matching, "loose_text", lambda cell: compared.append(cell) or loose_text(cell))
    columns = ["--text", "text", "--label", "label"]
    assert main(["correct", write_csv("t.csv", rows), reviewed, "--output", "new.csv", *columns]) == 0
    assert {row["label"] for row in read_csv("new.csv")} == {"a"} and len(compared) < 20 * len(rows)
